"""What the paper's features leave out: where a region lies, which way it runs, and how it stands out."""

import math

import cv2
import numpy as np

from edge_galleries.manifest import Box, Shape
from edge_runtime.defects.region import Region


def further_features(
    window: np.ndarray, inside: np.ndarray, outside: np.ndarray, region: Region, frame: Shape
) -> list[float]:
    """In the order of `FURTHER`. `window` is the region with its background, and the masks mark each."""
    grey = cv2.cvtColor(window, cv2.COLOR_BGR2GRAY) if window.ndim == 3 else window
    return [*_place(region.box, frame), *_form(region), *_contrast(grey, inside, outside)]


def _place(box: Box, frame: Shape) -> list[float]:
    x, y, width, height = box
    sideways, upright = min(x, frame[1] - x - width), min(y, frame[0] - y - height)
    return [sideways, upright, min(sideways, upright), width / frame[1], height / frame[0]]


def _form(region: Region) -> list[float]:
    moments, area, contours = cv2.moments(region.mask), region.area, region.contours
    # A pixel is a square, whose own variance is a twelfth.
    across, down, slant = moments["mu20"] / area + 1 / 12, moments["mu02"] / area + 1 / 12, moments["mu11"] / area
    spread = math.hypot(across - down, 2 * slant)
    length, breadth = (math.sqrt(6 * (across + down + sign * spread)) for sign in (1, -1))
    hull = cv2.convexHull(np.concatenate(contours))
    perimeter = sum(cv2.arcLength(contour, True) + 4 for contour in contours)
    solidity = min(area / (cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2 + 1), 1)
    return [length, 2 * area / perimeter, length / breadth, (across - down) / (across + down), solidity]


def _contrast(grey: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> list[float]:
    rim = cv2.dilate(inside, np.ones((5, 5), np.uint8)) - cv2.erode(inside, np.ones((3, 3), np.uint8))
    fine = cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S))
    (own, own_spread), (other, other_spread) = (
        np.ravel(cv2.meanStdDev(grey, mask=mask)).tolist() for mask in (inside, outside)
    )
    own_grain, other_grain, rim_grain = (cv2.mean(fine, mask)[0] for mask in (inside, outside, rim))
    # As ratios, which a change of exposure leaves alone.
    return [
        (own - other) / (own + other + 1),
        (own_spread + 1) / (own + 1),
        (other_spread + 1) / (other + 1),
        (own_grain + 1) / (other_grain + 1),
        (rim_grain + 1) / (other_grain + 1),
    ]
