"""Which format an annotation file is in."""

import json
import os
import re
from pathlib import Path
from typing import Any

from edge_galleries.errors import InputError
from edge_runtime.inputs.annotations.class_names import ClassNames
from edge_runtime.inputs.annotations.coco import read_coco
from edge_runtime.inputs.annotations.drawing import Drawing
from edge_runtime.inputs.annotations.labelme import read_labelme
from edge_runtime.inputs.annotations.mask_images import MaskImage
from edge_runtime.inputs.annotations.matching import stem_of
from edge_runtime.inputs.annotations.via import read_via
from edge_runtime.inputs.annotations.via3 import read_via3
from edge_runtime.inputs.annotations.yolo import read_yolo
from edge_runtime.inputs.folders import PHOTO_SUFFIXES
from edge_runtime.inputs.images import read_file
from edge_runtime.inputs.names import as_text

MAX_JSON_BYTES = 500_000_000
FORMATS = "a mask image, COCO, LabelMe, VIA (all .json) or YOLO (.txt)"
_XML_KINDS = {
    rb"<annotations>\s*<version>": "CVAT's own XML, which is not read; export the task as COCO 1.0",
    rb"(?s)<annotation[\s>].*<(filename|size|object)>": "Pascal VOC XML, which is not read; export COCO or YOLO",
}


def read_annotations(path: Path, classes: ClassNames) -> list[Drawing]:
    """One file. A mask image is not decoded yet."""
    suffix = path.suffix.lower()
    if suffix == ".txt":
        return read_yolo(path, classes)
    if suffix == ".json" and (drawings := read_json(path)) is not None:
        # A detector that finds nothing writes an empty list. A project with no images has looked at none.
        if not drawings and json.loads(read_file(path)) != []:
            raise InputError(f"{as_text(path)} lists no images.")
        return drawings or [Drawing(path, path.stem)]
    if not os.path.lexists(path):
        raise InputError(f"{as_text(path)} does not exist.")
    if suffix == ".xml":
        refuse_xml(path)
    if suffix == ".zip":
        raise InputError(f"{as_text(path)} is an archive; unpack it, and give its folder.")
    if suffix not in PHOTO_SUFFIXES:
        raise InputError(f"{as_text(path)} is in no annotation format that is read; save it as {FORMATS}.")
    return [MaskImage(path, stem_of(path.name), classes=classes)]


def refuse_xml(path: Path) -> None:
    """Says which tool's it is, where its beginning tells."""
    head = read_file(path, MAX_JSON_BYTES)[:4000]
    for pattern, kind in _XML_KINDS.items():
        if re.search(pattern, head):
            raise InputError(f"{as_text(path)} is {kind}.")


def read_json(path: Path) -> list[Drawing] | None:
    """None for JSON of some other kind."""
    if not (data := read_file(path, MAX_JSON_BYTES)).strip():
        raise InputError(f"{as_text(path)} is empty.")
    try:
        document: Any = json.loads(data)  # Unlike msgspec, it takes the byte-order marks and NaN that tools write.
    except UnicodeDecodeError:
        raise InputError(f"{as_text(path)} is not UTF-8 text; save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{as_text(path)} is not valid JSON: {error}.") from None
    if isinstance(document, list):
        return read_coco(path, document) if all(_has(each, "image_id") for each in document[:1]) else None
    if _has(document, "shapes"):
        return read_labelme(path, document)
    if _has(document, "images") and (_has(document, "annotations") or _has(document, "categories")):
        return read_coco(path, document)
    if all(_has(document, key) for key in ("file", "view", "metadata")):
        return read_via3(path, document)
    is_via = _has(document, "_via_img_metadata") or (
        isinstance(document, dict) and any(_has(each, "regions") for each in document.values())
    )
    return read_via(path, document) if is_via else None


def _has(document: object, key: str) -> bool:
    return isinstance(document, dict) and key in document
