"""The nine shape features of a region, from the polygon round it."""

import cv2
import numpy as np

from edge_runtime.defects.region import Region

_TOLERANCE = 1.0  # In pixels. The steps of a slanting line are no corners.
_STRAIGHT = 170  # In degrees.


def polygon(region: Region) -> np.ndarray:
    """(corners, 2) x and y, round the outside of the largest piece. A dot has one corner, and a line two."""
    # Half the perimeter is the area between the centres of the outermost pixels and their outer edges.
    contour = max(region.contours, key=lambda each: cv2.contourArea(each) + cv2.arcLength(each, True) / 2)
    simple = cv2.approxPolyDP(contour, _TOLERANCE, True)
    return (contour if len(contour) <= 4 or len(simple) < 2 else simple)[:, 0]


def shape_features(region: Region) -> list[float]:
    """Five of shape information, and four of shape complexity."""
    height, width = region.mask.shape
    box = [region.area / region.mask.size, min(height, width) / max(height, width)]
    corners = polygon(region) @ np.array([1, 1j])
    corners = corners[_vertices(corners)[1] < _STRAIGHT] if len(corners) >= 3 else corners
    if len(corners) < 3:  # Too thin, or too round, for a polygon: its own rectangle stands in.
        sides = np.add(cv2.minAreaRect(np.concatenate(region.contours))[1], 1)
        return [4, *box, 90, 90, sides.min() / sides.max(), 1, 0, 0]
    ratios, angles, leftward = _vertices(corners)
    followed = np.count_nonzero(leftward == _next(leftward)) / len(corners)
    small, mode = np.count_nonzero(angles < 90) / len(corners), float(np.bincount(angles).argmax())
    return [len(corners), *box, angles.mean(), mode, ratios.mean(), followed, small, 1 - followed]


def _vertices(corners: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each corner, given as x + iy: its shorter edge over its longer, its angle in degrees, and its direction."""
    after = _next(corners) - corners
    before = np.concatenate([after[-1:], after[:-1]])
    turns = np.angle(after * before.conj(), deg=True)
    lengths = np.abs([before, after])
    ratios = lengths.min(axis=0) / lengths.max(axis=0).clip(1)
    # An outer contour runs anticlockwise on the screen, and the tip of a spike turns that way too.
    return ratios, (180.5 - np.abs(turns)).astype(int), (turns < 0) | (turns == 180)


def _next(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[1:], values[:1]])
