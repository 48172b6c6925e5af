"""YOLO: one text file to an image, and one line to an outline or a box, in fractions of the image's size."""

from functools import partial
from pathlib import Path

import numpy as np

from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.class_names import ClassNames
from edge_runtime.inputs.annotations.drawing import Drawing, Mark, reading
from edge_runtime.inputs.annotations.painting import ShapeError, points_of, polygon
from edge_runtime.inputs.tables import read_text


def read_yolo(path: Path, classes: ClassNames) -> list[Drawing]:
    marks, names = [], classes.beside(path)
    for row, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        with reading(path, place := f"line {row}"):
            number, values = _numbers(line)
            if names.file and number not in names.numbered:
                raise ShapeError(f"has class {number}, which {names.file.name} does not name")
            notes = {"score": f"{values.pop():g}"} if len(values) % 2 else {}  # A prediction ends with it.
            points = points_of(values, 2)
            if not (np.abs(points - 0.5) < 1).all():
                raise ShapeError("has coordinates far outside 0 to 1; divide them by the image's width and height")
            if len(points) == 2:  # A centre and a size.
                points = points[0] + points[1] * [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]
        marks.append(Mark(place, [partial(_scaled, points)], names.numbered.get(number, ""), str(number), notes))
    return [Drawing(path, path.stem, marks)]


def _numbers(line: str) -> tuple[int, list[float]]:
    try:
        # Spaces separate the numbers, so a comma is a decimal mark, as a program in a German locale writes it.
        number, *values = map(float, line.replace(",", ".").split())
        if number.is_integer() and number >= 0:
            return int(number), values
    except ValueError:
        pass
    raise ShapeError(f"is not a YOLO label, which is a class number and coordinates: {line.strip()[:40]!r}")


def _scaled(points: np.ndarray, size: Shape) -> Region | None:
    return polygon(points * size[::-1], size)
