"""Writing out the photos and defects that a station was taught, for the centre."""

import csv
import io
import os
from pathlib import Path

from edge_galleries.atomic import write_whole
from edge_galleries.bundle import Store, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import Addition, DefectAddition
from edge_galleries.versions import own
from edge_runtime.defects.taught import write_defects
from edge_runtime.escaping import text_cell
from edge_runtime.gallery.capture_store import TABLE
from edge_runtime.gallery.file_names import short_name, unique_name
from edge_runtime.inputs.names import as_text

DEFECT_TABLE = "defects.csv"


def write_taught(root: str | os.PathLike[str], folder: str | os.PathLike[str]) -> list[Addition | DefectAddition]:
    """Each photo's own file, in a folder for its class, and a table of them; and so for defects, with their masks.

    The files are byte for byte those that were taught, so a base that takes them in is known to have them.
    """
    store, folder = Store(Path(root)), Path(folder)
    manifest = own(store.root, read_manifest(store.root))
    if not manifest.originals:
        return []
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{as_text(folder)} is not empty, so it was left alone. Name a new folder.")
    _write_table(folder / TABLE, [_write_photo(store, each, folder) for each in manifest.additions])
    rows = [row for each in manifest.defect_additions for row in write_defects(store, each, folder)]
    _write_table(folder / DEFECT_TABLE, rows)
    return [*manifest.additions, *manifest.defect_additions]


def _write_photo(store: Store, addition: Addition, folder: Path) -> dict[str, str]:
    path = f"{short_name(addition.label)}/{unique_name(addition.name, addition.sha256)}"
    write_whole(folder / path, store.read(addition.original), durable=True)
    known = {"path": path, "label": addition.label, "group": addition.group or "", "split": addition.split or ""}
    return known | addition.notes


def _write_table(path: Path, rows: list[dict[str, str]]) -> None:
    if not rows:
        return
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = io.StringIO()
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    csv.writer(table, quoting=csv.QUOTE_ALL).writerows(map(text_cell, line) for line in lines)
    write_whole(path, table.getvalue().encode("utf-8-sig"), durable=True)
