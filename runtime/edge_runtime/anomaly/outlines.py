"""From the coarse cells that are over the threshold to outlines in the frame's own pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge_galleries.manifest import Shape
from edge_runtime.anomaly.heat import Heat
from edge_runtime.canvas import resize
from edge_runtime.defects.region import Region, tight_box

_STEPS = 4  # Points of the smoothed heat map to a cell, and of the surroundings that a zone is compared with.
_REACH = 0.75  # A zone reaches as far as the heat stays above this,
_ABOVE_USUAL = 1.5  # and above this many times the frame's median, since a plain defect warms every cell.
_NECK = 0.5  # Where the heat falls below this share of its peak, one defect ends and another begins.
_MOST_SIDE = 384  # A larger zone is outlined in a shrunken copy.
_CLEAR = 4.5  # Pixels mark an outline if they differ from the surroundings by this many times their usual change.
_CORE = 0.5  # Pixels with this share of the strongest change give the defect's depth,
_EDGE = 0.4  # and its edge lies at this share of that.
_SPECK = 0.3  # Of the strongest piece.


def find_regions(heats: Sequence[Heat], pixels: np.ndarray) -> list[Region]:
    """The oddest first. `pixels` is the whole 8-bit frame at its own size, grey or BGR."""
    heat, corner, step = _joined(heats)
    zones, regions = _zones(heat), []
    for number, peak in enumerate(_peaks(heat, zones).tolist()):
        if peak <= 1:
            continue
        x, y, width, height = tight_box(zones == number)
        start = np.maximum((x - _STEPS, y - _STEPS), 0)
        end = np.minimum((x + width + _STEPS, y + height + _STEPS), heat.shape[::-1])
        window = slice(start[1], end[1]), slice(start[0], end[0])
        left, top = np.floor(corner + start * step).astype(int).tolist()
        right, bottom = np.ceil(corner + end * step - 1e-6).astype(int).tolist()
        crop = pixels[top:bottom, left:right]
        x, y, mask = _enlarged(_outline(crop, heat[window] * (zones[window] == number)), crop.shape[:2])
        regions.append(Region((left + x, top + y, mask.shape[1], mask.shape[0]), mask, anomaly=round(peak, 4)))
    return sorted(regions, key=lambda region: -(region.anomaly or 0))


def _zones(heat: np.ndarray) -> np.ndarray:
    """Numbers each hot core and the warm points nearest to it, from 1. Two defects that run together stay two."""
    usual = _ABOVE_USUAL * float(np.median(heat))
    warm = _pieces(heat > (usual if _REACH < usual < heat.max() else _REACH))
    hot = _pieces((warm > 0) & (heat > 1))
    cores = (warm > 0) & (heat >= _NECK * np.where(hot, _peaks(heat, hot)[hot], _peaks(heat, warm)[warm]))
    nearest = cv2.distanceTransformWithLabels((~cores).view(np.uint8), cv2.DIST_L2, 3)[1]
    homes = np.full(nearest.max() + 1, -1)
    homes[nearest[cores]] = warm[cores]
    return nearest * (homes[nearest] == warm)


def _pieces(mask: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(mask.astype(np.uint8))[1]


def _peaks(heat: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    peaks = np.zeros(pieces.max() + 1, np.float32)
    np.maximum.at(peaks, pieces[pieces > 0], heat[pieces > 0])
    return peaks


def _joined(heats: Sequence[Heat]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One smooth map of all the tiles, so that a defect on a seam is one region; its corner, and a point's size."""
    boxes = np.array([heat.box for heat in heats])
    corner, end = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    points = np.rint((end - corner) / boxes[0, 2:] * heats[0].cells.shape[::-1] * _STEPS).astype(int)
    joined, step = np.zeros(points[::-1], np.float32), (end - corner) / points
    for heat, box in zip(heats, boxes, strict=True):
        (left, top), (right, bottom) = np.rint((np.array([box[:2], box[:2] + box[2:]]) - corner) / step).astype(int)
        part = joined[top:bottom, left:right]
        smooth = cv2.resize(heat.cells, part.shape[::-1], interpolation=cv2.INTER_LINEAR)
        # Smoothing lowers a peak, and each must keep its score.
        rows, columns = np.nonzero(heat.cells > 1)
        down, across = np.divide(part.shape, heat.cells.shape)
        smooth[((rows + 0.5) * down).astype(int), ((columns + 0.5) * across).astype(int)] = heat.cells[rows, columns]
        np.maximum(part, smooth, out=part)
    return joined, corner, step


def _outline(crop: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The pixels of a zone that stand out from its surroundings, or else the zone itself. `heat` is 0 outside it."""
    shrink = min(1.0, _MOST_SIDE / max(crop.shape[:2]))
    shape = max(round(crop.shape[0] * shrink), 1), max(round(crop.shape[1] * shrink), 1)
    small = cv2.GaussianBlur(resize(crop, shape).astype(np.float32), (0, 0), 1).reshape(*shape, -1)
    heat = cv2.resize(heat, shape[::-1], interpolation=cv2.INTER_LINEAR)
    zone = heat >= min(_REACH / 2, heat.max())
    return zone if zone.all() else _standing_out(small - _surroundings(small, zone), zone, heat)


def _enlarged(mask: np.ndarray, shape: Shape) -> tuple[int, int, np.ndarray]:
    """The x, y and pixels of what a shrunken mask marks at full size. Copying its rows is quicker than resizing it."""
    numbers = np.arange(len(mask), dtype=np.float32)[:, None]
    rows = cv2.resize(numbers, (1, shape[0]), interpolation=cv2.INTER_NEAREST)[:, 0].astype(int)
    wide = cv2.resize(mask.astype(np.uint8), (shape[1], len(mask)), interpolation=cv2.INTER_NEAREST)
    x, first, width, count = tight_box(wide)
    y, end = rows.searchsorted([first, first + count]).tolist()
    return x, y, wide[:, x : x + width][rows[y:end]]


def _surroundings(pixels: np.ndarray, zone: np.ndarray) -> np.ndarray:
    """What the (height, width, channels) pixels would be without the defect: a blur of those outside the zone."""
    depth = cv2.distanceTransform(zone.astype(np.uint8), cv2.DIST_L2, 3).max()
    size, outside = (2 * max(int(depth), 2) + 1,) * 2, (~zone).astype(np.float32)[..., None]
    total, count = (cv2.blur(cv2.blur(each, size), size).reshape(each.shape) for each in (pixels * outside, outside))
    return total / np.maximum(count, 1e-6)


def _standing_out(change: np.ndarray, zone: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The pixels that differ in the same way as the zone's strongest, without the specks among them."""
    size = np.linalg.norm(change, axis=-1)
    strength = size * heat
    core = change[zone & (strength >= _CORE * strength[zone].max())].mean(axis=0)
    if np.linalg.norm(core) <= _CLEAR * (np.median(size[~zone]) + 0.3):
        return zone
    marked = zone & (change @ core > _EDGE * (core @ core))
    pieces = _pieces(marked)
    sums = np.bincount(pieces[marked], strength[marked])
    return (sums >= _SPECK * sums.max())[pieces]
