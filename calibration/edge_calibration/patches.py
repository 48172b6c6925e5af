"""The gallery's patches as they are indexed: projected, and with near-duplicates merged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from edge_calibration.features import SCALES, Features, rows_by
from edge_calibration.projection import Projection

# Patches are merged among about this many windows of one class, so the time follows the gallery's size.
_BATCH = 2048


@dataclass(frozen=True)
class Patches:
    """Those of one scale."""

    vectors: np.ndarray  # (patches, dim) float32, unit length
    origins: np.ndarray  # (patches, 3) int32: its photo, its window there, and how many patches it stands for


def gallery_patches(
    projection: Projection, features: Callable[[int], Features], labels: np.ndarray, merge: float
) -> list[Patches]:
    """One for each scale. It asks `features` for each photo once, by its row, so they may be read from disk."""
    # These grow in place, where joining a list of arrays would need the memory twice.
    stores = [(bytearray(), bytearray()) for _ in SCALES]
    for vectors, scales, origins in _batches(projection, features, labels):
        for scale, (kept_vectors, kept_origins) in enumerate(stores):
            own = np.flatnonzero(scales == scale)
            rows, counts = distinct(vectors[own], merge)
            kept_vectors += vectors[own[rows]].tobytes()
            kept_origins += np.column_stack([origins[own[rows]], counts]).astype(np.int32).tobytes()
    width = projection.matrix.shape[1]
    return [
        Patches(np.frombuffer(vectors, np.float32).reshape(-1, width), np.frombuffer(origins, np.int32).reshape(-1, 3))
        for vectors, origins in stores
    ]


def distinct(vectors: np.ndarray, merge: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows such that every other is within the cosine distance `merge` of one, and how many each stands for."""
    leaders = np.arange(len(vectors))
    if merge:
        near = vectors @ vectors.T > 1 - merge
        free = np.ones(len(vectors), bool)
        for row in np.flatnonzero(near.sum(axis=1, dtype=np.int32) > 1).tolist():
            if free[row]:
                members = near[row] & free
                leaders[members] = row
                free ^= members
    return np.unique(leaders, return_counts=True)


def _batches(
    projection: Projection, features: Callable[[int], Features], labels: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Windows of one class: their projected vectors, their scales, and their photos and numbers there."""
    for rows in rows_by(labels):
        batch, size = [], 0
        for row in rows.tolist():
            each = features(row)
            origins = np.column_stack([np.full(len(each.scales), row), np.arange(len(each.scales))])
            batch.append((projection(each.windows), each.scales, origins))
            size += len(origins)
            if size >= _BATCH or row == rows[-1]:
                yield tuple(map(np.concatenate, zip(*batch, strict=True)))
                batch, size = [], 0
