"""Which class a photo's oddest cells point to. It is learned from the photos' labels, with no masks.

Each cell scores each defective class, and a photo's score is a soft maximum over its cells. So one cell of a crack
can decide, however much good surface lies round it. The good classes all score zero.
"""

import numpy as np

from edge_calibration.metrics import balanced_weights
from edge_calibration.splits import sample_rows
from edge_galleries.arrays import softmax

_MOST_PHOTOS = 2000
_SHARPNESS = 2.0
_DECAY = 6e-4
_STEPS, _STEP, _MOMENTUM = 60, 3.0, 0.9
# A cell's vector is scaled to a spread of 1 in all. These are the sizes of its distance, and of the constant.
_DISTANCE, _CONSTANT = 0.2, 0.5


def fit_odd_votes(odd: np.ndarray, labels: np.ndarray, good: np.ndarray) -> np.ndarray:
    """From (photos, cells, dim + 1) odd cells and (classes,) `good`, to (dim + 2, classes) weights, the bias last."""
    fitted = np.zeros((odd.shape[-1] + 1, len(good)), np.float32)
    if good.all():
        return fitted
    targets = np.where(good, 0, np.cumsum(~good))[labels]
    rows = sample_rows(targets, np.arange(len(targets)), _MOST_PHOTOS)
    odd, targets = odd[rows], targets[rows]
    centre, variance = odd.mean(axis=(0, 1)), odd.var(axis=(0, 1)) + 1e-8
    scale = np.append(np.full(len(centre) - 1, variance[:-1].sum() ** -0.5), _DISTANCE * variance[-1] ** -0.5)
    cells = np.pad(((odd - centre) * scale).astype(np.float32), ((0, 0), (0, 0), (0, 1)), constant_values=_CONSTANT)
    weights = _descend(cells, targets, int((~good).sum()))
    fitted[:-1, ~good] = weights[:-1] * scale[:, None]
    fitted[-1, ~good] = _CONSTANT * weights[-1] - centre @ fitted[:-1, ~good]
    return fitted


def odd_votes(odd: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(photos, classes), summing to 1."""
    return softmax(_soft_maximum(odd @ weights[:-1] + weights[-1])[0])


def _soft_maximum(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the cells of (photos, cells, classes); and the share that each cell has in it."""
    highest = scores.max(axis=1, keepdims=True)
    raised = np.exp(_SHARPNESS * (scores - highest))
    return highest[:, 0] + np.log(raised.mean(axis=1)) / _SHARPNESS, raised / raised.sum(axis=1, keepdims=True)


def _descend(cells: np.ndarray, targets: np.ndarray, classes: int) -> np.ndarray:
    """Nesterov's method on the cross-entropy, with each class counting the same. Target 0 is good."""
    flat, shares = cells.reshape(-1, cells.shape[-1]), balanced_weights(targets)[:, None].astype(np.float32)
    wanted = np.eye(1 + classes, dtype=np.float32)[targets]
    weights, speed = np.zeros((2, flat.shape[1], classes), np.float32)
    for _ in range(_STEPS):
        ahead = weights + _MOMENTUM * speed
        scores, parts = _soft_maximum((flat @ ahead).reshape(len(cells), -1, classes))
        errors = (shares * (softmax(np.pad(scores, ((0, 0), (1, 0)))) - wanted))[:, None, 1:]
        speed = _MOMENTUM * speed - _STEP * (flat.T @ (parts * errors).reshape(-1, classes) + _DECAY * ahead)
        weights = weights + speed
    return weights
