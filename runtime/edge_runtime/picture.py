"""An explanation drawn as one picture: the frame, each branch's scores, and its patches above the gallery's."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.atomic import write_whole
from edge_galleries.errors import InputError
from edge_runtime.canvas import Canvas, resize
from edge_runtime.escaping import file_name
from edge_runtime.inputs.folders import NOT_PHOTOS
from edge_runtime.inputs.names import as_text
from edge_runtime.results import Candidate, Explanation, Result

_WIDTH, _HEIGHT, _GAP, _FRAME, _PATCH, _COLUMN = 1000, 800, 16, 360, 148, 288
_INK, _BAR = (40, 40, 40), (240, 205, 160)
_MARKS = ((0, 114, 230), (178, 114, 0), (115, 158, 0), (167, 121, 204), (0, 200, 240), (233, 180, 86))


class PictureFolder:
    """Where --explain draws. A folder that it makes is marked, so that its pictures are never taken for photos."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        if not self._path.is_dir():
            if self._path.exists():
                raise InputError(f"{self._path} is a file, and the pictures need a folder.")
            self._path.mkdir(parents=True, exist_ok=True)
            (self._path / NOT_PHOTOS).touch()

    def save(self, result: Result, page: np.ndarray, ending: str = "") -> str:
        """Its path. Files of one name in several folders, and the frames of a camera, each get their own."""
        data, frame = cv2.imencode(".png", page)[1].tobytes(), "" if result.frame is None else f"-{result.frame:06}"
        stem, digest = file_name(Path(result.source).stem)[:40], hashlib.sha256(result.source.encode() + data)
        path = self._path / f"{stem}{frame}{ending}-{digest.hexdigest()[:8]}.png"
        write_whole(path, data)
        return as_text(path)


def draw_explanation(
    result: Result, explanation: Explanation, canvas: Canvas, pairs: Sequence[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """`pairs` has the frame's pixels and the gallery's for each of the explanation's patches."""
    page = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    title = f"{result.status}: {result.top_k[0].label}, confidence {result.confidence:.2f}"
    write(page, title, _GAP, 28, _WIDTH - 2 * _GAP, 0.7)

    zoom = _FRAME / max(canvas.size)
    frame = resize(canvas.pixels, (max(1, round(canvas.size[0] * zoom)), max(1, round(canvas.size[1] * zoom))))
    for patch, mark in zip(explanation.patches, _MARKS, strict=False):
        cv2.rectangle(frame, [round(value * zoom) for value in patch.box], mark, 2)
    paste(page, frame, _GAP, 44)

    panels = [("fused", result.top_k)]
    for name, branch in (*explanation.branches.items(), ("colour", explanation.colour)):
        panels.append((f"{name.replace('_', ' ')}, weight {branch.weight:.2f}", branch.top_k))
    for number, (heading, top_k) in enumerate(panels):
        _bars(page, heading, top_k[:4], _FRAME + 2 * _GAP + number % 2 * (_COLUMN + _GAP), 58 + number // 2 * 120)

    write(page, "Patches of the frame, above the nearest in the gallery", _GAP, 430, _WIDTH - 2 * _GAP)
    for number, (patch, pair, mark) in enumerate(zip(explanation.patches, pairs, _MARKS, strict=False)):
        x = _GAP + number * (_PATCH + _GAP)
        for row, pixels in enumerate(pair):
            paste(page, resize(pixels, (_PATCH, _PATCH)), x, 440 + row * (_PATCH + 6))
        cv2.rectangle(page, (x, 440, _PATCH, _PATCH), mark, 3)
        write(page, f"{patch.similarity:.2f} {patch.label}", x, 762, _PATCH)
        write(page, patch.source.rsplit("/", 1)[-1], x, 782, _PATCH, 0.38)
    return page


def _bars(page: np.ndarray, heading: str, top_k: Sequence[Candidate], x: int, y: int) -> None:
    write(page, heading, x, y, _COLUMN, 0.55)
    for row, candidate in enumerate(top_k, 1):
        page[y + 22 * row - 14 : y + 22 * row + 5, x : x + round(candidate.score * _COLUMN)] = _BAR
        write(page, f"{candidate.score:.2f}  {candidate.label}", x + 4, y + 22 * row, _COLUMN - 4)


def paste(page: np.ndarray, pixels: np.ndarray, x: int, y: int) -> None:
    page[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels


def write(page: np.ndarray, text: str, x: int, y: int, width: int, size: float = 0.45) -> None:
    """Text that is wider than `width` is cut off."""
    text = re.sub("[\u0530-\U0010ffff]", lambda letter: f"<{ord(letter[0]):X}>", text)  # The font ends at Cyrillic.
    strip = page[y - 22 : y + 8, x : x + width].copy()
    cv2.putText(strip, text[:200], (0, 22), cv2.FONT_HERSHEY_SIMPLEX, size, _INK, 1, cv2.LINE_AA)
    paste(page, strip, x, y - 22)
