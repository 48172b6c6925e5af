"""Exact search among past defects, by the four distances of the DefChars paper (equations 4 to 7)."""

import numpy as np

from edge_galleries.arrays import unit
from edge_galleries.defect_settings import Distance

_BLOCK = 4096  # So many points stay in the processor's cache.
_SPARE = 32  # Further candidates, because a matrix product rounds too coarsely to order near-copies.


class DefectIndex:
    def __init__(self, points: np.ndarray, distance: Distance) -> None:
        """`points` is (defects, dim). Jaccard distance needs values of zero or more."""
        self.distance = distance
        # With one row for each dimension, every step below runs along long rows.
        self._columns = np.ascontiguousarray(self._prepared(points).T)
        self._sums = self._columns.sum(axis=0)
        self._half_squares = np.einsum("ij,ij->j", self._columns, self._columns) / 2

    def nearest(
        self, point: np.ndarray, count: int, left_out: np.ndarray | None = None, stretch: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` rows, the nearest first, and their distances, each multiplied by its `stretch`.

        `left_out` is (defects,) bool, and `stretch` (defects,) float32.
        """
        point = self._prepared(point)
        by_product = self.distance in ("euclidean", "cosine")
        order = self._by_product(point) if by_product else self._by_differences(point)
        if stretch is not None:
            order *= np.square(stretch) if self.distance == "euclidean" else stretch
        if left_out is not None:
            order[left_out] = np.inf
        rows = np.sort(np.argpartition(order, min(count + _SPARE, len(order)) - 1)[: count + _SPARE])
        rows = rows[order[rows] < np.inf]
        distances = order[rows]
        if by_product:
            squares = np.square(self._columns[:, rows] - point[:, None]).sum(axis=0)
            distances = squares / 2 if self.distance == "cosine" else np.sqrt(squares)
            distances *= 1 if stretch is None else stretch[rows]
        best = np.argsort(distances, kind="stable")[:count]
        return rows[best], distances[best]

    def _prepared(self, points: np.ndarray) -> np.ndarray:
        return unit(points) if self.distance == "cosine" else np.asarray(points, np.float32)

    def _by_product(self, point: np.ndarray) -> np.ndarray:
        """Half the squared Euclidean distance, which between unit vectors is the cosine distance."""
        return self._half_squares - point @ self._columns + point @ point / 2

    def _by_differences(self, point: np.ndarray) -> np.ndarray:
        total = np.empty_like(self._sums)
        for start in range(0, len(total), _BLOCK):
            gaps = self._columns[:, start : start + _BLOCK] - point[:, None]
            np.abs(gaps, out=gaps).sum(axis=0, out=total[start : start + _BLOCK])
        if self.distance == "manhattan":
            return total
        # One less the sum of minima over the sum of maxima, which is how Jaccard's ratio extends to real values.
        return 2 * total / np.maximum(self._sums + point.sum() + total, 1e-12)
