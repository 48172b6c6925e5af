"""A region's nearest past defects, their vote, and why they are alike."""

from dataclasses import dataclass

import numpy as np

from edge_calibration.defects.fitting import LEARNED, WITH_LOOKS
from edge_calibration.defects.ranking import Ranker
from edge_calibration.defects.words import Words
from edge_galleries.arrays import Arrays
from edge_galleries.defect_settings import DefectSettings

_VOTERS = 10  # However many matches are shown.
_FALL = 4  # Distances among many features differ little, so a vote must fall steeply with them.


@dataclass(frozen=True)
class Match:
    row: int
    distance: float
    alike: list[str]


@dataclass(frozen=True)
class Found:
    label: int
    votes: float  # The label's share of the vote.
    matches: list[Match]


class Searcher:
    """Threads may share it."""

    def __init__(self, settings: DefectSettings, arrays: Arrays, features: np.ndarray, labels: np.ndarray) -> None:
        self.settings, self._labels, self._words = settings, labels, Words(features)
        self._class_sizes = np.bincount(labels)
        self._without_looks = self._with_looks = Ranker(LEARNED if settings.looks else settings, arrays, labels)
        if settings.looks:
            own = {name.removeprefix(WITH_LOOKS): arrays[name] for name in arrays if name.startswith(WITH_LOOKS)}
            self._with_looks = Ranker(settings, own, labels)

    def search(self, features: np.ndarray, looks: np.ndarray | None, count: int) -> list[Found]:
        """For each of (regions, measures). Without `looks`, the features alone decide, whatever the settings."""
        found = []
        ranked = self._ranker(looks).rank(features, looks, max(count, _VOTERS))
        for region, (rows, distances) in zip(features, ranked, strict=True):
            words = self._words.alike(region, rows[:count])
            matches = list(map(Match, rows.tolist(), distances.tolist(), words))
            found.append(Found(*self._vote(rows[:_VOTERS], distances[:_VOTERS]), matches))
        return found

    def nearest(self, features: np.ndarray, look: np.ndarray | None, count: int, left_out: np.ndarray) -> np.ndarray:
        """The rows nearest to one region, but for those `left_out`: (defects,) bool."""
        looks = None if look is None else look[None]
        return next(self._ranker(look).rank(features[None], looks, count, iter([left_out])))[0]

    def _ranker(self, looks: np.ndarray | None) -> Ranker:
        return self._without_looks if looks is None else self._with_looks

    def _vote(self, rows: np.ndarray, distances: np.ndarray) -> tuple[int, float]:
        """A class's votes are divided by its size, so a rare one counts as much as a common one."""
        labels = self._labels[rows]
        votes = np.bincount(labels, (distances.astype(np.float64) + 1e-9) ** -_FALL / self._class_sizes[labels])
        return int(votes.argmax()), float(votes.max() / votes.sum())
