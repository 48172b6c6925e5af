"""Turning and spoiling grey windows at random, as a line would."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from edge_calibration.roughness.measures import measure_window
from edge_galleries.arrays import Arrays

Random = np.random.Generator
_COPIES = 4
# The range of each fault that the line must refuse, and of those so slight that it may let them through: a deviation in
# pixels, a length in pixels, and a loss of contrast.
_HARMFUL = {"defocus": (1.2, 4.0), "motion": (5.0, 25.0), "haze": (0.3, 0.6)}
_SLIGHT = {"defocus": (0.4, 1.8), "motion": (2.0, 9.0)}


def turned(grey: np.ndarray, side: int, random: Random) -> np.ndarray:
    """From anywhere, at any angle, mirrored or not. Half keep their own pixels, which interpolation would soften."""
    degrees = random.uniform(0, 90) * (random.random() < 0.5)
    reach = math.ceil(side * math.sqrt(2) * math.sin(math.radians(45 + degrees))) + 8 if degrees else side
    top, left = (random.integers(max(length - reach, 0) + 1) for length in grey.shape)
    window = grey[top : top + reach, left : left + reach]
    if degrees:
        centre = (np.array(window.shape[::-1]) - 1) / 2
        matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, 1)
        matrix[:, 2] += (side - 1) / 2 - centre
        how = int(random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4]))
        window = cv2.warpAffine(window, matrix, (side, side), flags=how, borderMode=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(np.rot90(window, int(random.integers(4)))[:: random.choice([1, -1])])


def softened(window: np.ndarray, random: Random) -> np.ndarray:
    kind = str(random.choice(list(_SLIGHT)))
    return _spoiled(window, kind, _SLIGHT[kind], 0, random)


def spoiled_measures(windows: list[np.ndarray], kinds: Iterable[str] = _HARMFUL) -> Arrays:
    """For each kind of fault, (windows, copies, 10).

    A lens blurs the surface and not the sensor's noise, so that is put back, more or less.
    """
    random, shares = np.random.default_rng(0), np.linspace(0, 1.5, _COPIES).clip(0, 1)
    # The kernel has length 6 and passes little but noise; 0.6745 turns a median size into a deviation.
    noise = np.quantile([np.median(np.abs(cv2.Sobel(each, cv2.CV_32F, 2, 2))) / 6 / 0.6745 for each in windows], 0.1)
    return {
        kind: np.array(
            [
                [measure_window(_spoiled(one, kind, _HARMFUL[kind], n, random)) for n in noise * shares]
                for one in windows
            ]
        )
        for kind in kinds
    }


def _spoiled(window: np.ndarray, kind: str, span: tuple[float, float], noise: float, random: Random) -> np.ndarray:
    amount, pixels = math.exp(random.uniform(*np.log(span))), window.astype(np.float32)
    if kind == "defocus":
        changed = cv2.GaussianBlur(pixels, (0, 0), amount)
    elif kind == "motion":
        changed = cv2.filter2D(pixels, -1, _streak(amount, random))
    else:
        changed = pixels + amount * (pixels.mean() - pixels)
    return (changed + noise * random.standard_normal(window.shape, np.float32)).round().clip(0, 255).astype(np.uint8)


def _streak(length: float, random: Random) -> np.ndarray:
    """A belt mostly runs along one of the frame's axes."""
    angle = random.choice([0, math.pi / 2, random.uniform(0, math.pi)])
    down, across = np.mgrid[(slice(-math.ceil(length / 2), math.ceil(length / 2) + 1),) * 2]
    along, beside = (np.abs(across * math.cos(turn) + down * math.sin(turn)) for turn in (angle, angle + math.pi / 2))
    kernel = (length / 2 + 0.5 - along).clip(0, 1) * (1 - beside).clip(0, 1)
    return kernel / kernel.sum()
