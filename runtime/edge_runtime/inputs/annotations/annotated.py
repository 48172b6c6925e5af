"""ANNOTATED: photos, each with its labelled regions, from a table or from a tool's own file or folder."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.data_sets import is_data_set, read_data_set, top_of
from edge_runtime.inputs.annotations.drawing import Drawing, as_label
from edge_runtime.inputs.annotations.mask_images import MaskImage
from edge_runtime.inputs.annotations.masks import Masks, Shelf
from edge_runtime.inputs.folders import PHOTO_SUFFIXES
from edge_runtime.inputs.layouts import IMAGE_FOLDERS, MASK_FOLDERS, split_named
from edge_runtime.inputs.listing import Photo, list_photos
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.tables import TABLE_SUFFIXES, find_header, read_text

logger = logging.getLogger(__name__)

UNNAMED = "defect"
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.\w+")  # Its augmented copies of one photo differ only after this.


@dataclass(frozen=True, eq=False)
class Annotated:
    photo: Photo
    sources: list[Callable[[Shape], list[Region]]]
    spellings: dict[str, str] = field(default_factory=dict)  # Of the labels met so far, shared by one listing.

    def regions(self, size: Shape) -> list[Region]:
        """Each with a label and its notes, for the photo's upright size. InputError names the file at fault."""
        regions = [replace(each, label=each.label or UNNAMED) for source in self.sources for each in source(size)]
        for label in {str(each.label) for each in regions}:
            if (first := self.spellings.setdefault(label.lower(), label)) != label:
                raise InputError(
                    f"{self.photo.place} has the label {label!r}, which differs from {first!r} only by letter case. "
                    "Spell them alike, or give them different names."
                )
        return regions


def list_annotated(path: Path, label: str = "") -> list[Annotated]:
    """One for each photo. `label` is for those that no row or folder labels. No image is opened here."""
    if not os.path.lexists(path):
        raise InputError(f"{as_text(path)} does not exist.")
    if path.suffix.lower() in PHOTO_SUFFIXES and not path.is_dir():
        raise InputError(f"{as_text(path)} is one image; give its data set's folder, or a table with a mask column.")
    if not is_data_set(path) and path.suffix.lower() in TABLE_SUFFIXES:
        if "mask" not in (header := find_header(read_text(path), ["path"], as_text(path))[2]):
            raise InputError(f"{as_text(path)} needs a column named mask; it has {', '.join(header)[:200]}.")
        return _from_table(path, label)
    # A folder's own table knows labels and groups that its masks do not.
    tables = [table for table in sorted(path.glob("*.[ct]sv")) if _lists_masks(table)]
    if len(tables) > 1:
        raise InputError(f"{as_text(path)} holds several tables of masks; name one, such as {as_text(tables[0])}.")
    return _from_table(tables[0], label) if tables else _from_tool(path, label)


def _lists_masks(table: Path) -> bool:
    try:
        return bool(find_header(read_text(table), ["path", "mask"], ""))
    except InputError:
        return False


def _from_table(table: Path, label: str) -> list[Annotated]:
    photos: dict[str, list[Photo]] = {}
    for row in list_photos(table, labelled=False):
        photos.setdefault(os.path.normpath(row.path), []).append(replace(row, label=row.label or label))
    annotated, shelf = [], Shelf()
    spellings: dict[str, str] = {}
    for rows in photos.values():
        by_mask: dict[Path, list[Photo]] = {}
        for row in rows:
            if row.mask:
                by_mask.setdefault(row.mask, []).append(row)
        annotated.append(
            Annotated(
                _merged(rows), [partial(_of_rows, shelf[mask], each) for mask, each in by_mask.items()], spellings
            )
        )
    return annotated


def _merged(rows: Sequence[Photo]) -> Photo:
    photo = rows[0]
    for row in rows[1:]:
        photo = replace(photo, group=photo.group or row.group, split=photo.split or row.split)
        if row.group not in (None, photo.group) or row.split not in (None, photo.split):
            raise InputError(f"{row.place}, puts {row.name} in another group or split than an earlier row does.")
    return photo


def _of_rows(masks: Masks, rows: Sequence[Photo], size: Shape) -> list[Region]:
    """Rows that share a photo and a file share out its regions by class."""
    labels = list(dict.fromkeys(row.label for row in rows if row.label))
    either, spelt = " or ".join(labels), {label.lower(): label for label in labels}
    regions = []
    for region in masks(rows[0].path, size, either or None):
        if len(labels) > 1 and region.label == either:
            raise InputError(
                f"{rows[-1].place}, gives {as_text(masks.path)} a second label, but that file does not say which "
                f"regions are {either}. Use one mask for each label, or name its classes."
            )
        label = spelt.get((region.label or "").lower(), region.label)
        about = [row for row in rows if len(labels) < 2 or row.label in ("", label)]
        notes = dict(region.notes)
        for column in rows[0].notes:
            if cells := [row.notes[column] for row in about if row.notes[column]]:
                notes[column] = as_text("; ".join(dict.fromkeys(cells)))
        regions.append(replace(region, label=label, notes=notes))
    return regions


def _from_tool(path: Path, label: str) -> list[Annotated]:
    entries, top = read_data_set(path), top_of(path)
    missing = [drawing for drawing, photo in entries if not photo]
    if len(missing) == len(entries):
        raise InputError(
            f"{as_text(path)} is for photos that are not in {as_text(top)} or below it, such as "
            f"{as_text(missing[0].image)}. Put them there, or list them in a table with a mask column."
        )
    if missing:
        names = ", ".join(as_text(each.image) for each in missing[:5])
        logger.warning("%s: left out %d image(s) whose photos were not found: %s", as_text(path), len(missing), names)
    photos: dict[str, Annotated] = {}
    spellings: dict[str, str] = {}
    for drawing, file in entries:
        if file:
            name = as_text(Path(os.path.relpath(file, top)).as_posix())
            photo = _photo(drawing, file, file.name if name.startswith("../") else name, top)
            known = photos.setdefault(name, Annotated(photo, [], spellings))
            if known.sources and known.photo.place != photo.place and not isinstance(drawing, MaskImage):
                raise InputError(f"{known.photo.place} and {photo.place} both annotate {name}; name the one to use.")
            known.sources.append(partial(drawing.regions, label=photo.label or label or None))
    return list(photos.values())


def _photo(drawing: Drawing, file: Path, name: str, top: Path) -> Photo:
    """Folders give its split, and to a mask image its label, as in masks/train/crack/1.png."""
    folders = Path(os.path.relpath(drawing.file, top)).parts[:-1]
    plain = [
        each
        for each in folders
        if not (split_named(each) or MASK_FOLDERS.fullmatch(each) or IMAGE_FOLDERS.fullmatch(each))
    ]
    label = as_label(plain[-1]) if plain and isinstance(drawing, MaskImage) else ""
    split = next(filter(None, map(split_named, name.split("/")[:-1] if drawing.listed else folders)), None)
    copy = _ROBOFLOW_COPY.fullmatch(as_text(file.stem))
    return Photo(file, name, label, copy[1] if copy else None, split, place=as_text(drawing.file))
