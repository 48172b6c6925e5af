"""VGG Image Annotator 3's projects, which are put into the form of VIA 2's and read as those are."""

import logging
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.inputs.annotations.drawing import Drawing, as_label, reading
from edge_runtime.inputs.annotations.painting import ShapeError, points_of
from edge_runtime.inputs.annotations.via import read_images
from edge_runtime.inputs.names import as_text

logger = logging.getLogger(__name__)

_IMAGE, _TICK_BOXES = 2, 2  # Among the types of file, and of attribute.
_BY_ADDRESS = (2, 3)  # Such a file's `src` is a URL or a path. Any other has only its name.
# A shape's first number is its kind. These go on with one number for each name, and the others with points.
_NAMED = {1: "point cx cy", 2: "rect x y width height", 3: "circle cx cy r", 4: "ellipse cx cy rx ry"}
_OUTLINES = {5: "polyline", 6: "polyline", 7: "polygon"}
_EXTREME_RECTANGLE, _EXTREME_CIRCLE = 8, 9


class _Attribute(msgspec.Struct):
    aname: str
    type: int = 1
    options: dict[str, Any] | None = None

    def text(self, value: object) -> str:
        """A choice is stored as its option's id, and tick boxes as ids with commas between."""
        ids = str(value).split(",") if self.type == _TICK_BOXES and isinstance(value, str) else [as_label(value)]
        return ", ".join(as_label((self.options or {}).get(each)) or each for each in ids if each)


class _File(msgspec.Struct):
    fname: str
    type: int = _IMAGE
    loc: int = 1
    src: Any = None


class _View(msgspec.Struct):
    fid_list: list[int | str]


class _Entry(msgspec.Struct):
    """A region, or with no `xy` the attributes of its whole file."""

    vid: int | str
    xy: list[float | None] = []
    av: dict[str, Any] = {}


class _Interface(msgspec.Struct):
    spatial_region_label_attribute_id: int | str | None = None


class _Config(msgspec.Struct):
    ui: _Interface = msgspec.field(default_factory=_Interface)


class _Project(msgspec.Struct):
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, Any]
    attribute: dict[str, _Attribute] = {}
    config: _Config = msgspec.field(default_factory=_Config)


def read_via3(path: Path, document: dict[str, Any]) -> list[Drawing]:
    with reading(path, "as VIA 3"):
        project = msgspec.convert(document, _Project, strict=False)
    images: dict[str, Any] = {
        key: {"filename": _name(file), "regions": [], "file_attributes": {}}
        for key, file in project.file.items()
        if file.type == _IMAGE
    }
    if others := len(project.file) - len(images):
        if not images:
            raise InputError(f"{as_text(path)} annotates video or sound, and only regions on images are read.")
        logger.warning("%s: left out %d video or sound file(s).", as_text(path), others)
    for key, stored in project.metadata.items():
        with reading(path, f"entry {as_label(key)[:100]}"):
            entry = msgspec.convert(stored, _Entry, strict=False)
            # What is left of a deleted view or attribute is not shown in VIA either.
            files = project.view.get(str(entry.vid), _View([])).fid_list
            if entry.xy and len(files) > 1:
                raise ShapeError("is drawn on a view of several files, and does not say on which")
            if len(files) == 1 and (image := images.get(str(files[0]))):
                known = ((project.attribute.get(number), value) for number, value in entry.av.items())
                values = {attribute.aname: attribute.text(value) for attribute, value in known if attribute}
                if entry.xy:
                    image["regions"].append({"shape_attributes": _shape(entry.xy), "region_attributes": values})
                else:
                    image["file_attributes"].update(values)
    shown = project.attribute.get(str(project.config.ui.spatial_region_label_attribute_id))
    return read_images(path, images, {}, shown.aname if shown else "")


def _name(file: _File) -> str:
    return file.src if file.loc in _BY_ADDRESS and isinstance(file.src, str) and file.src else file.fname


def _shape(xy: list[float | None]) -> dict[str, Any]:
    kind, *numbers = np.array(xy, np.float64).tolist()
    if kind in _NAMED:
        name, *keys = _NAMED[kind].split()
        if len(numbers) != len(keys):
            raise ShapeError(f"has {len(numbers)} number(s), and needs {len(keys)}")
        return {"name": name, **dict(zip(keys, numbers, strict=True))}
    if kind in _OUTLINES:
        across, down = points_of(numbers).T.tolist()
        return {"name": _OUTLINES[kind], "all_points_x": across, "all_points_y": down}
    if kind == _EXTREME_RECTANGLE:  # A click on each side, in any order.
        points = points_of(numbers, 4)
        return _shape([2, *points.min(axis=0), *np.ptp(points, axis=0)])
    if kind == _EXTREME_CIRCLE:
        return _shape([3, *_circle_through(points_of(numbers, 3))])
    raise ShapeError(f"is of the kind {kind:g}, which is not read; draw it as a polygon")


def _circle_through(points: np.ndarray) -> list[float]:
    """The x, y and radius, from three points on the rim."""
    chords = points[1:3] - points[0]
    if abs(np.linalg.det(chords)) < 1e-6:
        raise ShapeError("is a circle through three points that lie in a line")
    spoke = np.linalg.solve(chords, (chords**2).sum(axis=1) / 2)
    return [*(points[0] + spoke), np.hypot(*spoke)]
