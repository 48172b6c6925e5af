"""The 27 colour features of a region and its background. All are read from histograms."""

import cv2
import numpy as np

_NO_HUE = 360  # A grey pixel has none, and must not pass for red.
_LEVELS = np.arange(256)
_CIRCLE = np.exp(1j * np.radians(np.arange(360)))
_GREY = [0.0, 0.0, 1.0, 0.0]


def colour_features(window: np.ndarray, inside: np.ndarray) -> list[float]:
    """Twelve of the region, twelve of the rest of the window, and three differences between the two."""
    outside = 1 - inside if not inside.all() else inside  # A region that fills the frame is its own background.
    planes = cv2.split(window)
    if not any(cv2.norm(planes[0], plane, cv2.NORM_INF) for plane in planes[1:]):
        own, other = _histogram(planes[0], inside, 256), _histogram(planes[0], outside, 256)
        return [*_GREY, *_GREY, *_levels(own), *_GREY, *_GREY, *_levels(other), 0, 0, _difference(own, other)]
    planes = _hsv(window)
    owns, others = (
        [_histogram(plane, mask, bins) for plane, bins in zip(planes, (_NO_HUE + 1, 256, 256), strict=True)]
        for mask in (inside, outside)
    )
    values = [value for hue, *rest in (owns, others) for part in (_hues(hue), *map(_levels, rest)) for value in part]
    return values + list(map(_difference, owns, others))


def _hsv(window: np.ndarray) -> tuple[np.ndarray, ...]:
    """Whole degrees of hue, which OpenCV gives only from floats, and 256 levels of the others."""
    _, saturation, brightness = cv2.split(cv2.cvtColor(window, cv2.COLOR_BGR2HSV))
    hue = (cv2.cvtColor(window.astype(np.float32), cv2.COLOR_BGR2HSV)[..., 0] + 0.5).astype(np.uint16)
    hue[hue == 360] = 0
    hue[saturation == 0] = _NO_HUE
    return hue, saturation, brightness


def _histogram(plane: np.ndarray, mask: np.ndarray, bins: int) -> np.ndarray:
    counts = cv2.calcHist([plane], [0], mask, [bins], [0, bins]).ravel().astype(np.float64)
    return counts / counts.sum()


def _levels(shares: np.ndarray) -> list[float]:
    """The mean, the mode, the number of different values, and their range."""
    present = shares.nonzero()[0]
    return [shares @ _LEVELS, float(shares.argmax()), len(present), present[-1] - present[0]]


def _hues(shares: np.ndarray) -> list[float]:
    """As `_levels`, on a circle: the range is the widest angle between two hues."""
    shares = shares[:_NO_HUE]
    present = shares.nonzero()[0]
    if not len(present):
        return _GREY
    # Of the widest pair, one is the last hue within half a turn of the other.
    twice = np.concatenate([present, present + 360])
    widest = (twice[twice.searchsorted(present + 180, "right") - 1] - present).max()
    return [round(float(np.angle(shares @ _CIRCLE, deg=True)), 3) % 360, float(shares.argmax()), len(present), widest]


def _difference(own: np.ndarray, other: np.ndarray) -> float:
    return np.abs(own - other).sum() / 2
