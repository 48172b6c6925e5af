"""VGG Image Annotator 1 and 2: exported annotations, or a whole project."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import cv2
import msgspec
import numpy as np

from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations import painting
from edge_runtime.inputs.annotations.drawing import Drawing, Mark, as_label, as_notes, reading
from edge_runtime.inputs.annotations.painting import Piece, ShapeError, points_of
from edge_runtime.inputs.names import natural_key

# Users name their own attributes, so these say which one is the class, and which never is.
_CLASS = ("label", "class", "defect", "defect type", "defect_type", "category", "type", "name")
_NOTES = {"cause", "action", "note", "notes", "comment", "comments", "description", "severity"}


class _Shape(msgspec.Struct):
    name: str
    all_points_x: list[float] = []
    all_points_y: list[float] = []
    # What a shape needs and lacks stays NaN, which `points_of` refuses.
    x: float = math.nan
    y: float = math.nan
    width: float = math.nan
    height: float = math.nan
    cx: float = math.nan
    cy: float = math.nan
    r: float = math.nan
    rx: float = math.nan
    ry: float = math.nan
    theta: float = 0


class _Region(msgspec.Struct):
    shape_attributes: _Shape
    region_attributes: dict[str, Any] = {}


class _Image(msgspec.Struct):
    filename: str
    regions: list[_Region | None] | dict[str, _Region | None] = []
    file_attributes: dict[str, Any] = {}

    def drawn(self) -> list[_Region]:
        if isinstance(self.regions, list):
            return list(filter(None, self.regions))
        return list(filter(None, map(self.regions.get, sorted(self.regions, key=natural_key))))


class _Attribute(msgspec.Struct):
    options: dict[str, Any] = {}


def read_via(path: Path, document: dict[str, Any]) -> list[Drawing]:
    with reading(path, "as VIA"):
        entries = msgspec.convert(document.get("_via_img_metadata", document), dict[str, Any])
        declared = msgspec.convert(document.get("_via_attributes", {}), dict[str, dict[str, _Attribute]])
    shown: Any = document
    for key in ("_via_settings", "ui", "image", "region_label"):
        shown = shown.get(key) if isinstance(shown, dict) else None
    return read_images(path, entries, declared, as_label(shown))


def read_images(
    path: Path, entries: dict[str, Any], declared: dict[str, dict[str, _Attribute]], shown: str
) -> list[Drawing]:
    """`shown` names the attribute that the project writes beside each region."""
    images = []
    for key, entry in entries.items():
        with reading(path, f"image {as_label(key)[:100]}"):
            images.append(msgspec.convert(entry, _Image, strict=False))
    used = {key for image in images for region in image.drawn() for key in as_notes(region.region_attributes)} - _NOTES
    column = next(
        (key for key in (*_CLASS, as_label(shown).lower()) if key in used), min(used) if len(used) == 1 else ""
    )
    drawings = []
    for image in images:
        marks, of_file = [], _described(image.file_attributes, declared.get("file", {}))
        for number, region in enumerate(image.drawn(), 1):
            with reading(path, f"region {number} of {as_label(image.filename)}"):
                piece = _piece(region.shape_attributes)
            notes = of_file | _described(region.region_attributes, declared.get("region", {}))
            marks.append(Mark(f"region {number}", [piece], notes.pop(column, ""), notes=notes))
        name = unquote(re.split("[?#]", image.filename)[0]) if "://" in image.filename else image.filename
        drawings.append(Drawing(path, name, marks, listed=True))
    return drawings


def _described(values: dict[str, Any], declared: dict[str, _Attribute]) -> dict[str, str]:
    """Lists and tick boxes store an option's id, which may be a mere number beside its description."""
    described = {}
    for name, value in values.items():
        options = declared[name].options if name in declared else {}
        ids = [key for key, ticked in value.items() if ticked] if isinstance(value, dict) else [as_label(value)]
        described[name] = [(each.isdigit() and as_label(options.get(each))) or each for each in ids]
    return as_notes(described)


def _piece(shape: _Shape) -> Piece:
    match shape.name:
        case "polygon" | "polyline":
            if len(shape.all_points_x) != len(shape.all_points_y):
                raise ShapeError("has an x without a y")
            return partial(_outline, points_of(np.array([shape.all_points_x, shape.all_points_y]).T), shape.name)
        case "rect":
            return partial(painting.rectangle, points_of([shape.x, shape.y, shape.width, shape.height]).cumsum(axis=0))
        case "circle" | "ellipse":
            radii = (shape.r, shape.r) if shape.name == "circle" else (shape.rx, shape.ry)
            return partial(
                painting.ellipse, points_of([shape.cx, shape.cy, *radii, shape.theta, 0])[0], radii, shape.theta
            )
        case "point":
            return partial(painting.dot, points_of([shape.cx, shape.cy])[0])
    raise ShapeError(f"is of the kind {shape.name[:40]!r}, which is not read; draw it as a polygon")


def _outline(points: np.ndarray, kind: str, size: Shape) -> Region | None:
    # VIA states no size, but lets nobody click outside the image.
    if (points.max(axis=0) > 1.1 * np.array(size[::-1])).any():
        x, y = points.max(axis=0)
        raise ShapeError(f"reaches ({x:.0f}, {y:.0f}), so it was not drawn on this image of {size[1]}×{size[0]} pixels")
    # People often go round a defect with the polyline tool.
    closed = math.dist(points[0], points[-1]) < 0.2 * cv2.arcLength(points.astype(np.float32), False)
    return painting.polygon(points, size) if kind == "polygon" or closed else painting.stroke(points, size)
