"""COCO: polygons, run lengths and boxes, in a data set's file or a detector's bare list of results."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.inputs.annotations.drawing import Drawing, Mark, as_label, as_notes, reading
from edge_runtime.inputs.annotations.painting import Piece, ShapeError, points_of, polygon, rectangle
from edge_runtime.inputs.annotations.rle import from_runs, run_lengths
from edge_runtime.inputs.names import as_text

logger = logging.getLogger(__name__)


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    height: int | None = None
    width: int | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str | int | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[Any] = []
    categories: list[_Category] = []


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[Annotated[int, msgspec.Meta(ge=0, le=2**40)]]


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    segmentation: _Runs | list[list[float] | float] | None = None
    bbox: list[float] | None = None
    attributes: dict[str, Any] | list[Any] | None = None
    score: float | None = None


def read_coco(path: Path, document: dict[str, Any] | list[Any]) -> list[Drawing]:
    bare = isinstance(document, list)
    with reading(path, "as COCO"):
        file = _File([], document) if isinstance(document, list) else msgspec.convert(document, _File, strict=False)
    names = {str(each.id): as_label(each.name) for each in file.categories}
    images = {str(each.id): each for each in file.images}
    if len(images) < len(file.images):
        raise InputError(f"{as_text(path)} gives two images the same id, as when files are joined without renumbering.")
    sizes = {key: (each.height, each.width) for key, each in images.items() if each.height and each.width}
    marks: dict[str, list[Mark]] = {key: [] for key in images}
    for number, entry in enumerate(file.annotations, 1):
        with reading(path, place := f"annotation {number}"):
            each = msgspec.convert(entry, _Annotation, strict=False)
            key, category = str(each.image_id), as_label(each.category_id)
            if isinstance(each.segmentation, _Runs):
                _check_runs(each.segmentation.size, sizes.setdefault(key, each.segmentation.size))
            pieces = _pieces(each)
        notes = as_notes({**_attributes(each), "score": each.score})
        marks.setdefault(key, []).extend([Mark(place, pieces, names.get(category, ""), category, notes)] * bool(pieces))
    if bare:
        return [Drawing(path, key, each, sizes.get(key), listed=True, by_id=True) for key, each in marks.items()]
    if strays := [key for key in marks if key not in images]:
        problem = (
            f"{as_text(path)} has annotations for {len(strays)} image id(s) that it does not list, such as {strays[0]}"
        )
        if not any(marks[key] for key in images):
            raise InputError(f"{problem}, and none for those that it lists.")
        logger.warning("%s. They are left out.", problem)
    return [Drawing(path, each.file_name, marks[key], sizes.get(key), listed=True) for key, each in images.items()]


def _check_runs(stated: Shape, size: Shape) -> None:
    if stated != size:
        raise ShapeError(f"has runs for {stated[1]}×{stated[0]} pixels, but its image is {size[1]}×{size[0]}")


def _pieces(each: _Annotation) -> list[Piece]:
    """None for an empty mask, which detectors do write."""
    if isinstance(each.segmentation, _Runs):
        counts = each.segmentation.counts
        return [partial(from_runs, counts)] if run_lengths(counts)[1::2].any() else []
    outlines = [part for part in each.segmentation or () if isinstance(part, list)]
    outlines.append([part for part in each.segmentation or () if isinstance(part, float)])  # Some omit the nesting.
    if any(outlines):
        return [partial(polygon, points_of(outline)) for outline in outlines if outline]
    if len(each.bbox or ()) != 4 or not each.bbox:
        raise ShapeError("has neither a segmentation nor a bbox")
    corner, sides = points_of(each.bbox)
    # CVAT gives a turned box as it was before the turn, with the degrees clockwise about its centre.
    degrees = each.attributes.get("rotation") if isinstance(each.attributes, dict) else None
    if not (isinstance(degrees, int | float) and 0 < abs(degrees) <= 360):
        return [partial(rectangle, np.array([corner, corner + sides]))]
    spokes = (sides * [[-1, -1], [1, -1], [1, 1], [-1, 1]] / 2) @ [1, 1j] * np.exp(1j * np.radians(degrees))
    return [partial(polygon, corner + sides / 2 + np.column_stack([spokes.real, spokes.imag]))]


def _attributes(each: _Annotation) -> dict[str, Any]:
    """Without the rotation of 0 that CVAT gives every box."""
    given = each.attributes if isinstance(each.attributes, dict) else {}
    return {name: value for name, value in given.items() if (name, value) != ("rotation", 0)}
