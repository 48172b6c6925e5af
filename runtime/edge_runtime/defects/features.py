"""The 38 features of a region (DefChars, Table 2), in the order of `edge_calibration.defects.characteristics`."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge_calibration.defects.characteristics import FURTHER, NAMES
from edge_runtime.defects.features_colour import colour_features, grey_if_colourless
from edge_runtime.defects.features_further import further_features
from edge_runtime.defects.features_shape import polygon, shape_features
from edge_runtime.defects.region import Region, tight_box

NEAR, FAR, ALONE = 0, 1, 2
_NEAR_PIXELS = 100
_LEAST_MARGIN = 5


def describe(pixels: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """(regions, 38) float32, raw. `pixels` is the 8-bit grey or BGR frame, and `regions` are all that it has."""
    return _features(pixels, regions, further=False)


def measure(pixels: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """(regions, 53) float32: the 38 features, and then the further ones. A store keeps them all."""
    return _features(pixels, regions, further=True)


def outline(region: Region) -> list[tuple[int, int]]:
    """The corners of the region's largest piece, as x and y in the frame."""
    return [(x, y) for x, y in (polygon(region) + region.box[:2]).tolist()]


def surroundings(image: np.ndarray, region: Region, across: int, down: int) -> tuple[np.ndarray, np.ndarray]:
    """The image in the region's box with these margins, as far as it reaches, and a mask of the same size."""
    x, y, width, height = region.box
    left, top = max(x - across, 0), max(y - down, 0)
    window = image[top : y + height + down, left : x + width + across]
    inside = np.zeros(window.shape[:2], np.uint8)
    inside[y - top : y - top + height, x - left : x - left + width] = region.mask
    return window, inside


def _features(pixels: np.ndarray, regions: Sequence[Region], further: bool) -> np.ndarray:
    rows = []
    for region, neighbour in zip(regions, _neighbour_distances(pixels, regions), strict=True):
        window, inside = surroundings(pixels, region, *(max(side // 4, _LEAST_MARGIN) for side in region.box[2:]))
        # A region that fills the frame is its own background.
        window, outside = grey_if_colourless(window), 1 - inside if region.area < inside.size else inside
        rows.append([*colour_features(window, inside, outside), *shape_features(region), region.area, neighbour])
        if further:
            rows[-1] += further_features(window, inside, outside, region, pixels.shape[:2])
    return np.array(rows, np.float32).reshape(len(regions), len(NAMES) + further * len(FURTHER))


def _neighbour_distances(pixels: np.ndarray, regions: Sequence[Region]) -> list[int]:
    """By the gap between the nearest pixels. Each region looks only at its own part of one map of them all."""
    if len(regions) < 2:
        return [ALONE] * len(regions)
    layers = np.zeros(pixels.shape[:2], np.uint16)
    for region in regions:
        x, y, width, height = region.box
        layers[y : y + height, x : x + width] += region.mask
    return [NEAR if _has_near(layers, region) else FAR for region in regions]


def _has_near(layers: np.ndarray, region: Region) -> bool:
    window, inside = surroundings(layers, region, _NEAR_PIXELS, _NEAR_PIXELS)
    others = window > inside
    if not others.any():
        return False
    # Most crowded regions are settled by a square that fits in the circle round one of their pixels.
    (row, column), reach = divmod(int(inside.argmax()), inside.shape[1]), int(_NEAR_PIXELS / 2**0.5)
    if others[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1].any():
        return True
    # Distances are dear, and a large region needs them only round its neighbours.
    x, y, width, height = box = tight_box(others)
    own, others = surroundings(inside, Region(box, others[y : y + height, x : x + width]), _NEAR_PIXELS, _NEAR_PIXELS)
    distances = cv2.distanceTransform(1 - own, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return bool(own.any() and distances[others > 0].min() <= _NEAR_PIXELS)
