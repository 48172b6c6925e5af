"""MTFE-Net's 71 texture features. Training and the line both use this one function."""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

# Each family's length, in the order of equation 13.
FAMILIES = {"co_occurrence": 16, "grey_difference": 6, "first_order": 3, "tamura": 32, "wavelet": 4, "lbp": 10}
CORRELATIONS = slice(12, 16)
_STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))  # Down and right, for 0°, 45°, 90° and 135°.
_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_DIRECTIONS = 30
# Whole-number gradients pile up at multiples of 45°. No bin may end there, or rounding would decide where they go.
_FIRST_DIRECTION = -1.5
_STRIP_PIXELS = 2**16  # Larger arrays of floats come fresh from the system each time, which triples the cost.


def texture_features(grey: np.ndarray) -> np.ndarray:
    """(71,) float32, from a (height, width) uint8 image of at least 8 pixels a side."""
    counts = _histogram(grey).astype(np.float64)
    mean, variance = _moments(counts)
    darkest, brightest = np.flatnonzero(counts)[[0, -1]].tolist()
    pairs = np.array([_pair_statistics(grey, step, darkest, brightest + 1) for step in _STEPS])
    return np.concatenate(
        [
            pairs[:, :4].T.ravel(),
            pairs[[0, 2, 1], 4:].T.ravel(),  # Horizontal, vertical and diagonal.
            (mean, variance, variance**0.5),
            (mean, variance**0.5),  # The paper's stand-ins for Tamura's coarseness and contrast.
            _directions(grey),
            _wavelet(grey),
            _binary_patterns(grey),
        ]
    ).astype(np.float32)


def _histogram(image: np.ndarray) -> np.ndarray:
    return cv2.calcHist([image], [0], None, [256], [0, 256]).ravel()


def _moments(counts: np.ndarray) -> tuple[float, float]:
    shares, levels = counts / counts.sum(dtype=np.float64), np.arange(len(counts))
    mean = float(shares @ levels)
    return mean, float(shares @ (levels - mean) ** 2)


def _pair_statistics(grey: np.ndarray, step: tuple[int, int], low: int, high: int) -> tuple[float, ...]:
    """Equations 2 to 5, 7 and 8, for grey levels from `low` to below `high`. One count of pairs gives them all."""
    (down, right), (height, width), levels = step, grey.shape, high - low
    first = grey[: height - down, max(-right, 0) : width - max(right, 0)]
    second = grey[down:, max(right, 0) : width - max(-right, 0)]
    pairs = cv2.calcHist([first, second], [0, 1], None, [levels, levels], [low, high, low, high]).reshape(levels, -1)
    # Each row is moved one place further than the next, so that a column holds the pairs of one difference.
    skewed = np.zeros((levels, 2 * levels), np.float32)
    as_strided(skewed[0, levels - 1 :], pairs.shape, (skewed.strides[0] - 4, 4))[:] = pairs
    differences = cv2.reduce(skewed, 0, cv2.REDUCE_SUM)[0].astype(np.float64) / first.size
    gaps = np.abs(np.arange(1 - levels, levels + 1))
    contrast = differences @ gaps**2
    (mean, variance), (other_mean, other_variance) = (_moments(cv2.reduce(pairs, axis, 0).ravel()) for axis in (1, 0))
    covariance = (variance + other_variance + (mean - other_mean) ** 2 - contrast) / 2
    spread = (variance * other_variance) ** 0.5
    return (
        contrast,
        differences @ (1 / (1 + gaps)),
        cv2.norm(pairs, cv2.NORM_L2SQR) / first.size**2,
        covariance / spread if spread > 1e-12 else 1.0,
        differences @ gaps / 255,
        differences @ differences,
    )


def _directions(grey: np.ndarray) -> np.ndarray:
    """The share of inner pixels whose Sobel gradient lies in each 6° of a half turn. A level pixel is in none."""
    (height, width), counts = grey.shape, np.zeros(3 * _DIRECTIONS)
    ends, rows = [_FIRST_DIRECTION, _FIRST_DIRECTION + 540], max(_STRIP_PIXELS // width, 8)
    for top in range(0, height - 2, rows):
        across, down = (each[1:-1, 1:-1] for each in cv2.spatialGradient(grey[top : top + rows + 2]))
        angles = cv2.phase(across.astype(np.float32), down.astype(np.float32), angleInDegrees=True)
        sloped = (cv2.bitwise_or(across, down) != 0).view(np.uint8)
        counts += cv2.calcHist([angles], [0], sloped, [len(counts)], ends).ravel()
    return counts.reshape(3, -1).sum(axis=0) / ((height - 2) * (width - 2))


def _wavelet(grey: np.ndarray) -> tuple[float, float, float, float]:
    """The mean and deviation of the low band, and of the three detail bands' magnitudes, in one level of bior2.2.

    Coefficients that would reach past the border are left out.
    """
    # Twice lifted, the values stay within ±26,520, so 16 bits are exact.
    low, high = (_lift(cv2.transpose(band)) for band in _lift(grey.astype(np.int16)))
    details = ((low[1], 16), (high[0], 16), (high[1], 8))  # With the divisors that give each its usual scale.
    count = sum(band.size for band, _ in details)
    size = sum(cv2.norm(band, cv2.NORM_L1) / divisor for band, divisor in details) / count
    energy = sum(cv2.norm(band, cv2.NORM_L2SQR) / divisor**2 for band, divisor in details) / count
    mean, deviation = (each.item() / 32 for each in cv2.meanStdDev(low[0]))
    return mean, deviation, size, max(energy - size**2, 0) ** 0.5


def _lift(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every second row, filtered down the columns by (-1, 2, 6, 2, -1) and by (-1, 2, -1)."""
    even = image[::2]
    high = 2 * image[1:-1:2] - even[:-1] - even[1:]
    return 8 * even[1:-1] + high[:-1] + high[1:], high


def _binary_patterns(grey: np.ndarray) -> np.ndarray:
    """Equations 11 and 12: the share of inner pixels with each of the nine uniform 3×3 patterns, and with any other."""
    centre = grey[1:-1, 1:-1]
    height, width = centre.shape
    codes = np.zeros_like(centre)
    for row, column in _RING:
        codes += codes
        codes -= cv2.compare(grey[row : row + height, column : column + width], centre, cv2.CMP_GE)  # 255 is -1.
    return np.bincount(_pattern_bins(), _histogram(codes)) / codes.size


@cache
def _pattern_bins() -> np.ndarray:
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(int)
    return np.where((bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2, bits.sum(axis=1), 9)
