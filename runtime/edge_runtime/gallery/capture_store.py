"""Where captured photos go: lossless files by label and part, and a table that export and training read."""

import csv
import io
import os
import re
import unicodedata
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from edge_galleries.atomic import write_whole
from edge_galleries.errors import InputError
from edge_runtime.escaping import file_name, text_cell
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.ra import column_unit
from edge_runtime.inputs.tables import find_header, read_table, read_text

TABLE = "photos.csv"
_COLUMNS = ["path", "label", "group", "ra"]
_MOST_NAME_BYTES = 200


class PhotoStore:
    """Adds photos of one label and part. It checks all it can at once, before anybody stands at the camera."""

    def __init__(self, folder: Path, label: str, part: str | None = None, ra_um: float | None = None) -> None:
        self.folder, self.table = folder, folder / TABLE
        self._label, self._part = checked_name(label, "--label"), "" if part is None else checked_name(part, "--part")
        self._ra_um = ra_um
        if self._has_table():
            self._row("")
            self._check_spelling()

    def add(self, pixels: np.ndarray) -> Path:
        """The whole frame with its own values, at 8 or 16 bits."""
        data = cv2.imencode(".png", pixels)[1].tobytes()
        start = f"{file_name(self._label)}/{file_name(self._part)}{'_' * bool(self._part)}"
        start += f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S}"
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".capture.lock"):  # Each of two cameras may be adding to this folder.
            names = (f"{start}-{number}.png" for number in count(1))
            name = next(name for name in names if not os.path.lexists(self.folder / name))
            row = self._row(name)
            write_whole(self.folder / name, data, durable=True)
            self._append(row, self.folder / name)
        return self.folder / name

    def _has_table(self) -> bool:
        return self.table.exists() and self.table.stat().st_size > 0

    def _row(self, name: str) -> bytes:
        """In the table's own delimiter and columns, since a spreadsheet may have saved it."""
        if self._has_table():
            text = read_text(self.table)
            delimiter, _, header = find_header(text, ["path", "label"], as_text(self.table))
            out = io.StringIO("" if text.endswith(("\n", "\r")) else "\n")
        else:
            delimiter, header, out = ",", _COLUMNS, io.StringIO(",".join(_COLUMNS) + "\n")
        cells = {"path": name, "label": self._label, "group": self._part}
        cells = {column: text_cell(cell) for column, cell in cells.items()}
        if self._ra_um is not None:
            column = next(filter(column_unit, header), "ra")
            cells[column] = f"{self._ra_um / (column_unit(column) or 1):.9g}"
        if missing := [column for column, cell in cells.items() if cell and column not in header]:
            raise InputError(f"{as_text(self.table)} has no column named {missing[0]}; add one, or use another folder.")
        out.seek(0, io.SEEK_END)
        quoting = csv.QUOTE_ALL if re.search("[\t;]", "".join(cells.values())) else csv.QUOTE_MINIMAL
        writer = csv.writer(out, delimiter=delimiter, lineterminator="\n", quoting=quoting)  # type: ignore[arg-type]
        writer.writerow([cells.get(column, "") for column in header])
        return out.getvalue().encode()

    def _append(self, row: bytes, photo: Path) -> None:
        size = self.table.stat().st_size if self.table.exists() else 0
        try:
            with self.table.open("ab") as file:
                file.write(row)
                file.flush()
                os.fsync(file.fileno())
        except OSError:  # Half a row would spoil the next one too.
            photo.unlink()
            os.truncate(self.table, size)
            raise

    def _check_spelling(self) -> None:
        if len(read_text(self.table).strip().splitlines()) < 2:
            return
        for row in read_table(self.table, ["path", "label"]):
            known = " ".join(as_text(row.cells["label"]).split())
            if known != self._label and known.lower() == self._label.lower():
                raise InputError(f"{as_text(self.table)} already has the label {known!r}; spell it the same way.")


def checked_name(text: str, option: str) -> str:
    """As the table's reader will give it back."""
    text = " ".join(as_text(text).split()).strip("\ufeff\u200b\u200e\u200f\u202a\u202c ")
    if not text:
        raise InputError(f"{option} is empty.")
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise InputError(f"{option} holds a control character.")
    if len(file_name(text).encode()) > _MOST_NAME_BYTES:
        raise InputError(f"{option} is too long: the limit is {_MOST_NAME_BYTES} bytes as a file's name.")
    return text
