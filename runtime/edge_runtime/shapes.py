"""Engines take fixed shapes, and photos come in every size: which shapes a model gets, and which one a frame meets."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edge_galleries.manifest import Layout, Shape

MOST_SHAPES = 3
MOST_TILES = 64
MOST_STRETCH = 1.4  # Just over the step from a square to 4:3, or from 4:3 to 16:9.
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
    """The nearest shape. Where that would stretch the frame out of its look, it is repeated along the frame."""
    logs, whole = [math.log(width / height) for height, width in shapes], math.log(size[1] / size[0])
    fits = min(abs(each - whole) for each in logs) <= math.log(MOST_STRETCH)
    wanted = whole if fits else math.log(_tile_aspect(size))
    number = min(range(len(logs)), key=lambda row: abs(logs[row] - wanted))
    if fits:
        return Layout(number, shapes[number])
    # A little stretch is better than a tile that adds only a sliver.
    tiles = min(math.ceil(math.exp(abs(whole - logs[number])) - 0.25), MOST_TILES)
    return Layout(number, shapes[number], *((1, tiles) if whole > logs[number] else (tiles, 1)))


def canvas_shape(size: Shape, layout: Layout) -> Shape:
    """What a frame is resized to. Along a tiled side it keeps its proportions, and the tiles overlap."""
    height, width = layout.tile
    if layout.columns > 1:
        return height, min(round(height * size[1] / size[0]), width * layout.columns)
    if layout.rows > 1:
        return min(round(width * size[0] / size[1]), height * layout.rows), width
    return height, width


@lru_cache
def tile_corners(canvas: Shape, layout: Layout) -> tuple[tuple[int, int], ...]:
    """The top and left of each tile, spread evenly over the canvas."""
    tops = np.linspace(0, canvas[0] - layout.tile[0], layout.rows).round().astype(int).tolist()
    lefts = np.linspace(0, canvas[1] - layout.tile[1], layout.columns).round().astype(int).tolist()
    return tuple((top, left) for top in tops for left in lefts)


def _tile_aspect(size: Shape) -> float:
    height, width = size
    tiles = math.ceil(max(size) / min(size) / _LONGEST_ASPECT)
    return width / height / tiles if width > height else width / height * tiles


def _nearest(logs: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.abs(logs[:, None] - centres).argmin(axis=1)


def _stretch(logs: np.ndarray, centres: np.ndarray) -> float:
    return float(np.abs(logs - centres[_nearest(logs, centres)]).mean())
