"""Shapes to pixels, each within its own box. A pixel is inside when its centre is, and pixel 0 spans 0 to 1."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region, tight_box

Piece = Callable[[Shape], Region | None]  # From the frame's size. None where nothing of it lies in the frame.

STROKE = 10  # Lines and points have no width, so they get that of LabelMe's own masks.
MAX_POINTS = 1_000_000
_MAX_COORDINATE = 4_000_000
_MAX_CROSSINGS = 20_000_000


class ShapeError(ValueError):
    """What is wrong with a shape, worded to follow "it"."""


def points_of(numbers: Sequence[float] | Sequence[Sequence[float]] | np.ndarray, least: int = 1) -> np.ndarray:
    """(points, 2) x and y, from pairs or from a flat run."""
    flat = np.asarray(numbers, np.float64).ravel()
    if flat.size % 2:
        raise ShapeError("has an x without a y")
    if flat.size < 2 * least:
        raise ShapeError(f"has {flat.size // 2} point(s), and needs {least}")
    if flat.size > 2 * MAX_POINTS:
        raise ShapeError(f"has more than {MAX_POINTS:,} points, which is the limit")
    if not (np.abs(flat) <= _MAX_COORDINATE).all():
        raise ShapeError("has a coordinate that is no place in any image")
    return flat.reshape(-1, 2)


def polygon(points: np.ndarray, size: Shape) -> Region | None:
    """Even-odd filling. cv2.fillPoly would add half a pixel all round, which doubles a small defect."""
    left, top, right, bottom = _bounds(points, 0, size)
    if right <= left or bottom <= top:
        return None
    start, end = points, np.roll(points, -1, axis=0)
    rows = np.ceil(np.clip([start[:, 1], end[:, 1]], top, bottom) - 0.5).astype(np.int64)
    first, counts = rows.min(axis=0), np.ptp(rows, axis=0)
    if counts.sum() > _MAX_CROSSINGS:
        raise ShapeError(f"has an outline longer than {_MAX_CROSSINGS:,} pixels, which is the limit")
    edge = np.repeat(np.arange(len(points)), counts)
    row = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    step = (end - start)[edge]
    x = start[edge, 0] + (row + 0.5 - start[edge, 1]) * step[:, 0] / step[:, 1]
    flips = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.bitwise_xor.at(flips, (row - top, np.ceil(np.clip(x, left, right) - 0.5).astype(np.int64) - left), 1)
    filled = trimmed(np.bitwise_xor.accumulate(flips, axis=1)[:, :-1], left, top)
    if filled and filled.mask.sum() >= 0.75 * max(right - left - 2, bottom - top - 2):
        return filled
    return stroke(np.vstack([points, points[:1]]), size, 1)  # A hairline slips between the centres.


def rectangle(corners: np.ndarray, size: Shape) -> Region | None:
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    return polygon(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]), size)


def ellipse(centre: np.ndarray, radii: tuple[float, float], angle: float, size: Shape) -> Region | None:
    turn = np.linspace(0, 2 * math.pi, 256, endpoint=False)
    rim = (radii[0] * np.cos(turn) + 1j * radii[1] * np.sin(turn)) * np.exp(1j * angle)
    return polygon(points_of(centre + np.column_stack([rim.real, rim.imag])), size)


def dot(centre: np.ndarray, size: Shape) -> Region | None:
    return ellipse(centre, (STROKE / 2, STROKE / 2), 0, size)


def stroke(points: np.ndarray, size: Shape, width: int = STROKE) -> Region | None:
    left, top, right, bottom = _bounds(points, width, size)
    if right <= left or bottom <= top:
        return None
    mask = np.zeros((bottom - top, right - left), np.uint8)
    cv2.polylines(mask, [(np.floor(points) - (left, top)).astype(np.int32)], False, 1, width)
    return trimmed(mask, left, top)


def pasted(mask: np.ndarray, left: int, top: int, size: Shape) -> Region | None:
    inside = mask[max(-top, 0) : max(size[0] - top, 0), max(-left, 0) : max(size[1] - left, 0)]
    return trimmed(inside, max(left, 0), max(top, 0))


def trimmed(mask: np.ndarray, left: int, top: int) -> Region | None:
    """A copy of what is set in a patch of 0 and 1 that lies at `left` and `top`."""
    x, y, width, height = tight_box(mask)
    tight = np.array(mask[y : y + height, x : x + width], np.uint8, order="C")
    return Region((left + x, top + y, width, height), tight) if width else None


def joined(parts: Sequence[Region]) -> Region:
    if len(parts) == 1:
        return parts[0]
    boxes = np.array([part.box for part in parts])
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0).tolist(), (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist()
    mask = np.zeros((bottom - top, right - left), np.uint8)
    for part in parts:
        x, y, width, height = part.box
        mask[y - top : y - top + height, x - left : x - left + width] |= part.mask
    return Region((left, top, right - left, bottom - top), mask)


def without(region: Region, hole: Region) -> Region | None:
    left, top, width, height = region.box
    overlap = pasted(hole.mask, hole.box[0] - left, hole.box[1] - top, (height, width))
    if not overlap:
        return region
    (x, y, width, height), mask = overlap.box, region.mask.copy()
    mask[y : y + height, x : x + width] &= 1 - overlap.mask
    return trimmed(mask, left, top)


def _bounds(points: np.ndarray, margin: int, size: Shape) -> list[int]:
    """Left, top, right and bottom, within the frame."""
    corners = np.floor([points.min(axis=0) - margin, points.max(axis=0) + margin + 1])
    return np.clip(corners, 0, size[::-1]).astype(int).ravel().tolist()
