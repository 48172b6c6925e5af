"""A region's nearest past defects, their vote, and why they are alike."""

from dataclasses import dataclass

import numpy as np

from edge_calibration.defects.characteristics import normalise
from edge_galleries.arrays import Arrays
from edge_galleries.defect_index import DefectIndex
from edge_galleries.defect_settings import DefectSettings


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
        self.settings, self._arrays, self._labels = settings, arrays, labels
        self._index = DefectIndex(arrays["points"], settings.distance)

    def nearest(self, features: np.ndarray, look: np.ndarray | None, count: int, left_out: np.ndarray) -> np.ndarray:
        """The rows nearest to one region, but for those `left_out`: (defects,) bool."""
        return self._index.nearest(normalise(features[None], self._arrays["ranges"])[0], count, left_out)[0]

    def search(self, features: np.ndarray, looks: np.ndarray | None, count: int) -> list[Found]:
        found = []
        for point in normalise(features, self._arrays["ranges"]):
            rows, distances = self._index.nearest(point, count)
            votes = np.bincount(self._labels[rows]) / len(rows)
            matches = [Match(int(row), float(distance), []) for row, distance in zip(rows, distances, strict=True)]
            found.append(Found(int(votes.argmax()), float(votes.max()), matches))
        return found
