"""Static, reliability-aware and disagreement-aware fusion (equations 13 to 20)."""

import itertools

import numpy as np

from edge_galleries.settings import FusionSetting

BRANCHES = ("single_scale", "multi_scale", "global")
_EPSILON = 1e-6


def branch_weights(branches: np.ndarray, setting: FusionSetting) -> np.ndarray:
    """Equations 13 and 16 to 19: (queries, 3, classes) scores to (queries, 3) weights that sum to 1."""
    weights = np.broadcast_to(setting.priors, branches.shape[:2])
    if setting.rule != "static" and branches.shape[2] > 1:
        reliability = margin(branches) if setting.cue == "margin" else entropy_confidence(branches)
        if setting.rule == "disagreement":
            winners = branches.argmax(axis=2)
            agreement = ((winners[:, :, None] == winners[:, None, :]).sum(axis=2) - 1) / (len(BRANCHES) - 1)
            reliability += setting.agreement_bonus * agreement - setting.disagreement_penalty * (1 - agreement)
        weights = weights * (reliability.clip(0, 1) + _EPSILON) ** setting.gamma
    return weights / weights.sum(axis=1, keepdims=True)


def fuse(branches: np.ndarray, setting: FusionSetting) -> np.ndarray:
    """Equation 20: (queries, 3, classes) to (queries, classes)."""
    if setting.rule == "static":
        return np.array(setting.priors) / sum(setting.priors) @ branches
    return np.einsum("qb,qbc->qc", branch_weights(branches, setting), branches)


def margin(scores: np.ndarray) -> np.ndarray:
    """Equation 14, along the last axis."""
    best = np.partition(scores, -2, axis=-1)
    return best[..., -1] - best[..., -2]


def entropy_confidence(scores: np.ndarray) -> np.ndarray:
    """Equation 15, along the last axis."""
    return 1 + (scores * np.log(scores + _EPSILON)).sum(axis=-1) / np.log(scores.shape[-1])


def static_candidates() -> list[FusionSetting]:
    """The default, then every way to share four quarters among the branches."""
    quarters = [(s / 4, m / 4, (4 - s - m) / 4) for s in range(5) for m in range(5 - s)]
    return [FusionSetting(), *(FusionSetting(priors=priors) for priors in quarters)]


def adaptive_candidates(static: FusionSetting) -> list[FusionSetting]:
    """`static`, then the adaptive rules on its priors and on the default ones."""
    all_priors = dict.fromkeys([static.priors, FusionSetting().priors])
    return [static] + [
        FusionSetting(rule, priors, cue, gamma)
        for rule in ("reliability", "disagreement")
        for cue in ("margin", "entropy")
        for priors, gamma in itertools.product(all_priors, (0.5, 1.0, 2.0))
    ]
