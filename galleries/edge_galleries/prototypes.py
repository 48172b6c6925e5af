"""MP-GDM: a fixed bank of a few prototypes for each class."""

from dataclasses import dataclass

import numpy as np

from edge_galleries.arrays import unit
from edge_galleries.settings import Aggregation

_MAX_ROUNDS = 30


@dataclass(frozen=True)
class PrototypeBank:
    vectors: np.ndarray  # (prototypes, dim) float32, unit length, in class order
    counts: np.ndarray  # (classes,) prototypes of each class

    @classmethod
    def build(cls, vectors: np.ndarray, labels: np.ndarray, count: int) -> "PrototypeBank":
        """Equations 9 and 10. A class with fewer distinct photos than `count` gets one prototype for each."""
        classes = np.split(vectors[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
        centres = [cluster(each, count) for each in classes]
        return cls(unit(np.concatenate(centres)), np.array([len(each) for each in centres]))

    def similarities(self, queries: np.ndarray, aggregation: Aggregation, tau: float) -> np.ndarray:
        """Equation 11: (queries, dim) to (queries, classes). Log-mean-exp is as sharp as equation 12."""
        similar = queries @ self.vectors.T
        starts = np.cumsum(self.counts) - self.counts
        if aggregation == "max":
            return np.maximum.reduceat(similar, starts, axis=1)
        if aggregation == "mean":
            return np.add.reduceat(similar, starts, axis=1) / self.counts
        return np.log(np.add.reduceat(np.exp(tau * similar), starts, axis=1) / self.counts) / tau


def cluster(points: np.ndarray, count: int) -> np.ndarray:
    """Seeded k-means++: (points, dim) to at most `count` centres."""
    if min(count, len(points)) == 1:
        return points.mean(axis=0, keepdims=True)
    random = np.random.default_rng(0)
    centres = points[[random.integers(len(points))]]
    gaps = np.full(len(points), np.inf)
    while len(centres) < count:
        gaps = np.minimum(gaps, np.square(points - centres[-1]).sum(axis=1))
        if gaps.sum() == 0:
            break
        centres = np.vstack([centres, points[random.choice(len(points), p=gaps / gaps.sum())]])
    members = None
    for _ in range(_MAX_ROUNDS):
        nearest = (np.square(centres).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        if members is not None and (nearest == members).all():
            break
        members = nearest
        centres = np.stack([points[members == centre].mean(axis=0) for centre in np.unique(members)])
    return centres
