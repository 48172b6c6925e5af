"""From the odd cells to recognition's scores, the anomaly score and its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge_calibration.features import Features
from edge_calibration.unknown import unknown_threshold
from edge_galleries.settings import AnomalySetting

# A frame that recognition also takes for a known defect counts this much more. Nothing ever lowers a score, because
# a new kind of defect resembles no class.
_LIFT = 0.5
_SCORE_FLOOR = 0.01  # So that the odd cells can rescue a class that no patch voted for.
_LEAST_ODDNESS = 1e-3  # Below this, rounding decides.
_MOST, _PLAINLY_GOOD = 0.75, 0.5  # A share of the cells, and of the threshold.


@dataclass(frozen=True)
class Oddities:
    """What the odd cells say of some queries."""

    oddness: np.ndarray  # (queries,)
    usual: np.ndarray  # (queries,) as `usual_distances` gives them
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
        return lifted(self.oddness, (scores * ~self.good).sum(axis=1))

    def mostly_good(self, setting: AnomalySetting) -> np.ndarray:
        """(queries,) whether all but a small part of each is plainly a good surface."""
        return self.usual <= _PLAINLY_GOOD * setting.threshold


def lifted(oddness: np.ndarray, defective: np.ndarray | float) -> np.ndarray:
    """`defective` is the score of the defective classes."""
    return oddness * (1 + _LIFT * defective)


def usual_distances(queries: Sequence[Features]) -> np.ndarray:
    """(queries,) the distance from the good cells that most of each one's cells stay within."""
    cells = (np.asarray(each.distances).ravel() for each in queries)
    return np.array([np.sort(each)[int(_MOST * len(each))] for each in cells])


def anomaly_threshold(levels: np.ndarray, rate: float, least: float) -> float:
    """The level that a share `rate` of new good photos will pass, from those of held-out ones."""
    usual = max(float(np.median(levels)), _LEAST_ODDNESS)
    return max(usual * unknown_threshold(levels / usual, rate), least, _LEAST_ODDNESS)
