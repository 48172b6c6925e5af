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


def find_levels(pixels: np.ndarray, lossy: bool, blank: int = 0) -> Levels:
    """From (height, width, 1 or 3) whole numbers that are not all 0. `blank` counts black ones that were cut out."""
    strength = _strongest(pixels)
    if lossy:
        if strength.max() <= LEAST_SOFT:
            raise ShapeError("is a JPEG too faint to tell defects from its noise; save it as PNG")
        return _soft(pixels, strength, True, blank)
    inside = strength > 0
    one = pixels[np.unravel_index(inside.argmax(), inside.shape)]
    if not any((inside & (pixels[..., channel] != value)).any() for channel, value in enumerate(one)):
        return Levels(inside.view(np.uint8), one[None])
    painted = pixels[inside]
    _, first, which = np.unique(_packed(painted), return_index=True, return_inverse=True)
    values, ranks = painted[first], np.zeros(inside.shape, np.float32)
    order = np.argsort(values.sum(axis=1), kind="stable")
    ranks[inside] = np.argsort(order)[which] + 1
    if strength.max() <= LEAST_SOFT or pixels.itemsize > 2 or _is_crisp(ranks, inside, int(strength.max())):
        return Levels(ranks.astype(np.int32), values[order])
    return _soft(pixels, strength, False, blank)


def _is_crisp(ranks: np.ndarray, inside: np.ndarray, peak: int) -> bool:
    """An edge's pixels lie beside stronger ones, and a class's mostly do not."""
    own = ranks[inside].astype(np.int64) - 1
    overlooked = np.bincount(own, _highest(ranks, 3)[inside] > own + 1) / np.bincount(own)
    count = len(overlooked)
    if np.mean(overlooked < 0.6) < 0.75:
        return False
    # A wide or enlarged blur has terraces too, but many, and each leads up to the next. So may numbered instances.
    return count <= _FEW_CLASSES or np.mean(overlooked == 0) >= 0.5 or count == peak < 200 or 255 < count == peak


def _soft(pixels: np.ndarray, strength: np.ndarray, lossy: bool, blank: int) -> Levels:
    peak, spread = int(strength.max()), _spread(pixels)
    # A soft edge only falls away. JPEG leaves faint bumps beyond it, and a photo has them everywhere.
    bumps = strength[strength > cv2.dilate(strength, np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8))]
    clean = (spread <= 1) | (strength <= peak // 64) | (strength == peak)
    size = strength.size + blank
    if np.count_nonzero(bumps > _APART * peak) > 0.005 * size and np.count_nonzero(clean) + blank < 0.35 * size:
        raise ShapeError("looks like a photo, not a mask: little of it is black or of one flat colour")
    rippled = lossy or (pixels.itemsize == 1 and int(np.count_nonzero(bumps < LEAST_SOFT)) >= 16)
    calm = cv2.medianBlur(pixels, 3).reshape(pixels.shape) if rippled else pixels
    flat = _spread(calm) <= _RIPPLE * min(pixels.shape[2], 2) if rippled else spread == 0
    flat &= _strongest(calm) > _APART * peak
    values = _plateaus(calm[flat], _APART * peak, 12 if rippled else 1)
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


def _plateaus(flat: np.ndarray, apart: float, least: int) -> np.ndarray:
    """The commonest value, then the commonest of those unlike it, and so on until there are too many."""
    _, first, counts = np.unique(_packed(flat), return_index=True, return_counts=True)
    values, found = flat[first].astype(np.int64), list[np.ndarray]()
    while len(values) and len(found) <= _FEW_CLASSES:
        distance = np.abs(values - (value := values[counts.argmax()])).max(axis=1)
        if counts[distance <= apart / 2].sum() >= least and all(
            np.abs(value - each).max() > 1.3 * apart for each in found
        ):
            found.append(value)
        values, counts = values[distance > apart], counts[distance > apart]
    return np.array(found)


def _packed(values: np.ndarray) -> np.ndarray:
    """One number for each row of channels."""
    return values @ 65536 ** np.arange(values.shape[1], dtype=np.int64)


def _nearest(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    numbers, least = np.ones(pixels.shape[:2], np.uint8), np.full(pixels.shape[:2], np.inf, np.float32)
    for number, value in enumerate(values.astype(np.float32), 1):
        distance = sum(np.abs(pixels[..., channel] - each) for channel, each in enumerate(value))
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
