"""The one table reader: delimited text, as spreadsheets save it."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.inputs.images import read_file
from edge_runtime.inputs.names import as_text

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv", ".txt"}
MAX_TABLE_BYTES = 200_000_000
MAX_ROWS = 1_100_000  # More than a worksheet holds.

_TITLE_ROWS = 100
# The first wins a tie, so a table of one column keeps the commas in its file names.
_DELIMITERS = "\t,;|"
_SAVE_AS = 'save it as "CSV UTF-8"'


@dataclass(frozen=True)
class Row:
    number: int  # As a spreadsheet shows it: from 1, counting titles and empty rows.
    cells: dict[str, str]  # Trimmed, under every lower-cased header.


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows below the header, which is the row that names the `required` columns. Each has those cells filled."""
    name = as_text(path)
    text = read_text(path)
    delimiter, header_number, header = find_header(text, required, name)
    rows = []
    for number, cells in islice(_records(text, delimiter, name), header_number, None):
        if not any(cells) or _as_header(cells) == header:  # Tables joined end to end repeat their header.
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{name}, row {number}, has more cells than the header; put quotes round a cell that holds "
                f"{delimiter!r}."
            )
        cells += [""] * (len(header) - len(cells))
        row = Row(number, {column: cell for column, cell in zip(header, cells, strict=False) if column})
        for column in required:
            if not row.cells[column]:
                raise InputError(f"{name}, row {number}, has an empty {column}.")
        rows.append(row)
        if len(rows) > MAX_ROWS:
            raise InputError(f"{name} is too large: the limit is {MAX_ROWS:,} rows.")
    if not rows:
        raise InputError(f"{name} has no rows below its header.")
    return rows


def read_text(path: Path) -> str:
    data = read_file(path, MAX_TABLE_BYTES)
    if path.suffix.lower() in WORKBOOK_SUFFIXES or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{as_text(path)} is a workbook or an archive, not a text table; {_SAVE_AS}.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{as_text(path)} is not UTF-8 text (line {line}); {_SAVE_AS}.") from None


def find_header(text: str, required: Sequence[str], name: str) -> tuple[str, int, list[str]]:
    """The delimiter, row number and columns. Looking for known names makes a title or a `sep=;` line harmless."""
    if not text.strip():
        raise InputError(f"{name} is empty.")
    if "\0" in text:  # UTF-16 without a byte-order mark, or no text at all.
        raise InputError(f"{name} is not UTF-8 text; {_SAVE_AS}.")
    candidates = []
    for delimiter in _DELIMITERS:
        records = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(islice(records, _TITLE_ROWS), 1):
            candidates.append((delimiter, number, _as_header(cells)))
    delimiter, number, header = max(
        candidates, key=lambda found: (len(set(required) & set(found[2])), sum(map(bool, found[2])), -found[1])
    )
    if missing := [column for column in required if column not in header]:
        seen = ", ".join(filter(None, header))[:200] or "nothing"
        raise InputError(f"{name} needs a header with a column named {' and '.join(missing)}; row {number} has {seen}.")
    for column in filter(None, header):
        if header.count(column) > 1:
            raise InputError(f"{name}, row {number}, has two columns named {column}.")
    return delimiter, number, header


def _records(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, because otherwise a quote left open swallows the rest of the table without a word.
    records = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(records, 1):
            yield number, [_trim(cell) for cell in cells]
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}, cannot be read ({error}); check its quotes.") from None


def _as_header(cells: list[str]) -> list[str]:
    return [" ".join(_trim(cell).lower().split()) for cell in cells]


def _trim(cell: str) -> str:
    # Pasting brings invisible marks along: Windows puts one before a path copied from a file's properties.
    return cell.strip().strip("\ufeff\u200b\u200e\u200f\u202a\u202c").strip()
