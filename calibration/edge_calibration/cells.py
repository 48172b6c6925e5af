"""An index of patches with next to nothing to build, for validation and for large galleries.

Validation searches each gallery once, and a station indexes each new version, so a graph's build would be most of the
work of both.
"""

from dataclasses import dataclass

import numpy as np

from edge_calibration.features import rows_by

_ONE_CELL = 2048  # Up to this many patches are searched exactly.
# Cells of a fixed size keep a search's time steady as a gallery grows. Their number is capped for the build's sake.
_CELL_SIZE, _MOST_CELLS = 384, 4096
_SAMPLE = 16  # Patches for each cell that place the centres.
# A query looks in as many cells as it takes for trial queries to find this share of their nearest patches.
_RECALL, _TRIALS, _NEIGHBOURS = 0.98, 128, 15
_LEAST_PROBES, _MOST_PROBES = 6, 64
_SAME_PHOTO = 64  # Rows this close may be of one photo, and are too easy to find.
_SCALE = np.float32(2**15 - 1)
_BLOCK = 2**18  # Similarities held at once.
_LOW = 2**32 - 1


@dataclass(frozen=True)
class CellIndex:
    """Patches sorted into cells by their nearest centre. A query looks in the few cells that are nearest to it."""

    centres: np.ndarray  # (cells, dim) float32
    starts: np.ndarray  # (cells + 1,) where each cell lies in `rows` and `vectors`
    rows: np.ndarray  # (patches,) int32
    vectors: np.ndarray  # (patches, dim) int16
    probes: np.ndarray  # () how many cells a query looks in

    @classmethod
    def build(cls, vectors: np.ndarray) -> "CellIndex":
        """Indexes (patches, dim) float32 unit vectors."""
        size = len(vectors)
        count = 1 if size <= _ONE_CELL else min(max(int(size**0.5), size // _CELL_SIZE), _MOST_CELLS)
        sample = vectors[np.random.default_rng(0).permutation(size)[: _SAMPLE * count]]
        cells = nearest_rows(
            vectors, np.stack([sample[rows].mean(axis=0) for rows in nearest_rows(sample, sample[:count])])
        )
        starts = np.cumsum([0, *map(len, cells)])
        centres, stored = np.empty((len(cells), vectors.shape[1]), np.float32), np.empty(vectors.shape, np.int16)
        for cell, members in enumerate(vectors[rows] for rows in cells):
            centres[cell], stored[starts[cell] : starts[cell + 1]] = members.mean(axis=0), np.rint(_SCALE * members)
        probes = _enough_probes(vectors, centres, cells) if len(cells) > _LEAST_PROBES else len(cells)
        return cls(centres, starts, np.concatenate(cells, dtype=np.int32), stored, np.array(min(probes, len(cells))))

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """As `PatchIndex.search`. Where the cells hold too few, the rest have a similarity of -2."""
        count, probes, scaled = min(count, len(self.rows)), int(self.probes), queries / _SCALE
        chosen = _best(queries, self.centres, np.arange(len(self.centres)), probes, _pull(self.centres)).ravel() & _LOW
        found = np.zeros((len(chosen), count), np.int64)
        for slots in rows_by(chosen):
            start, end = self.starts[chosen[slots[0]] :][:2].tolist()
            members = self.vectors[start:end].astype(np.float32)
            found[slots, : end - start] = _best(scaled[slots // probes], members, self.rows[start:end], count)
        keys = np.sort(found.reshape(len(queries), -1))[:, : -count - 1 : -1]
        return keys & _LOW, (keys >> 32).astype(np.int32).view(np.float32) - 2


def _enough_probes(vectors: np.ndarray, centres: np.ndarray, cells: list[np.ndarray]) -> int:
    homes, pull, places = np.empty(len(vectors), np.int32), _pull(centres), []
    for cell, rows in enumerate(cells):
        homes[rows] = cell
    trials = np.linspace(0, len(vectors) - 1, min(_TRIALS, len(cells))).astype(int)
    for block in np.array_split(trials, 1 + len(trials) // 8):
        for row, similar in zip(block, vectors[block] @ vectors.T, strict=True):
            similar[max(row - _SAME_PHOTO, 0) : row + _SAME_PHOTO] = -2
            nearest = np.flatnonzero(similar >= np.partition(similar, -_NEIGHBOURS)[-_NEIGHBOURS])[:_NEIGHBOURS]
            closeness = centres @ vectors[row] + pull
            places.append((closeness >= closeness[homes[nearest], None]).sum(axis=1))
    return int(np.clip(np.quantile(places, _RECALL, method="higher"), _LEAST_PROBES, _MOST_PROBES))


def _pull(centres: np.ndarray) -> np.ndarray:
    """Added to a product with a centre, this ranks the centres by distance."""
    return -np.square(centres).sum(axis=1) / 2


def nearest_rows(vectors: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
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
