"""What `edge-gallery taught` calls the files that it writes."""

from pathlib import PurePosixPath

from edge_runtime.escaping import file_name
from edge_runtime.gallery.contents import SHORT_HASH
from edge_runtime.inputs.formats import SUFFIXES

_LONGEST_NAME = 50  # Characters, each of up to four bytes.


def short_name(text: str) -> str:
    return file_name(text)[:_LONGEST_NAME].rstrip(". ")


def unique_name(photo: str, sha256: str) -> str:
    """The hash keeps apart two photos of one name, also when several stations' folders are merged."""
    name = PurePosixPath(photo)
    stem, suffix = (name.stem, name.suffix) if name.suffix.lower() in SUFFIXES else (name.name, ".png")
    return f"{short_name(stem or 'photo')}-{sha256[:SHORT_HASH]}{suffix}"
