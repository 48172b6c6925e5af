"""What recognition knows of a frame, and of a gallery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from edge_galleries.arrays import unit
from edge_galleries.settings import AnomalySetting

if TYPE_CHECKING:
    from edge_calibration.anomaly.bank import Banks

# The paper's windows, as (size, stride) on a frame whose short side is 256. The first is the single-scale branch.
SCALES = ((224, 112), (160, 80), (96, 48))


@dataclass(frozen=True)
class Features:
    whole: np.ndarray  # (dim,) float32, unit length
    windows: np.ndarray  # (windows, dim) float16 or float32, unit length
    scales: np.ndarray  # (windows,) index into SCALES
    colour: np.ndarray  # (3,) as `colour.measure_colour` gives it
    # An embedder that finds defects gives `cells`. A bank of good ones replaces them with the other two.
    cells: np.ndarray | None = None  # (tiles, rows, columns, cell dim), of any length
    distances: np.ndarray | None = None  # (tiles, rows, columns)
    odd: np.ndarray | None = None  # (odd cells, cell dim + 1): unit vectors and their distances, the oddest first

    @classmethod
    def of(
        cls, vectors: np.ndarray, scales: np.ndarray, colour: Sequence[float], cells: np.ndarray | None = None
    ) -> "Features":
        """From an embedder's (tiles, 1 + windows, dim) vectors and the scales of one tile's windows.

        The whole-image vector is joined with the mean window: a class token alone describes the object in a
        photo more than its surface.
        """
        windows = vectors[:, 1:].reshape(-1, vectors.shape[-1])
        both = unit(vectors[:, 0].sum(axis=0, dtype=np.float32)) + unit(windows.sum(axis=0, dtype=np.float32))
        return cls(unit(both), windows, np.concatenate([scales] * len(vectors)), np.asarray(colour), cells)


@dataclass(frozen=True)
class Good:
    """What a gallery knows of defect-free surfaces."""

    classes: np.ndarray  # (classes,) bool
    banks: "Banks"  # By the rows of the whole gallery.
    ceilings: np.ndarray  # (classes,) A good photo that is odder than this has a mark.
    tiles: int  # Of a frame.
    asked: AnomalySetting


@dataclass(frozen=True)
class Gallery:
    """Labelled photos. To be fitted on, it needs a photo of every class."""

    features: Sequence[Features]
    labels: np.ndarray  # (photos,) class numbers
    groups: np.ndarray  # (photos,) the same number for photos that validation keeps together
    # (classes,) each, and None for all zeros. `alike` marks a class that is one part, though its photos are in
    # several groups. `jitter` is the cosine distance that a camera's small changes move its photos by.
    alike: np.ndarray | None = None
    jitter: np.ndarray | None = None
    good: Good | None = None

    def __getitem__(self, rows: np.ndarray) -> "Gallery":
        features = [self.features[row] for row in rows]
        return replace(self, features=features, labels=self.labels[rows], groups=self.groups[rows])

    @cached_property
    def parts(self) -> np.ndarray:
        """(photos,) the same number for photos of one physical part."""
        return self.groups if self.alike is None else np.where(self.alike[self.labels], -1 - self.labels, self.groups)

    @cached_property
    def wholes(self) -> np.ndarray:
        return wholes_of(self.features)


def wholes_of(features: Sequence[Features]) -> np.ndarray:
    return np.array([each.whole for each in features])


def colours_of(features: Sequence[Features]) -> np.ndarray:
    return np.array([each.colour for each in features])


def rows_by(keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each key that occurs, in order. A mask for each of thousands of classes would take far longer."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
