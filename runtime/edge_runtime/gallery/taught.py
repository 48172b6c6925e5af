"""Writing out the photos that a station was taught, for the central gallery."""

import csv
import io
import os
from pathlib import Path, PurePosixPath

from edge_galleries.atomic import write_whole
from edge_galleries.bundle import Store, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import Addition
from edge_galleries.versions import own
from edge_runtime.gallery.capture_store import PLAIN_CELL, TABLE, file_name
from edge_runtime.gallery.contents import SHORT_HASH
from edge_runtime.inputs.formats import SUFFIXES
from edge_runtime.inputs.names import as_text

_LONGEST_NAME = 50  # Characters, each of up to four bytes.


def write_taught(root: str | os.PathLike[str], folder: str | os.PathLike[str]) -> list[Addition]:
    """Each photo's own file, in a folder for its class, and a table of them. The bundle is not changed.

    The files are byte for byte those that were taught, so a base that takes them in is known to have them.
    """
    store, folder = Store(Path(root)), Path(folder)
    if not (additions := own(store.root, read_manifest(store.root)).additions):
        return []
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{as_text(folder)} is not empty, so it was left alone. Name a new folder.")
    rows = []
    for addition in additions:
        write_whole(folder / (path := _path(addition)), store.read(addition.original), durable=True)
        known = {"path": path, "label": addition.label, "group": addition.group or "", "split": addition.split or ""}
        rows.append({**known, **addition.notes})
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = io.StringIO()
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    # A spreadsheet shows a cell that starts with a tab as text, and our reader trims the tab.
    csv.writer(table, quoting=csv.QUOTE_ALL).writerows(
        [cell if PLAIN_CELL.fullmatch(cell) else f"\t{cell}" for cell in line] for line in lines
    )
    write_whole(folder / TABLE, table.getvalue().encode("utf-8-sig"), durable=True)
    return additions


def _path(addition: Addition) -> str:
    """The hash keeps apart two photos of one name, also when several stations' folders are merged."""
    name = PurePosixPath(addition.name)
    stem, suffix = (name.stem, name.suffix) if name.suffix.lower() in SUFFIXES else (name.name, ".png")
    label, stem = (file_name(text)[:_LONGEST_NAME].rstrip(". ") for text in (addition.label, stem or "photo"))
    return f"{label}/{stem}-{addition.sha256[:SHORT_HASH]}{suffix}"
