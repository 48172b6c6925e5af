"""Colour as evidence. Pretrained networks learn to ignore it, yet two tints of a pattern are two products."""

import math
from dataclasses import dataclass

import numpy as np

from edge_calibration.features import rows_by
from edge_galleries.arrays import softmax
from edge_galleries.settings import ColourSetting

# The least spread of a class, in log units: a camera's white balance drifts by about 1.5%, its exposure by 4%.
_LEAST_SPREAD = np.array([0.015, 0.015, 0.04])
# Student's t, whose heavy tails keep one odd photo from overruling the network.
_FREEDOM = 4
# Added to the fused scores, so that colour can rescue a class that no patch voted for.
_SCORE_FLOOR = 0.01


def measure_colour(blue: float, green: float, red: float) -> tuple[float, float, float]:
    """From mean 8-bit levels: two chroma axes that exposure does not move, and lightness."""
    b, g, r = (math.log(level + 8) for level in (blue, green, red))  # The offset quietens noise near black.
    return r - g, b - (r + g) / 2, (r + g + b) / 3


@dataclass(frozen=True)
class ClassColours:
    centres: np.ndarray  # (classes, 3)
    spreads: np.ndarray  # (classes, 3)

    @classmethod
    def fit(cls, colours: np.ndarray, labels: np.ndarray, alike: np.ndarray | None = None) -> "ClassColours":
        """A class's spread leans on the typical one as if that were one more photo.

        A class that `alike` marks counts as one photo, because repeated shots say nothing of how parts differ.
        """
        classes = [colours[rows] for rows in rows_by(labels)]
        counts = np.array([[len(each)] for each in classes])
        variances = np.stack([each.var(axis=0) for each in classes]) * counts / np.maximum(counts - 1, 1)
        counts = counts if alike is None else np.where(alike[:, None], 1, counts)
        logs = np.log(variances + _LEAST_SPREAD**2)
        measured = logs[counts[:, 0] > 1]
        typical = np.median(measured, axis=0) if len(measured) else np.log((4 * _LEAST_SPREAD) ** 2)
        spreads = np.exp(((counts - 1) * logs + typical) / counts / 2)
        return cls(np.stack([each.mean(axis=0) for each in classes]), spreads)

    def compare(self, colours: np.ndarray, lightness: bool) -> tuple[np.ndarray, np.ndarray]:
        """Scores that sum to 1, and distances in spreads: (queries, classes) each."""
        axes = 3 if lightness else 2
        squared = np.square((colours[:, None] - self.centres) / self.spreads)[..., :axes].sum(axis=2)
        likelihood = -np.log(self.spreads[:, :axes]).sum(axis=1) - (_FREEDOM + axes) / 2 * np.log1p(squared / _FREEDOM)
        return softmax(likelihood), np.sqrt(squared)


def with_colour(fused: np.ndarray, colour_scores: np.ndarray, setting: ColourSetting) -> np.ndarray:
    """The fused scores times the colour likelihood: (queries, classes), summing to 1."""
    if setting.weight == 0:
        return fused
    product = (fused + _SCORE_FLOOR / fused.shape[1]) * colour_scores**setting.weight
    return product / product.sum(axis=1, keepdims=True)
