"""Choosing among candidates on validation data, without being fooled by noise."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge_calibration.metrics import balanced_weights, ranks

_STANDARD_ERRORS = 2.0
_MOST_LOSS = 0.0025  # Of accuracy, and of reciprocal rank.


@dataclass(frozen=True)
class Judge:
    """Compares (queries, classes) scores by reciprocal rank, with each class counting the same."""

    labels: np.ndarray
    groups: np.ndarray

    def merits(self, scores: np.ndarray) -> np.ndarray:
        return 1 / ranks(scores, self.labels)

    def mean(self, merits: np.ndarray) -> float:
        return float(balanced_weights(self.labels) @ merits)

    def beyond_noise(self, gains: np.ndarray) -> bool:
        """Whether the mean gain is over two standard errors. Photos of one group count as one observation."""
        if np.ptp(self.groups) == 0:  # One observation says nothing of the noise.
            return False
        mean = self.mean(gains)
        by_group = np.bincount(self.groups, balanced_weights(self.labels) * (gains - mean))
        return bool(mean > max(_STANDARD_ERRORS * np.linalg.norm(by_group), 1e-9))

    def choose(self, candidates: Iterable[np.ndarray]) -> int:
        """The first candidate, which is the simplest, unless others beat it beyond noise; then the best of those."""
        merits = [self.merits(scores) for scores in candidates]
        better = [number for number, each in enumerate(merits) if self.beyond_noise(each - merits[0])]
        return max(better, key=lambda number: self.mean(merits[number]), default=0)

    def as_good(self, scores: np.ndarray, standard: np.ndarray) -> bool:
        """Whether `scores` lose next to nothing against `standard`."""
        own, other = self.merits(scores), self.merits(standard)
        return max(self.mean(other - own), self.mean(1.0 * (other == 1) - (own == 1))) <= _MOST_LOSS

    def can_improve(self, scores: np.ndarray) -> bool:
        """Whether even a perfect candidate would be chosen over these scores."""
        return self.beyond_noise(1 - self.merits(scores))

    def beats_chance(self, scores: np.ndarray) -> bool:
        """Whether the scores tell some classes apart. Classes that tie share the credit."""
        best = scores >= scores.max(axis=1, keepdims=True) - 1e-9
        credit = best[np.arange(len(best)), self.labels] / best.sum(axis=1)
        return self.beyond_noise(credit - 1 / scores.shape[1])
