"""The 27 colour features of a region and its background. All are read from histograms."""

import cv2
import numpy as np

_NO_HUE = 360  # A grey pixel has none, and must not pass for red.
_BINS = (_NO_HUE + 1, 256, 256)
_STRIP_PIXELS = 2**16  # A large region's floats would fill hundreds of megabytes, and these stay in the cache.
_LEVELS = np.arange(256)
_CIRCLE = np.exp(1j * np.radians(np.arange(360)))
_GREY = [0.0, 0.0, 1.0, 0.0]


def colour_features(window: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> list[float]:
    """Twelve of the region, twelve of the rest of the window, and three differences between the two."""
    if window.ndim == 2:
        own, other = (_shares(_histogram(window, mask, 256)) for mask in (inside, outside))
        return [*_GREY, *_GREY, *_levels(own), *_GREY, *_GREY, *_levels(other), 0, 0, _difference(own, other)]
    counts = np.zeros((2, 3, _NO_HUE + 1))
    for rows in _strips(window):
        for channel, (plane, bins) in enumerate(zip(_hsv(window[rows]), _BINS, strict=True)):
            counts[:, channel, :bins] += [_histogram(plane, mask[rows], bins) for mask in (inside, outside)]
    owns, others = ([_shares(each[:bins]) for each, bins in zip(side, _BINS, strict=True)] for side in counts)
    values = [value for hue, *rest in (owns, others) for part in (_hues(hue), *map(_levels, rest)) for value in part]
    return values + list(map(_difference, owns, others))


def grey_if_colourless(window: np.ndarray) -> np.ndarray:
    """A grey camera's frames often come in three equal channels, and one is many times quicker to measure."""
    if window.ndim == 2:
        return window
    grey = np.empty(window.shape[:2], np.uint8)
    for rows in _strips(window):
        cv2.cvtColor(window[rows], cv2.COLOR_BGR2GRAY, grey[rows])
        if cv2.norm(cv2.cvtColor(grey[rows], cv2.COLOR_GRAY2BGR), window[rows], cv2.NORM_INF):
            return window
    return grey


def _strips(window: np.ndarray) -> list[slice]:
    rows = max(_STRIP_PIXELS // window.shape[1], 1)
    return [slice(top, top + rows) for top in range(0, len(window), rows)]


def _hsv(window: np.ndarray) -> tuple[np.ndarray, ...]:
    """Whole degrees of hue, which OpenCV gives only from floats, and 256 levels of the others."""
    _, saturation, brightness = cv2.split(cv2.cvtColor(window, cv2.COLOR_BGR2HSV))
    hue = (cv2.cvtColor(window.astype(np.float32), cv2.COLOR_BGR2HSV)[..., 0] + 0.5).astype(np.uint16)
    hue[hue == 360] = 0
    hue[saturation == 0] = _NO_HUE
    return hue, saturation, brightness


def _histogram(plane: np.ndarray, mask: np.ndarray, bins: int) -> np.ndarray:
    return cv2.calcHist([plane], [0], mask, [bins], [0, bins]).ravel().astype(np.float64)


def _shares(counts: np.ndarray) -> np.ndarray:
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
