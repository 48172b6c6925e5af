"""Engines take fixed shapes, and photos come in every size: which shapes a model gets, and which one a frame meets."""

import math
from collections.abc import Sequence

import numpy as np

from edge_galleries.manifest import Layout, Shape

MOST_SHAPES = 3
MOST_TILES = 64
_LONGEST_ASPECT = 3.0
# Each shape costs export time and memory, so a further one must cut the mean stretch by this much, in log units.
_WORTH_A_SHAPE = 0.04


def choose_aspects(sizes: Sequence[Shape]) -> list[float]:
    """Up to three ratios of width to height that stretch these photos least, the most used first."""
    logs = np.log([_tile_aspect(size) for size in sizes])
    chosen = np.median(logs, keepdims=True)
    for count in range(2, MOST_SHAPES + 1):
        centres = np.linspace(logs.min(), logs.max(), count)
        for _ in range(10):
            nearest = _nearest(logs, centres)
            centres = np.array([np.median(logs[nearest == number]) for number in np.unique(nearest)])
        if _stretch(logs, centres) < _stretch(logs, chosen) - _WORTH_A_SHAPE:
            chosen = centres
    uses = np.bincount(_nearest(logs, chosen), minlength=len(chosen))
    return [math.exp(chosen[number]) for number in np.argsort(-uses, kind="stable")]


def shape_with_area(aspect: float, side: float, stride: int) -> Shape:
    """About `side` squared pixels, in whole cells of the network's feature map."""
    height, width = (max(1, round(side * aspect**power / stride)) * stride for power in (-0.5, 0.5))
    return height, width


def layout_for(size: Shape, shapes: Sequence[Shape]) -> Layout:
    """The nearest shape. It is repeated along a frame that it would stretch twofold, or by half if beyond 3:1."""
    logs = np.log([width / height for height, width in shapes])
    whole, tile = math.log(size[1] / size[0]), math.log(_tile_aspect(size))
    if np.abs(logs - whole).min() < math.log(2 if whole == tile else 1.5):
        return Layout(int(np.abs(logs - whole).argmin()))
    number = int(np.abs(logs - tile).argmin())
    tiles = min(max(2, round(math.exp(abs(whole - logs[number])))), MOST_TILES)
    return Layout(number, columns=tiles) if whole > logs[number] else Layout(number, rows=tiles)


def _tile_aspect(size: Shape) -> float:
    height, width = size
    tiles = math.ceil(max(size) / min(size) / _LONGEST_ASPECT)
    return width / height / tiles if width > height else width / height * tiles


def _nearest(logs: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.abs(logs[:, None] - centres).argmin(axis=1)


def _stretch(logs: np.ndarray, centres: np.ndarray) -> float:
    return float(np.abs(logs - centres[_nearest(logs, centres)]).mean())
