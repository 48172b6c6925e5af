"""What good cells look like, and how far a frame's cells are from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_calibration.cells import nearest_rows
from edge_calibration.features import Features
from edge_calibration.splits import FOLDS, deal
from edge_galleries.arrays import unit

ODD_CELLS = 24
_DECIDING = 4  # One cell alone is too often a speck of dust or noise.
_CENTRES = 1024
_SAMPLE = 48 * _CENTRES
_MOST_PHOTOS = 2048


@dataclass(frozen=True)
class Bank:
    centres: np.ndarray  # (centres, dim) float32

    @classmethod
    def fit(cls, cells: np.ndarray) -> "Bank":
        """Two rounds of k-means over (cells, dim) unit vectors. A mean stands for its cells better than one of them."""
        centres = cells[np.random.default_rng(0).permutation(len(cells))[: min(_CENTRES, 1 + len(cells) // 4)]]
        for _ in range(2):
            centres = np.stack([cells[rows].mean(axis=0) for rows in nearest_rows(cells, centres)])
        return cls(centres)

    def distances(self, cells: np.ndarray) -> np.ndarray:
        """(..., dim) unit vectors to (...): the squared distance to the nearest centre."""
        similar = cells.reshape(-1, cells.shape[-1]) @ self.centres.T
        similar -= np.einsum("ij,ij->i", self.centres, self.centres) / 2
        return np.maximum(1 - 2 * similar.max(axis=1), 0).reshape(cells.shape[:-1])

    def compare(self, features: Features) -> Features:
        """The features with the `distances` of their cells, and the `odd` ones in place of them all."""
        if features.cells is None:
            return features
        cells = unit(features.cells)
        distances = self.distances(cells)
        order = np.resize((-distances.ravel()).argsort(kind="stable"), ODD_CELLS)
        odd = np.column_stack([cells.reshape(distances.size, -1)[order], distances.ravel()[order]])
        return replace(features, cells=None, distances=distances, odd=odd)


def odd_cells(features: Sequence[Features]) -> np.ndarray:
    """(photos, ODD_CELLS, dim + 1), of features that a bank has compared."""
    return np.stack([np.asarray(each.odd) for each in features])


def oddness(odd: np.ndarray) -> np.ndarray:
    """(photos,) how far the oddest cells of each are from the good ones."""
    return odd[:, :_DECIDING, -1].mean(axis=1)


@dataclass(frozen=True)
class Banks:
    """A good photo is close to a bank that holds it, so each of a gallery's photos meets one made of other parts."""

    whole: Bank  # For new frames.
    without: list[Bank]  # For each hand.
    hands: np.ndarray  # (photos,)

    @classmethod
    def fit(cls, read: Callable[[int], Features], is_good: np.ndarray, groups: np.ndarray) -> "Banks":
        """`read` gives a photo's features by its row. At least two photos are good."""
        hands = deal(is_good.astype(int), groups, FOLDS)
        if np.ptp(hands[is_good]) == 0:  # They are all of one part.
            hands[is_good] = np.arange(is_good.sum()) % FOLDS
        rows, cells = sample_cells(read, np.flatnonzero(is_good))
        return cls(Bank.fit(cells), [Bank.fit(cells[hands[rows] != hand]) for hand in range(FOLDS)], hands)

    def compare(self, row: int, features: Features) -> Features:
        return self.without[self.hands[row]].compare(features)


def sample_cells(read: Callable[[int], Features], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly from those photos: each cell's row, and the (cells, dim) unit vectors."""
    random = np.random.default_rng(0)
    rows, drawn = random.permutation(rows)[:_MOST_PHOTOS], []
    for row in rows.tolist():
        cells = np.asarray(read(row).cells)
        cells = cells.reshape(-1, cells.shape[-1])
        drawn.append(unit(cells[random.permutation(len(cells))[: _SAMPLE // len(rows)]]))
    return np.repeat(rows, [len(each) for each in drawn]), np.concatenate(drawn)
