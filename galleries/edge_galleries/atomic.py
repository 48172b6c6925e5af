"""File writes that leave the old content or the new, whenever the process dies."""

import os
import uuid
from pathlib import Path

PARTIAL = ".partial"
PARTIAL_PATTERN = r"\A[0-9a-f]{32}\.partial\Z"


def write_whole(path: Path, data: bytes, *, durable: bool = False) -> None:
    """With `durable`, the content also survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(uuid.uuid4().hex + PARTIAL)
    try:
        partial.write_bytes(data)
        if durable:
            flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        flush(path.parent)


def flush(path: Path) -> None:
    """Forces a file, or the names in a folder, onto the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
