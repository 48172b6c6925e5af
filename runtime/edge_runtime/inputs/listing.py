"""From what a user names on the command line to lists of photos. No image is opened here."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Literal

from edge_galleries.errors import InputError
from edge_runtime.inputs.folders import PHOTO_SUFFIXES, find_photos
from edge_runtime.inputs.layouts import Split, read_layout, split_named
from edge_runtime.inputs.names import as_line, as_text
from edge_runtime.inputs.tables import TABLE_SUFFIXES, Row, read_table

# Either system's, because a table is often written on Windows and read on Linux.
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass(frozen=True)
class Photo:
    """A labelled photo. `path` opens it on this machine, and `name` may be stored and shown anywhere."""

    path: Path
    name: str
    label: str
    group: str | None = None
    split: Split | None = None
    notes: dict[str, str] = field(default_factory=dict, hash=False)
    place: str = field(default="", compare=False)  # Its table and row, for messages.
    mask: Path | None = None  # The file in a table's mask column.


def list_photos(path: Path, labelled: bool = True) -> list[Photo]:
    """PHOTOS: a folder with one sub-folder per class, in natural order, or a table, in row order.

    Unless they must be `labelled`, a table may leave labels out, which makes them empty.
    """
    kind = _kind(path)
    if kind == "image":
        raise InputError(f"{as_text(path)} is neither a folder of photos nor a table (.csv, .tsv or .txt).")
    return _folder_photos(path) if kind == "folder" else _table_photos(path, labelled)


def list_inputs(paths: Sequence[Path]) -> list[list[Path]]:
    """PATH...: the files of each source, which is a folder, a table or a run of loose files, in input order."""
    return [[path for path, _ in source] for source in list_with_masks(paths)]


def list_with_masks(paths: Sequence[Path]) -> list[list[tuple[Path, Path | None]]]:
    """As `list_inputs`, each with the file that a table's mask column names for it."""
    sources: list[list[tuple[Path, Path | None]]] = []
    for kind, run in groupby(paths, _kind):
        if kind == "image":
            sources.append([(path, None) for path in run])
        elif kind == "folder":
            sources += [[(path, None) for path in find_photos(folder)] for folder in run]
        else:
            sources += [[_files(table, row) for row in read_table(table, ["path"])] for table in run]
    return sources


def _kind(path: Path) -> Literal["folder", "table", "image"]:
    # os.path answers False where pathlib raises, as for a name too long or a locked parent.
    if os.path.isdir(path):  # noqa: PTH112
        return "folder"
    if path.suffix.lower() in TABLE_SUFFIXES:
        return "table"
    if path.suffix.lower() not in PHOTO_SUFFIXES and not os.path.lexists(path):  # A mistyped folder, most likely.
        raise InputError(f"{as_text(path)} does not exist.")
    return "image"


def _folder_photos(folder: Path) -> list[Photo]:
    found = {path: [as_text(part) for part in path.relative_to(folder).parts] for path in find_photos(folder)}
    places = read_layout(folder, list(found.values()))
    placed = ((path, "/".join(parts), place) for (path, parts), place in zip(found.items(), places, strict=True))
    photos = [Photo(path, name, place[0], split=place[1]) for path, name, place in placed if place]
    _check_labels(folder, photos, [photo.name for photo in photos])
    return photos


def _table_photos(table: Path, labelled: bool) -> list[Photo]:
    rows = read_table(table, ["path", "label"] if labelled else ["path"])
    photos = []
    for row, name in zip(rows, portable_names([row.cells["path"] for row in rows]), strict=True):
        notes = {as_text(column): cell for column, cell in row.cells.items() if column not in ("path", "mask")}
        label, group, split = (notes.pop(column, "") for column in ("label", "group", "split"))
        path, mask = _files(table, row)
        place = f"{as_text(table)}, row {row.number}"
        if split and not split_named(split):
            raise InputError(f"{place}, has the split {split!r}; use train, val or test.")
        label, group = as_line(label), as_line(group)
        photos.append(Photo(path, name, label, group or None, split_named(split), notes, place, mask))
    _check_labels(table, photos, [f"row {row.number}" for row in rows], labelled)
    return photos


def _files(table: Path, row: Row) -> tuple[Path, Path | None]:
    mask = row.cells.get("mask")
    return locate(table, row.cells["path"]), locate(table, mask) if mask else None


def locate(table: Path, cell: str) -> Path:
    """The file that a table, or any other file, names from where it lies."""
    cell = cell.replace("\\", "/")
    if not cell.isascii():  # Files that came through macOS spell accents apart, and tables rarely do.
        for spelling in (cell, unicodedata.normalize("NFC", cell), unicodedata.normalize("NFD", cell)):
            if os.path.lexists(table.parent / spelling):
                return table.parent / spelling
    return Path(cell) if _ABSOLUTE.match(cell) else table.parent / cell


def portable_names(cells: list[str]) -> list[str]:
    """Relative paths as they are, and absolute ones from below the folder that they share."""
    names = [posixpath.normpath(as_text(cell).replace("\\", "/")) for cell in cells]
    absolute = {name: _ABSOLUTE.split(name, 1)[1].lstrip("/").split("/") for name in names if _ABSOLUTE.match(name)}
    shared = len(os.path.commonprefix([parts[:-1] for parts in absolute.values()]))  # noqa: RUF071 (Of lists.)
    return ["/".join(absolute[name][shared:]) if name in absolute else name for name in names]


def _check_labels(source: Path, photos: list[Photo], places: list[str], labelled: bool = True) -> None:
    first_seen: dict[str, tuple[str, str]] = {}
    for photo, place in zip(photos, places, strict=True):
        if labelled and not photo.label:
            raise InputError(f"{as_text(source)}, {place}, has an empty label.")
        label, first_place = first_seen.setdefault(photo.label.lower(), (photo.label, place))
        if label != photo.label:
            raise InputError(
                f"{as_text(source)} has labels that differ only by letter case: {label!r} ({first_place}) and "
                f"{photo.label!r} ({place}). Spell them alike, or give them different names."
            )
