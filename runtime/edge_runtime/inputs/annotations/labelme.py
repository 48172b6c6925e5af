"""LabelMe, and the tools that borrow its format: one file to an image."""

import base64
import math
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from edge_runtime.inputs import formats
from edge_runtime.inputs.annotations import painting
from edge_runtime.inputs.annotations.drawing import Drawing, Mark, as_label, as_notes, reading
from edge_runtime.inputs.annotations.painting import Piece, ShapeError, points_of
from edge_runtime.inputs.images import MAX_PIXELS

_ERASERS = ("_background_", "__ignore__")


class _Shape(msgspec.Struct):
    points: list[tuple[float, float]]
    label: str | int | None = None
    shape_type: str | None = None
    group_id: int | str | None = None
    description: str | None = None
    flags: dict[str, Any] | None = None
    attributes: dict[str, Any] | None = None
    mask: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[Any]
    image_path: str | None = None
    image_height: int | None = None
    image_width: int | None = None
    flags: dict[str, Any] | None = None


def read_labelme(path: Path, document: dict[str, Any]) -> list[Drawing]:
    with reading(path, "as LabelMe"):
        file = msgspec.convert(document, _File, strict=False)
    marks: dict[object, Mark] = {}
    for number, entry in enumerate(file.shapes, 1):
        with reading(path, place := f"shape {number}"):
            shape = msgspec.convert(entry, _Shape, strict=False)
            pieces = _pieces(shape)
        label, ticked = as_label(shape.label), {**(file.flags or {}), **(shape.flags or {})}
        instance = number if shape.group_id is None else (label, shape.group_id)
        mark = marks.setdefault(instance, Mark(place, [], label, erases=label in _ERASERS))
        mark.pieces.extend(pieces)
        mark.notes.update(as_notes({**ticked, **(shape.attributes or {}), "description": shape.description}))
    size = (file.image_height, file.image_width) if file.image_height and file.image_width else None
    return [Drawing(path, file.image_path or path.stem, list(marks.values()), size)]


def _pieces(shape: _Shape) -> list[Piece]:
    kind = shape.shape_type or "polygon"
    points = points_of(shape.points, 2 if kind in ("rectangle", "circle", "line", "linestrip") else 1)
    match kind:
        case "polygon" | "oriented_rectangle" | "rotation":
            return [partial(painting.polygon, points)]
        case "rectangle":
            return [partial(painting.rectangle, points)]
        case "circle":
            return [partial(painting.ellipse, points[0], (math.dist(*points[:2]),) * 2, 0)]
        case "line" | "linestrip":
            return [partial(painting.stroke, points)]
        case "point" | "points":
            return [partial(painting.dot, point) for point in points]
        case "mask":
            left, top = np.floor(points.min(axis=0)).astype(int).tolist()
            return [lambda size: painting.pasted(_unpacked(shape.mask or ""), left, top, size)]
    raise ShapeError(f"is of the kind {kind[:40]!r}, which is not read; draw it as a polygon")


def _unpacked(text: str) -> np.ndarray:
    """A patch may be smaller than any image that the image reader takes."""
    try:
        encoded = formats.parse(base64.b64decode(text))
        if encoded and encoded.width * encoded.height <= MAX_PIXELS:
            patch = cv2.imdecode(np.frombuffer(encoded.data, np.uint8), cv2.IMREAD_GRAYSCALE)
            if patch is not None:
                return patch > 0
    except (ValueError, formats.UnusableError, cv2.error):
        pass
    raise ShapeError("has a damaged mask")
