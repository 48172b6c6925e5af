"""Nearest patches for a large batch of queries, with next to nothing to build.

Validation searches each gallery once, so building a graph would be most of its work. A station has a few queries at a
time, for which a graph is faster.
"""

import numpy as np

from edge_calibration.features import rows_by

_ONE_CELL = 2048  # Up to this many patches are searched exactly.
_PROBES = 10
_SAMPLE = 16  # Patches for each cell that place the centres.
_BLOCK = 2**18  # Similarities held at once.
_LOW = 2**32 - 1


class CellIndex:
    """Patches sorted into cells by their nearest centre. A query looks in the few cells that are nearest to it."""

    def __init__(self, vectors: np.ndarray) -> None:
        count = 1 if len(vectors) <= _ONE_CELL else int(np.sqrt(len(vectors)))
        sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: _SAMPLE * count]]
        centres = np.stack([sample[rows].mean(axis=0) for rows in _cells(sample, sample[:count])])
        self._vectors, self._cells = vectors, _cells(vectors, centres)
        self._centres = np.stack([vectors[rows].mean(axis=0) for rows in self._cells])

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """As `PatchIndex.search`. Where the cells hold too few, the rest have a similarity of -2."""
        count, probes = min(count, len(self._vectors)), min(_PROBES, len(self._cells))
        chosen = _best(queries, self._centres, np.arange(len(self._cells)), probes, _pull(self._centres)) & _LOW
        found = np.zeros((chosen.size, count), np.int64)
        for slots in rows_by(chosen.ravel()):
            rows = self._cells[chosen.flat[slots[0]]]
            found[slots, : len(rows)] = _best(queries[slots // probes], self._vectors[rows], rows, count)
        keys = np.sort(found.reshape(len(queries), -1))[:, : -count - 1 : -1]
        return keys & _LOW, (keys >> 32).astype(np.int32).view(np.float32) - 2


def _pull(centres: np.ndarray) -> np.ndarray:
    """Added to a product with a centre, this ranks the centres by distance."""
    return -np.square(centres).sum(axis=1) / 2


def _cells(vectors: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
    """The rows nearest to each centre that has any."""
    blocks, pull = np.array_split(vectors, 1 + len(vectors) * len(centres) // _BLOCK), _pull(centres)
    return rows_by(np.concatenate([(block @ centres.T + pull).argmax(axis=1) for block in blocks]))


def _best(
    queries: np.ndarray, vectors: np.ndarray, rows: np.ndarray, count: int, offset: np.ndarray | float = 0.0
) -> np.ndarray:
    """Each query's `count` best, unsorted, as int64 with 2 + the similarity in the high half and the row in the low.

    Positive floats sort as their bits do, and numpy partitions numbers ten times as fast as it finds their places.
    """
    count, step, best = min(count, len(rows)), 1 + _BLOCK // len(rows), []
    for start in range(0, len(queries), step):
        similar = queries[start : start + step] @ vectors.T
        similar += offset + 2
        keys = similar.view(np.int32).astype(np.int64)
        keys <<= 32
        keys |= rows
        keys.partition(-count)
        best.append(keys[:, -count:].copy())
    return np.concatenate(best)
