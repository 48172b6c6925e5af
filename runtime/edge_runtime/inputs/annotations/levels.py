"""Which values of a mask are classes, and which are only soft edges or JPEG's ripples."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_runtime.inputs.annotations.painting import ShapeError

LEAST_SOFT = 32  # A mask with no value above this holds class numbers: nobody paints so faintly.
_FEW_CLASSES = 8
_RIPPLE = 12  # How far JPEG moves the values within a flat area, and twice that in colour.
_APART = 0.15  # Of the highest value: soft classes that are closer than this to each other, or to black, are one.


@dataclass(frozen=True)
class Levels:
    numbers: np.ndarray  # (height, width) whole numbers: 0 for the background, and n for values[n - 1]
    values: np.ndarray  # (classes, channels)
    sure: np.ndarray | None = None  # Of a soft mask: (height, width) bool, near its class's full value
    rippled: bool = False  # It is or was a JPEG, so `values` are only near what was painted.


def find_levels(pixels: np.ndarray, lossy: bool) -> Levels:
    """From (height, width, 1 or 3) whole numbers that are not all 0."""
    strength = _strongest(pixels)
    if lossy:
        if strength.max() <= LEAST_SOFT:
            raise ShapeError("is a JPEG too faint to tell defects from its noise; save it as PNG")
        return _soft(pixels, strength, True)
    inside = strength > 0
    weights = 65536 ** np.arange(pixels.shape[2], dtype=np.int64)
    painted = pixels[inside]
    if (painted == painted[0]).all():
        return Levels(inside.view(np.uint8), painted[:1])
    _, first, which = np.unique(painted @ weights, return_index=True, return_inverse=True)
    values, ranks = painted[first], np.zeros(inside.shape, np.float32)
    order = np.argsort(values.sum(axis=1), kind="stable")
    ranks[inside] = np.argsort(order)[which] + 1
    if strength.max() <= LEAST_SOFT or pixels.itemsize > 2 or _is_crisp(ranks, inside, int(strength.max())):
        return Levels(ranks.astype(np.int32), values[order])
    return _soft(pixels, strength, _is_rippled(strength))


def _is_crisp(ranks: np.ndarray, inside: np.ndarray, peak: int) -> bool:
    """An edge's pixels lie beside stronger ones, and a class's mostly do not."""
    own = ranks[inside].astype(np.int64) - 1
    overlooked = np.bincount(own, _highest(ranks, 3)[inside] > own + 1) / np.bincount(own)
    count = len(overlooked)
    if np.mean(overlooked < 0.6) < 0.75:
        return False
    # A wide or enlarged blur has terraces too, but many, and each leads up to the next. So may numbered instances.
    return count <= _FEW_CLASSES or np.mean(overlooked == 0) >= 0.5 or count == peak < 200 or 255 < count == peak


def _is_rippled(strength: np.ndarray) -> bool:
    """A soft edge only falls away, and JPEG leaves faint bumps beyond it."""
    neighbours = cv2.dilate(strength, np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8))
    return strength.itemsize == 1 and np.count_nonzero((strength > neighbours) & (strength < LEAST_SOFT)) >= 16


def _soft(pixels: np.ndarray, strength: np.ndarray, rippled: bool) -> Levels:
    peak, ripple = int(strength.max()), rippled * _RIPPLE * min(pixels.shape[2], 2)
    calm = cv2.medianBlur(pixels, 3).reshape(pixels.shape) if rippled else pixels
    flat, dark = _spread(calm) <= ripple, strength <= _APART * peak
    if np.mean(flat | dark) < 0.25:
        raise ShapeError("looks like a photo, not a mask: hardly any of it is black or of one flat colour")
    flat &= ~dark
    values = _plateaus(calm[flat], _APART * peak)
    if not 0 < len(values) <= _FEW_CLASSES:
        values = pixels[strength == peak][:1]
    elif values.max() < 0.7 * peak:  # The strongest class is too thin to be flat anywhere.
        values = np.vstack([values, pixels[strength == peak][:1]])
    numbers, full = np.ones(strength.shape, np.uint8), np.r_[0, values.max(axis=1)].astype(np.float32)
    if len(values) > 1:
        # The edge of a strong class passes through the value of a weak one, which counts only near where it is flat.
        own, numbers = _nearest(pixels, values), _nearest(_highest(pixels, 11), values)
        for number in range(1, len(values) + 1):
            settled = (own == number) & (_highest((flat & (own == number)).view(np.uint8), 9) > 0)
            numbers[settled] = number
    return Levels(numbers * (strength > full[numbers] / 2), values, strength > 0.75 * full[numbers], rippled)


def _plateaus(flat: np.ndarray, apart: float) -> np.ndarray:
    """The commonest value, then the commonest of those unlike it, and so on until there are too many."""
    values, counts = np.unique(flat[:: 1 + len(flat) // 100_000].astype(np.int64), axis=0, return_counts=True)
    values, found = values[np.argsort(-counts, kind="stable")], []
    while len(values) and len(found) <= _FEW_CLASSES:
        found.append(values[0])
        values = values[np.abs(values - values[0]).max(axis=1) > apart]
    return np.array(found)


def _nearest(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    numbers, least = np.ones(pixels.shape[:2], np.uint8), np.full(pixels.shape[:2], np.inf, np.float32)
    for number, value in enumerate(values.astype(np.float32), 1):
        distance = np.abs(pixels - value).sum(axis=2)
        numbers[distance < least] = number
        np.minimum(least, distance, out=least)
    return numbers


def _spread(pixels: np.ndarray) -> np.ndarray:
    return _strongest(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).reshape(pixels.shape))


def _highest(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(image, np.ones((side, side), np.uint8)).reshape(image.shape)


def _strongest(pixels: np.ndarray) -> np.ndarray:
    return (
        pixels[..., 0]
        if pixels.shape[2] == 1
        else np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    )
