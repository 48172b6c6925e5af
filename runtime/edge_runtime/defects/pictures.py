"""A defect drawn beside the past ones that it resembles."""

import textwrap
from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.canvas import resize
from edge_runtime.defects.region import tight_box
from edge_runtime.picture import paste, write
from edge_runtime.results import Defect, SimilarDefect

MOST_MATCHES = 5
_SIDE, _GAP, _LINE, _LETTERS, _MOST_LINES = 224, 16, 18, 32, 16
_OUTLINE, _CLEARANCE, _LEAST_VIEW = (0, 200, 255), 7, 32


class Past(Protocol):
    def picture(self, id: str, /) -> tuple[np.ndarray, np.ndarray]:
        """A BGR crop, and its uint8 mask."""


def draw_defect(pixels: np.ndarray, defect: Defect, past: Past | None) -> np.ndarray:
    """BGR. `pixels` is the whole 8-bit frame, grey or BGR."""
    x, y, width, height = defect.box
    facts = [f"at {x}, {y}", f"{width} x {height}, {defect.area:,} pixels"]
    facts += [f"{defect.votes:.0%} of the vote"] if defect.votes is not None else []
    facts += [f"anomaly {defect.anomaly:.2f}"] if defect.anomaly is not None else []
    columns: list[tuple[str, np.ndarray | None, list[str]]] = [
        (f"This: {defect.label or 'defect'}", close_up(pixels, defect, _SIDE), facts)
    ]
    for number, match in enumerate(defect.similar[:MOST_MATCHES], 1):
        columns.append((f"{number}. {match.label}", past_close_up(past, match, _SIDE), _lines(match)))

    below = 2 * _GAP + _SIDE + 30
    size = below + _LINE * max(len(lines) for *_, lines in columns), _GAP + len(columns) * (_SIDE + _GAP), 3
    page = np.full(size, 255, np.uint8)
    for number, (heading, picture, lines) in enumerate(columns):
        left = _GAP + number * (_SIDE + _GAP)
        for row, line in reversed(list(enumerate(lines))):
            write(page, line, left, below + row * _LINE, _SIDE + _GAP // 2)
        write(page, heading, left, 28, _SIDE, 0.6)
        if picture is not None:
            paste(page, picture, left, 38)
    return page


def close_up(pixels: np.ndarray, defect: Defect, side: int, bits: int | None = None) -> np.ndarray:
    """(side, side, 3) uint8: the defect, outlined, with some surface round it. `bits` is a 16-bit frame's depth."""
    return _outlined(pixels, [np.array(defect.outline).reshape(-1, 2)], defect.box, side, bits or 8)


def past_close_up(past: Past | None, match: SimilarDefect, side: int) -> np.ndarray | None:
    """None where its files have gone with their version of the bundle. The match stands without them."""
    if past is None:
        return None
    try:
        crop, mask = past.picture(match.id)
    except (InputError, OSError):
        return None
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return _outlined(crop, [each.reshape(-1, 2) for each in contours], tight_box(mask), side, 8)


def _outlined(pixels: np.ndarray, outlines: list[np.ndarray], box: Sequence[int], side: int, bits: int) -> np.ndarray:
    x, y, width, height = box
    view = max(3 * max(width, height) // 2, _LEAST_VIEW)
    left = max(min(x + (width - view) // 2, pixels.shape[1] - view), 0)
    top = max(min(y + (height - view) // 2, pixels.shape[0] - view), 0)
    crop = pixels[top : top + view, left : left + view]
    zoom = side / max(crop.shape[:2])
    height, width = (max(1, round(each * zoom)) for each in crop.shape[:2])
    small = cv2.convertScaleAbs(resize(crop, (height, width)), alpha=255 / (2**bits - 1))
    square, corner = np.full((side, side, 3), 24, np.uint8), ((side - width) // 2, (side - height) // 2)
    paste(square, np.atleast_3d(small), *corner)
    inside = np.zeros((side, side), np.uint8)
    for outline in filter(len, outlines):
        cv2.fillPoly(inside, [((outline - (left, top) + 0.5) * zoom + corner).astype(np.int32)], 1)
    # The line stands clear of the defect, or it would cover a thin crack.
    reach = _CLEARANCE + 2 * int(zoom / 2)
    around = cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach)))
    contours = cv2.findContours(around, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(square, contours, -1, _OUTLINE, 1, cv2.LINE_AA)


def _lines(match: SimilarDefect) -> list[str]:
    told = [", ".join(match.alike)] if match.alike else []
    notes = sorted(match.notes.items(), key=lambda note: not note[0].lower().startswith(("cause", "action")))
    told += [f"{name}: {text}" for name, text in notes[:_MOST_LINES]]
    wrapped = [line for text in told for line in textwrap.wrap(text[:500], _LETTERS, max_lines=4, placeholder="...")]
    return [match.source.rsplit("/", 1)[-1][-_LETTERS:], f"distance {match.distance:.3g}", *wrapped][:_MOST_LINES]
