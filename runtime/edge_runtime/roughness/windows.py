"""A frame as square windows at the camera's own resolution, because roughness lives in the finest detail."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from edge_galleries.arrays import Arrays
from edge_galleries.manifest import Box, Shape
from edge_runtime.engines.contract import finite
from edge_runtime.engines.network import Network
from edge_runtime.roughness.texture import texture_features
from edge_runtime.view import cut

OUTPUTS = ("joined", "scores")
# A rim of up to this share of a window is left out on each side, where it would cost a whole row of windows more.
_RIM = 1 / 16


def window_boxes(size: Shape, side: int) -> list[Box]:
    """They cover the frame evenly and symmetrically, so a turned frame has the same windows."""
    return [(x, y, side, side) for y in _starts(size[0], side) for x in _starts(size[1], side)]


def _starts(length: int, side: int) -> list[int]:
    count = math.ceil(length / side - 2 * _RIM)
    step = min(side, (length - side) / max(count - 1, 1))
    half = [int((length - side - step * (count - 1)) / 2 + step * number) for number in range((count + 1) // 2)]
    return half + [length - side - start for start in reversed(half[: count // 2])]


def cut_windows(frame: np.ndarray, region: Box, side: int) -> tuple[list[Box], list[np.ndarray]]:
    """Each window's box in the frame, and its (side, side) uint8 pixels."""
    grey = grey_region(frame, region)
    boxes = window_boxes((region[3], region[2]), side)
    return [(x + region[0], y + region[1], side, side) for x, y, _, _ in boxes], [_upright(grey, box) for box in boxes]


def _upright(grey: np.ndarray, box: Box) -> np.ndarray:
    """In the one of its eight orientations that its own pixels choose, so quarter turns and mirrors change nothing."""
    x, y, side, _ = box
    window = grey[y : y + side, x : x + side]
    if cv2.norm(window[1:], window[:-1], cv2.NORM_L1) < cv2.norm(window[:, 1:], window[:, :-1], cv2.NORM_L1):
        window = cv2.transpose(window)  # The lay now runs across.
    half = side // 2
    if cv2.sumElems(window[:half])[0] < cv2.sumElems(window[-half:])[0]:
        window = cv2.flip(window, 0)
    if cv2.sumElems(window[:, :half])[0] < cv2.sumElems(window[:, -half:])[0]:
        window = cv2.flip(window, 1)
    return np.ascontiguousarray(window)


def network_inputs(window: np.ndarray) -> Arrays:
    """`image` is (1, side, side) uint8, and `texture` (1, 71) float32."""
    return {"image": window[None], "texture": texture_features(window)[None]}


def run_windows(network: Network, inputs: Iterable[Arrays]) -> Arrays:
    """`joined` is (windows, 384), and `scores` is as `edge_calibration.roughness.answers` describes it."""
    runs = [network.run(0, each) for each in inputs]
    return {name: finite(np.concatenate([each[name] for each in runs]), network) for name in OUTPUTS}


def grey_region(frame: np.ndarray, region: Box) -> np.ndarray:
    pixels = cut(frame, region, (frame.shape[0], frame.shape[1]))
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
