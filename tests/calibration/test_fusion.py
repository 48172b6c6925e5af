import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_calibration.fusion import adaptive_candidates, branch_weights, fuse, static_candidates
from edge_galleries.settings import FusionSetting

# The first two branches agree. The margins are 0.2, 0.8 and 0.6, and the entropies 0.9710, 0.4690 and 0.7219 bits.
BRANCHES = np.array([[[0.6, 0.4], [0.9, 0.1], [0.2, 0.8]]])
PRIORS = (0.2, 0.3, 0.5)
EVERY_SETTING = list(dict.fromkeys(each for static in static_candidates() for each in adaptive_candidates(static)))


@pytest.mark.parametrize(
    ("setting", "reliability"),
    [
        (FusionSetting("static", PRIORS), (1, 1, 1)),
        (FusionSetting("reliability", PRIORS, "margin"), (0.2, 0.8, 0.6)),
        (FusionSetting("reliability", PRIORS, "margin", gamma=2), (0.04, 0.64, 0.36)),
        (FusionSetting("reliability", PRIORS, "entropy"), (0.0290, 0.5310, 0.2781)),
        (FusionSetting("disagreement", PRIORS, "margin"), (0.2, 0.8, 0.5)),
        (FusionSetting("disagreement", PRIORS, "entropy", 1, 0.4, 0.2), (0.1290, 0.6310, 0.0781)),
        (FusionSetting("disagreement", PRIORS, "margin", 1, 1.6, 0.8), (0.6, 1, 0)),
    ],
)
def test_equations_13_to_20_by_hand(setting, reliability):
    weights = np.multiply(PRIORS, reliability) / np.dot(PRIORS, reliability)
    assert branch_weights(BRANCHES, setting)[0] == pytest.approx(weights, abs=2e-4)
    assert fuse(BRANCHES, setting)[0] == pytest.approx(weights @ BRANCHES[0], abs=2e-4)


@pytest.mark.parametrize("classes", [1, 2, 7])
def test_branches_that_know_nothing_keep_their_priors(classes):
    for cue in ("margin", "entropy"):
        weights = branch_weights(np.full((1, 3, classes), 1 / classes), FusionSetting("disagreement", PRIORS, cue))
        assert weights[0] == pytest.approx(PRIORS)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(EVERY_SETTING), st.integers(1, 12), st.sampled_from([0.01, 1, 1000]), st.integers(0, 99))
def test_fused_scores_sum_to_one_and_lie_between_the_branches(setting, classes, evenness, seed):
    branches = np.random.default_rng(seed).dirichlet(np.full(classes, evenness), (4, 3))
    before = branches.copy()
    fused = fuse(branches, setting)
    assert fused.sum(axis=1) == pytest.approx(1)
    assert (branches.min(axis=1) - 1e-9 <= fused).all()
    assert (fused <= branches.max(axis=1) + 1e-9).all()
    np.testing.assert_array_equal(branches, before)


def test_candidates_cover_every_rule_and_lead_with_the_simplest():
    static = FusionSetting(priors=(0, 0, 1))
    assert static in static_candidates()
    assert (static_candidates()[0], adaptive_candidates(static)[0]) == (FusionSetting(), static)
    assert {each.rule for each in EVERY_SETTING} == {"static", "reliability", "disagreement"}
    assert [sum(each.priors) for each in EVERY_SETTING] == pytest.approx([1] * len(EVERY_SETTING))
