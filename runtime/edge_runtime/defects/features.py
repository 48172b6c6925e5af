"""The 38 features of a region (DefChars, Table 2), in the order of `edge_calibration.defects.characteristics`."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge_calibration.defects.characteristics import FURTHER, NAMES
from edge_runtime.defects.features_colour import colour_features
from edge_runtime.defects.features_further import further_features
from edge_runtime.defects.features_shape import polygon, shape_features
from edge_runtime.defects.region import Region

NEAR, FAR, ALONE = 0, 1, 2
_NEAR_PIXELS = 100
_LEAST_MARGIN = 5


def describe(pixels: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """(regions, 38) float32, raw. `pixels` is the 8-bit grey or BGR frame, and `regions` are all that it has."""
    rows = []
    for region, neighbour in zip(regions, _neighbour_distances(pixels, regions), strict=True):
        window, inside = _with_background(pixels, region)
        size = cv2.countNonZero(region.mask)
        rows.append([*colour_features(window, inside), *shape_features(region.mask), size, neighbour])
    return np.array(rows, np.float32).reshape(len(regions), len(NAMES))


def measure(pixels: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """(regions, 53) float32: the 38 features, and then the further ones. A store keeps them all."""
    rows = [further_features(*_with_background(pixels, each), each.box, pixels.shape[:2]) for each in regions]
    return np.hstack([describe(pixels, regions), np.array(rows, np.float32).reshape(len(regions), len(FURTHER))])


def outline(region: Region) -> list[tuple[int, int]]:
    """The corners of the region's largest piece, as x and y in the frame."""
    return [(x, y) for x, y in (polygon(region.mask) + region.box[:2]).tolist()]


def surroundings(image: np.ndarray, region: Region, across: int, down: int) -> tuple[np.ndarray, np.ndarray]:
    """The image in the region's box with these margins, as far as it reaches, and a mask of the same size."""
    x, y, width, height = region.box
    left, top = max(x - across, 0), max(y - down, 0)
    window = image[top : y + height + down, left : x + width + across]
    inside = np.zeros(window.shape[:2], np.uint8)
    inside[y - top : y - top + height, x - left : x - left + width] = region.mask
    return window, inside


def _with_background(pixels: np.ndarray, region: Region) -> tuple[np.ndarray, np.ndarray]:
    return surroundings(pixels, region, *(max(side // 4, _LEAST_MARGIN) for side in region.box[2:]))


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
    return bool(cv2.distanceTransform(1 - inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[others].min() <= _NEAR_PIXELS)
