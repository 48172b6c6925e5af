"""Which pixels of a frame are inspected: the line's region of interest, and its grid of tiles."""

from itertools import pairwise

import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Box, Shape, View
from edge_runtime.inputs.images import MIN_SIDE


def region_box(view: View, size: Shape, name: str = "The frame") -> Box:
    """An image of the region's own size is taken as already cut. InputError where the region has no meaning."""
    height, width = size
    if view.region is None or view.region[2:] == (width, height):
        return 0, 0, width, height
    x, y, across, down = view.region
    if x + across > width or y + down > height:
        raise InputError(f"{name} is {width}×{height} pixels, so the region {list(view.region)} does not fit in it.")
    if view.frame not in (None, size):
        expected = "×".join(map(str, reversed(view.frame or ())))
        raise InputError(f"{name} is {width}×{height} pixels, and the region was set for frames of {expected}.")
    return view.region


def tile_boxes(view: View, size: Shape, name: str = "The frame") -> list[Box]:
    """Row by row, covering the region."""
    (x, y, width, height), (rows, columns) = region_box(view, size, name), view.tiles
    if min(height // rows, width // columns) < MIN_SIDE:
        raise InputError(f"{name} is too small for {rows} by {columns} tiles of at least {MIN_SIDE} pixels.")
    tops = [y + height * row // rows for row in range(rows + 1)]
    lefts = [x + width * column // columns for column in range(columns + 1)]
    return [
        (left, top, right - left, bottom - top) for top, bottom in pairwise(tops) for left, right in pairwise(lefts)
    ]


def cut(frame: np.ndarray, box: Box, size: Shape) -> np.ndarray:
    """`box` is in the pixels of the frame at `size`, from which its decoder may have shrunk it."""
    down, across = frame.shape[0] / size[0], frame.shape[1] / size[1]
    x, y, width, height = box
    return frame[round(y * down) : round((y + height) * down), round(x * across) : round((x + width) * across)]


def describe(view: View) -> str:
    region = f"the region {list(view.region)}" if view.region else "no region"
    return f"{region} and " + ("no tiles" if view.tiles == (1, 1) else "{} by {} tiles".format(*view.tiles))
