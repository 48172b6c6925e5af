"""The local branches: each window's nearest gallery patches vote for their classes (equations 6 to 8)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.features import SCALES, Features, Gallery
from edge_calibration.projection import Projection, Scatter
from edge_galleries.arrays import Arrays, softmax
from edge_galleries.patch_index import PatchIndex
from edge_galleries.settings import VoteSetting

# A scatter matrix gains nothing from more windows than this.
_SCATTER_WINDOWS = 30_000


@dataclass(frozen=True)
class Match:
    """A query window and the gallery patch nearest to it."""

    window: int
    photo: int
    photo_window: int
    similarity: float


class PatchVotes:
    """One index for each scale. `origins` gives each patch's photo and window number: (patches, 2)."""

    def __init__(
        self, projection: Projection, indexes: list[PatchIndex], origins: list[np.ndarray], labels: np.ndarray
    ) -> None:
        self.projection = projection
        self._indexes = indexes
        self._origins = origins
        self._labels = [labels[origin[:, 0]] for origin in origins]
        self._class_sizes = [np.bincount(each) for each in self._labels]

    @classmethod
    def build(cls, projection: Projection, gallery: Gallery) -> "PatchVotes":
        vectors, scales, origins = _project(projection, gallery.features)
        chosen = [scales == scale for scale in range(len(SCALES))]
        indexes = [PatchIndex.build(vectors[rows]) for rows in chosen]
        return cls(projection, indexes, [origins[rows] for rows in chosen], gallery.labels)

    def scores(self, queries: Sequence[Features], setting: VoteSetting) -> np.ndarray:
        """q_s and q_m: (queries, 2, classes)."""
        vectors, scales, origins = _project(self.projection, queries)
        by_scale = []
        for scale, index in enumerate(self._indexes):
            rows, similarities = index.search(vectors[scales == scale], setting.neighbours)
            owners = origins[scales == scale, 0]
            labels = self._labels[scale][rows]
            by_scale.append(soft_votes(similarities, labels, owners, self._class_sizes[scale], setting.alpha))
        return np.stack([by_scale[0], np.mean(by_scale, axis=0)], axis=1)

    def matches(self, query: Features) -> list[Match]:
        """The nearest gallery patch of every window."""
        vectors = self.projection(query.windows)
        found = []
        for scale, index in enumerate(self._indexes):
            windows = np.flatnonzero(query.scales == scale)
            rows, similarities = index.search(vectors[windows], 1)
            for window, row, similarity in zip(windows, rows[:, 0], similarities[:, 0], strict=True):
                photo, photo_window = self._origins[scale][row].tolist()
                found.append(Match(int(window), photo, photo_window, float(similarity)))
        return found

    def to_arrays(self) -> Arrays:
        arrays = {f"origins{scale}": origin for scale, origin in enumerate(self._origins)}
        for scale, index in enumerate(self._indexes):
            arrays |= {f"{scale}.{name}": value for name, value in index.to_arrays().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, projection: Projection, labels: np.ndarray) -> "PatchVotes":
        scales = range(len(SCALES))
        states = [{name[2:]: value for name, value in arrays.items() if name[:2] == f"{scale}."} for scale in scales]
        origins = [arrays[f"origins{scale}"] for scale in scales]
        return cls(projection, [PatchIndex.from_arrays(state) for state in states], origins, labels)


def soft_votes(
    similarities: np.ndarray, labels: np.ndarray, owners: np.ndarray, class_sizes: np.ndarray, alpha: float
) -> np.ndarray:
    """Equations 6 and 7: (windows, neighbours) to (queries, classes), where `owners` names each window's query.

    A vote is divided by its class's number of patches, so that a rare class counts as much as a common one.
    """
    weights = softmax(alpha * similarities - np.log(class_sizes[labels]))
    windows, classes = np.bincount(owners), len(class_sizes)
    totals = np.bincount((owners[:, None] * classes + labels).ravel(), weights.ravel(), len(windows) * classes)
    return totals.reshape(-1, classes) / windows[:, None]


def window_scatter(gallery: Gallery) -> Scatter:
    step = 1 + sum(len(each.windows) for each in gallery.features) // _SCATTER_WINDOWS
    sampled = [each.windows[row % min(step, len(each.windows)) :: step] for row, each in enumerate(gallery.features)]
    return Scatter(np.concatenate(sampled), np.repeat(gallery.labels, [len(each) for each in sampled]))


def _project(projection: Projection, photos: Sequence[Features]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every window's projected vector, its scale, and its photo and window number."""
    counts = np.array([len(each.windows) for each in photos])
    owners = np.repeat(np.arange(len(photos)), counts)
    numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return (
        np.concatenate([projection(each.windows) for each in photos]),
        np.concatenate([each.scales for each in photos]),
        np.stack([owners, numbers], axis=1).astype(np.int32),
    )
