"""The local branches: each window's nearest gallery patches vote for their classes (equations 6 to 8)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.cells import CellIndex
from edge_calibration.features import Features, Gallery
from edge_calibration.patches import Patches
from edge_calibration.projection import Projection, Scatter
from edge_galleries.arrays import softmax
from edge_galleries.patch_index import PatchIndex
from edge_galleries.settings import VoteSetting

# A scatter matrix gains nothing from more windows than this.
_SCATTER_WINDOWS = 30_000

Index = PatchIndex | CellIndex
Indexer = Callable[[np.ndarray], Index]
INDEXERS: dict[str, Indexer] = {"graph": PatchIndex.build, "cells": CellIndex.build}


@dataclass(frozen=True)
class Match:
    """A query window and the gallery patch nearest to it."""

    window: int
    photo: int
    photo_window: int
    similarity: float


class PatchVotes:
    """One index for each scale, with the `origins` of its `Patches`."""

    def __init__(
        self, projection: Projection, indexes: Sequence[Index], origins: Sequence[np.ndarray], labels: np.ndarray
    ) -> None:
        self.projection, self.indexes, self.origins = projection, indexes, origins
        self._labels = [labels[origin[:, 0]] for origin in origins]
        self._class_sizes = [np.bincount(own, origin[:, 2]) for own, origin in zip(self._labels, origins, strict=True)]
        self._log_counts = [np.log(origin[:, 2]) for origin in origins]

    @classmethod
    def build(
        cls, projection: Projection, patches: Sequence[Patches], labels: np.ndarray, indexer: Indexer
    ) -> "PatchVotes":
        return cls(projection, [indexer(each.vectors) for each in patches], [each.origins for each in patches], labels)

    def scores(self, queries: Sequence[Features], setting: VoteSetting) -> np.ndarray:
        """q_s and q_m: (queries, 2, classes)."""
        vectors = np.concatenate([self.projection(each.windows) for each in queries])
        scales = np.concatenate([each.scales for each in queries])
        owners = np.arange(len(queries)).repeat([len(each.scales) for each in queries])
        by_scale = []
        for scale, index in enumerate(self.indexes):
            own = scales == scale
            rows, similarities = index.search(vectors[own], setting.neighbours)
            # A merged patch votes for all that it stands for.
            similarities = similarities + self._log_counts[scale][rows] / setting.alpha
            labels, sizes = self._labels[scale][rows], self._class_sizes[scale]
            by_scale.append(soft_votes(similarities, labels, owners[own], sizes, setting.alpha))
        return np.array([by_scale[0], sum(by_scale) / len(by_scale)]).swapaxes(0, 1)

    def matches(self, query: Features) -> list[Match]:
        """The nearest gallery patch of every window."""
        vectors = self.projection(query.windows)
        found = []
        for scale, index in enumerate(self.indexes):
            windows = np.flatnonzero(query.scales == scale)
            rows, similarities = index.search(vectors[windows], 1)
            for window, row, similarity in zip(windows, rows[:, 0], similarities[:, 0], strict=True):
                photo, photo_window = self.origins[scale][row, :2].tolist()
                found.append(Match(int(window), photo, photo_window, float(similarity)))
        return found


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
