"""A few measures of how a window was photographed: its exposure, and its contrast by scale and by direction."""

import math

import cv2
import numpy as np

# The columns of a window's measures. The detail is the log of the finest contrast, its slopes from each octave to the
# next, and how much the finer octaves run one way.
EXPOSURE, WHITE, BLACK, DETAIL = 0, 1, 2, slice(3, 10)
CONTRASTS, GRAINS = slice(3, 7), slice(7, 10)
_WHITE, _BLACK, _OCTAVES = 250, 5, 4


def measure_window(window: np.ndarray) -> np.ndarray:
    """(10,) from (side, side) uint8."""
    counts = cv2.calcHist([window], [0], None, [256], [0, 256]).ravel() / window.size
    exposure = float(counts @ np.arange(256))
    levels: list[np.ndarray] = [window]
    for _ in range(_OCTAVES - 1):
        levels.append(cv2.pyrDown(levels[-1].astype(np.float32, copy=False)))
    curvatures = [cv2.Laplacian(window, cv2.CV_16S), *(cv2.Laplacian(level, -1) for level in levels[1:])]
    logs = np.log([(cv2.norm(each, cv2.NORM_L1) / each.size + 0.05) / (exposure + 1) for each in curvatures])
    grains = [-math.log(1.02 - min(abs(lay(level)), 1)) / 2 for level in levels[:-1]]
    return np.array([exposure, counts[_WHITE:].sum(), counts[: _BLACK + 1].sum(), logs[0], *-np.diff(logs), *grains])


def lay(image: np.ndarray) -> complex:
    """Of size 0 where the image has no direction and 1 for pure stripes. Its angle is twice theirs."""
    corner, right, below, opposite = image[:-1, :-1], image[:-1, 1:], image[1:, :-1], image[1:, 1:]
    across, down, falling, rising = (
        cv2.norm(*pair, cv2.NORM_L2SQR)
        for pair in ((corner, right), (corner, below), (corner, opposite), (right, below))
    )
    return complex((across - down) / (across + down + 1e-6), (falling - rising) / (falling + rising + 1e-6))


def mean_contrast(measures: np.ndarray) -> float:
    """The mean of its log over the octaves and (windows, 10)."""
    return float(np.cumsum(measures[:, CONTRASTS] * (1, -1, -1, -1), axis=1).mean())
