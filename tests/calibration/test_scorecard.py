import numpy as np
import pytest

from edge_calibration.recogniser import Answers, Evidence
from edge_calibration.scorecard import ClassScore, score


def test_a_scorecard_by_hand():
    labels, one_hot, unused = np.array([0, 0, 0, 2]), np.eye(3), np.zeros((4, 3))
    branches = one_hot[np.transpose([[1, 1, 0, 2], [0, 0, 1, 2], [1, 1, 1, 1]])]
    evidence = Evidence(branches, unused, unused, unused, unused)
    answers = Answers(evidence, one_hot[[0, 0, 1, 2]], unused, unused, np.full(4, 0.95), np.array([0.5, 1, 1.5, 0]))
    card = score(answers, labels, ["ash", "elm", "oak"], parts=2)
    assert (card.photos, card.top1, card.top5, card.unknown_rate) == (4, 0.75, 1, 0.25)
    assert (card.macro, card.ece) == pytest.approx((5 / 6, 0.2))
    assert card.top1_interval == pytest.approx((0.198, 0.973), abs=1e-3)
    assert card.classes == {"ash": ClassScore(3, 2 / 3, {"ash": 2, "elm": 1}), "oak": ClassScore(1, 1, {"oak": 1})}
    assert {name: (each.top1, each.fixed, each.broken, each.mcnemar_p) for name, each in card.branches.items()} == {
        "single_scale": (0.5, 2, 1, 1),
        "multi_scale": (0.75, 0, 0, 1),
        "global": (0, 3, 0, 0.25),
    }
