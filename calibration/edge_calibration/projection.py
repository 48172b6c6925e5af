"""A learned linear map that shrinks vectors and stretches the directions that tell classes apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_calibration.features import rows_by
from edge_galleries.arrays import unit
from edge_galleries.settings import ProjectionSetting

CANDIDATES = (
    ProjectionSetting(),
    ProjectionSetting(shrinkage=0.2),
    ProjectionSetting(shrinkage=0.9),
    ProjectionSetting("pca", shrinkage=1.0),
)
_LEAST_DIMENSIONS = 16
_PCA_DIMENSIONS = 64
_BLOCK = 1024
# Padding separates the looks within a class. At full weight it drowns the few directions between classes.
_PADDING_WEIGHT = 0.5


@dataclass(frozen=True)
class Projection:
    centre: np.ndarray  # (dim,)
    matrix: np.ndarray  # (dim, fewer)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """(n, dim) to (n, fewer) float32, unit length."""
        return unit((vectors - self.centre) @ self.matrix)


class Scatter:
    """The spread within and between classes, each class counting the same. One serves every candidate."""

    def __init__(self, vectors: np.ndarray, labels: np.ndarray) -> None:
        counts = np.bincount(labels)
        means = np.stack([vectors[rows].mean(axis=0, dtype=np.float32) for rows in rows_by(labels)])
        self.centre = means.mean(axis=0)
        self.offsets = (means - self.centre).astype(np.float64) / np.sqrt(len(counts))
        self.within = np.zeros((vectors.shape[1],) * 2)
        for start in range(0, len(labels), _BLOCK):  # A block stays in the processor's cache.
            own = labels[start : start + _BLOCK]
            residuals = vectors[start : start + _BLOCK] - means[own]
            residuals /= np.sqrt(counts[own] * len(counts), dtype=np.float32)[:, None]
            self.within += residuals.T @ residuals

    def projection(self, setting: ProjectionSetting) -> Projection:
        if setting.method == "pca":
            matrix = _leading(self.within + self.offsets.T @ self.offsets, min(_PCA_DIMENSIONS, setting.dimensions))
        else:
            matrix = self._discriminants(setting.shrinkage, setting.dimensions)
        return Projection(self.centre, np.ascontiguousarray(matrix, np.float32))

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self.within)

    def _discriminants(self, shrinkage: float, most: int) -> np.ndarray:
        """LDA has one direction fewer than there are classes, so principal components pad it."""
        variances, axes = self._axes
        variances = np.maximum(variances, 0)
        shrunk = (1 - shrinkage) * variances + shrinkage * variances.mean() + 1e-9
        whiten = axes / np.sqrt(shrunk)
        count = min(len(self.offsets) - 1, most)
        between = np.linalg.svd(self.offsets @ whiten, full_matrices=False)[2][:count].T
        missing = min(_LEAST_DIMENSIONS, len(axes)) - between.shape[1]
        if missing <= 0:
            return whiten @ between
        rest = np.eye(len(axes)) - between @ between.T
        padding = rest @ _leading(rest * (variances / shrunk) @ rest, missing)
        return whiten @ np.hstack([between, _PADDING_WEIGHT * padding])


def _leading(covariance: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(covariance)[1][:, ::-1][:, :count]
