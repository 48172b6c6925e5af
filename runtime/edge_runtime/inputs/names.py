"""File names and labels as text that can be compared, stored and printed."""

import re
import unicodedata
from pathlib import PurePath

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def as_text(name: str | PurePath) -> str:
    """NFC, because macOS spells accents apart. A byte of a file name that is not UTF-8 becomes %XX."""
    text = re.sub("[\ud800-\udfff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", str(name))
    return unicodedata.normalize("NFC", text).strip()


def as_line(text: str) -> str:
    """For a label or a group: a no-break space, a wrapped cell or a terminal's escape code makes no second one."""
    return " ".join(_CONTROLS.sub(" ", _ESCAPES.sub("", as_text(text))).split())


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10, and the same way on every system."""
    pieces = re.split(r"(\d+)", as_text(name).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
