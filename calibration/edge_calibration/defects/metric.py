"""A learned distance between defects: how unlike they are, stretched for the classes that a region does not fit.

A stretch is a factor, and the same for a whole class. So an identical defect is at distance 0 whatever its label,
and within a class the order is by likeness alone.
"""

from typing import NamedTuple

import numpy as np

from edge_calibration.defects.characteristics import straighten
from edge_calibration.defects.known import Known
from edge_calibration.metrics import balanced_weights

_DIMENSIONS = 32
_MOST_DEVIATIONS = 4  # One freak value must not decide a distance.
_LEAST_SHARE = 0.02  # A feature that tells no classes apart still says which two defects are alike.
_LOOK_WEIGHT = 2.0  # The spread of the looks, where that of all the features together is 1.
_SHARPNESS, _RIDGE = 2.0, 0.5  # Of the kernel. The weighted values have a spread of 1.
_STRETCH = 2.0  # A class that scores 0, where another scores 1, lies e² times as far.
_BLOCK = 8192


class Metric(NamedTuple):
    """All float32. `dim` counts the straightened features, and then the looks if it was fitted with them."""

    centre: np.ndarray  # (dim,)
    limits: np.ndarray  # (dim,) the furthest from the centre that a value may lie
    weights: np.ndarray  # (dim,)
    axes: np.ndarray  # (dim, 32) principal components of the weighted values, in which the search runs
    landmarks: np.ndarray  # (fitted defects, dim) their weighted values
    pulls: np.ndarray  # (fitted defects, classes) kernel ridge regression from them to a score for each class

    def weighted(self, features: np.ndarray, looks: np.ndarray | None) -> np.ndarray:
        return _weighted(features, looks, self.centre, self.limits, self.weights)

    def points(self, known: Known) -> np.ndarray:
        """(defects, 32) float32."""
        blocks = (known[start : start + _BLOCK] for start in range(0, len(known.labels), _BLOCK))
        return np.concatenate([self.weighted(each.features, each.looks) @ self.axes for each in blocks])

    def stretches(self, weighted: np.ndarray) -> np.ndarray:
        """(regions, classes) float32: 1 for the class that fits each region best, and more for the others."""
        scores = _kernel(weighted, self.landmarks) @ self.pulls
        return np.exp(_STRETCH * (scores.max(axis=1, keepdims=True) - scores))


def fit_metric(known: Known, classes: int) -> Metric:
    """Each class counts the same. Time grows with the cube of the defects, so a large store gives a sample."""
    values = straighten(known.features).astype(np.float64)
    centre, spread = values.mean(axis=0), values.std(axis=0)
    limits, scale = _MOST_DEVIATIONS * spread, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-5)
    standard = (values - centre).clip(-limits, limits) * scale
    weights = np.sqrt(_class_shares(standard, known.labels) + _LEAST_SHARE)
    weights *= scale / _spread(standard * weights)
    if known.looks is not None:
        looks, each = known.looks.astype(np.float32), np.ones(known.looks.shape[1])
        centre, limits = np.append(centre, looks.mean(axis=0)), np.append(limits, np.inf * each)
        weights = np.append(weights, _LOOK_WEIGHT / _spread(looks) * each)
        weights /= np.hypot(1, _LOOK_WEIGHT)
    centre, limits, weights = (part.astype(np.float32) for part in (centre, limits, weights))
    landmarks = _weighted(known.features, known.looks, centre, limits, weights)
    axes = np.linalg.eigh(landmarks.T @ landmarks)[1][:, : -_DIMENSIONS - 1 : -1].copy()
    ridge = np.diag(_RIDGE / (balanced_weights(known.labels) * len(landmarks)))
    targets = (known.labels[:, None] == np.arange(classes)).astype(np.float64)
    pulls = np.linalg.solve(_kernel(landmarks, landmarks) + ridge, targets)
    return Metric(centre, limits, weights, axes, landmarks, pulls.astype(np.float32))


def _weighted(
    features: np.ndarray, looks: np.ndarray | None, centre: np.ndarray, limits: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    values = straighten(features) if looks is None else np.hstack([straighten(features), looks], dtype=np.float32)
    return (values - centre).clip(-limits, limits) * weights


def _class_shares(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How much of each feature's variance lies between the classes, from 0 to 1."""
    classes = [values[labels == label] for label in np.unique(labels)]
    between = np.var([own.mean(axis=0) for own in classes], axis=0)
    return between / (between + np.mean([own.var(axis=0) for own in classes], axis=0) + 1e-9)


def _spread(values: np.ndarray) -> float:
    """The root of the mean squared distance from the mean."""
    return max(float(np.sqrt(values.var(axis=0).sum())), 1e-3)


def _kernel(values: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    own, others = (np.einsum("ij,ij->i", each, each) / 2 for each in (values, landmarks))
    return np.exp(_SHARPNESS * (values @ landmarks.T - own[:, None] - others))
