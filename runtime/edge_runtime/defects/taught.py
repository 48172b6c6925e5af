"""The files that give the centre a station's taught defects: each photo, and a mask for each defect."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_galleries.atomic import write_whole
from edge_galleries.bundle import Store
from edge_galleries.defect_chunks import read_chunk, read_files
from edge_galleries.manifest import DefectAddition
from edge_runtime.defects.intake import png
from edge_runtime.defects.stored import from_png
from edge_runtime.gallery.file_names import unique_name
from edge_runtime.inputs.annotations import mask_regions
from edge_runtime.inputs.folders import NOT_PHOTOS
from edge_runtime.inputs.images import ImageFile

_FOLDER = "_defects"  # No class's folder starts so.


def write_defects(store: Store, addition: DefectAddition, folder: Path) -> Iterator[dict[str, str]]:
    """Writes each defect's files, and gives its row of the table."""
    defects = read_chunk(store, addition.chunk)[0]
    files = read_files(store, addition.originals, {name for each in defects for name in (each.sha256, each.id)})
    for defect in defects:
        (x, y, width, height), own = defect.box, from_png(files[defect.id])
        mask = np.zeros(size := ImageFile(files[defect.sha256], defect.name).size, np.uint8)
        mask[y : y + height, x : x + width] = own
        # An image gives each piece as a region, so a defect of several pieces would not come back as itself.
        whole = [np.array_equal(255 * region.mask, own) for region in mask_regions(mask, size)] == [True]
        photo, marks = unique_name(defect.name, defect.sha256), f"{_FOLDER}/{defect.id}.{'png' if whole else 'json'}"
        write_whole(folder / marks, png(mask) if whole else _as_coco(mask, photo), durable=True)
        if not (folder / _FOLDER / photo).exists():
            write_whole(folder / _FOLDER / photo, files[defect.sha256], durable=True)
        known = {"path": f"{_FOLDER}/{photo}", "label": defect.label, "mask": marks, "group": defect.group or ""}
        taken = (*known, "split", "")
        yield known | {
            f"note {key}" if key.lower() in taken else key.lower(): text for key, text in defect.notes.items()
        }
    (folder / _FOLDER / NOT_PHOTOS).touch()


def _as_coco(mask: np.ndarray, photo: str) -> bytes:
    changes = np.flatnonzero(np.diff(mask.ravel("F") > 0, prepend=False))
    runs = {"size": mask.shape, "counts": np.diff(changes, prepend=0, append=mask.size).tolist()}
    images = [{"id": 1, "file_name": photo}]
    return json.dumps({"images": images, "annotations": [{"image_id": 1, "segmentation": runs}]}).encode()
