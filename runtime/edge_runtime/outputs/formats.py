"""A result as one line of a file."""

import codecs
import csv
import json
import re
from collections.abc import Iterable
from typing import Protocol

from edge_runtime.escaping import text_cell
from edge_runtime.line.defect_words import count_defects, first_defect
from edge_runtime.results import Result, Roughness

# Where Excel splits at semicolons, it does so inside these quotes too.
_SECOND_CELL = re.compile(r';(?=[\s"]*[=+\-@＝＋－＠])')
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Format(Protocol):
    name: str
    header: bytes

    def line(self, result: Result) -> bytes: ...

    def torn(self, tail: bytes) -> bool:
        """Whether what follows a file's last line break is a line of ours that was cut short."""


class JsonLines:
    name, header = "jsonl", b""

    def line(self, result: Result) -> bytes:
        return json.dumps(result.to_dict()).encode() + b"\n"

    def torn(self, tail: bytes) -> bool:
        try:
            json.loads(tail.decode())
        except ValueError:
            return tail.startswith((b"{", b"\0"))  # After a power cut, a file can end in zeros.
        return False


class Csv:
    name = "csv"
    _COLUMNS = (
        "time,camera,frame,part,recipe,verdict,status,label,score,confidence,novelty,grade,ra_um,"
        "failed,reason,source,latency_ms,bundle,anomaly,defects,defect_area,defect"
    )
    header = codecs.BOM_UTF8 + _COLUMNS.encode() + b"\r\n"  # Without the mark, Excel guesses another encoding.

    def line(self, result: Result) -> bytes:
        label, score = (result.top_k[0].label, result.top_k[0].score) if result.top_k else (None, None)
        roughness = result.roughness or Roughness()
        return _row(
            (
                *(result.time, result.camera, result.frame, result.part, result.recipe, result.verdict, result.status),
                *(label, score, result.confidence, result.novelty, roughness.grade, roughness.ra_um),
                *(" ".join(result.failed), result.reason or roughness.reason, result.source),
                *(result.latency_ms, result.bundle, result.anomaly, count_defects(result)),
                *(result.defects[0].area if result.defects else None, first_defect(result) or ""),  # Text ends a row.
            )
        )

    def torn(self, tail: bytes) -> bool:
        try:
            cells = next(csv.reader([tail.decode()], strict=True))
        except (ValueError, csv.Error):
            return True
        return len(cells) != self._COLUMNS.count(",") + 1 or not tail.rstrip().endswith(b'"')


def _row(cells: Iterable[str | float | None]) -> bytes:
    return ",".join(map(_cell, cells)).encode(errors="backslashreplace") + b"\r\n"


def _cell(value: str | float | None) -> str:
    """Text is always quoted and on one line, which is what lets a torn row be told from a whole one."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = _CONTROL.sub(lambda control: repr(control[0])[1:-1], _SECOND_CELL.sub(r"\\x3b", value))
    return '"{}"'.format(text_cell(text, "'").replace('"', '""'))
