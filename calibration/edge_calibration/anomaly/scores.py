"""From the odd cells to recognition's scores, the anomaly score and its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge_calibration.unknown import unknown_threshold
from edge_galleries.settings import AnomalySetting

# A frame that recognition also takes for a known defect counts this much more. Nothing ever lowers a score, because
# a new kind of defect resembles no class.
_LIFT = 0.5
_SCORE_FLOOR = 0.01  # So that the odd cells can rescue a class that no patch voted for.
_LEAST_ODDNESS = 1e-3  # Below this, rounding decides.


@dataclass(frozen=True)
class Oddities:
    """What the odd cells say of some queries."""

    oddness: np.ndarray  # (queries,)
    votes: np.ndarray  # (queries, classes), summing to 1
    good: np.ndarray  # (queries, classes) bool

    @classmethod
    def join(cls, parts: Sequence["Oddities"]) -> "Oddities":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def with_votes(self, scores: np.ndarray, setting: AnomalySetting) -> np.ndarray:
        if setting.surface_weight is None or self.good.all():
            return scores
        product = (scores + _SCORE_FLOOR / scores.shape[1]) ** setting.surface_weight * self.votes
        return product / product.sum(axis=1, keepdims=True)

    def levels(self, scores: np.ndarray) -> np.ndarray:
        """(queries,) the anomaly scores before they are divided by the threshold."""
        return self.oddness * (1 + _LIFT * (scores * ~self.good).sum(axis=1))


def anomaly_threshold(levels: np.ndarray, rate: float, least: float) -> float:
    """The level that a share `rate` of new good photos will pass, from those of held-out ones."""
    usual = max(float(np.median(levels)), _LEAST_ODDNESS)
    return max(usual * unknown_threshold(levels / usual, rate), least, _LEAST_ODDNESS)
