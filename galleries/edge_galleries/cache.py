"""This machine's cache of what can be worked out again: indexes, embeddings, graphs and timings."""

import contextlib
import hashlib
import logging
import os
import shutil
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec
import platformdirs

from edge_galleries.arrays import Arrays, pack, unpack
from edge_galleries.atomic import write_whole

log = logging.getLogger(__name__)

# Raise this when the same inputs start to give another cached value.
_REVISION = 1
_KEEP_SECONDS = 30 * 24 * 3600
_CHECKSUM_BYTES = 4


def cache_folder() -> Path:
    base = os.environ.get("SURFACE_EDGE_CACHE") or platformdirs.user_cache_dir("surface-edge")
    return Path(base) / "surface-edge-entries"


class Entry:
    """One cached value. A missing or damaged one reads as None, and a failure to store it is no error."""

    def __init__(self, kind: str, *key: object) -> None:
        digest = hashlib.sha256(msgspec.json.encode([_REVISION, *key])).hexdigest()
        self.path = cache_folder() / kind / f"{digest}.npz"

    def read(self) -> Arrays | None:
        try:
            data = self.path.read_bytes()
        except OSError:
            return None
        if len(data) <= _CHECKSUM_BYTES or _checksum(memoryview(data)[:-_CHECKSUM_BYTES]) != data[-_CHECKSUM_BYTES:]:
            return None
        arrays = unpack(data)  # A zip reader passes over the bytes after the archive.
        with contextlib.suppress(OSError):
            os.utime(self.path)
        return arrays

    def write(self, arrays: Arrays) -> None:
        try:
            data = pack(arrays)
            write_whole(self.path, data + _checksum(data))
        except OSError as error:
            log.debug("Not cached: %s", error)

    def get(self, build: Callable[[], Arrays]) -> Arrays:
        arrays = self.read()
        if arrays is None:
            arrays = build()
            self.write(arrays)
        return arrays


def _checksum(data: bytes | memoryview) -> bytes:
    """The archive's own checksums leave out its table of contents, where damage silently drops an array."""
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")


def forget(*kinds: str) -> None:
    for kind in kinds:
        shutil.rmtree(cache_folder() / kind, ignore_errors=True)


def forget_unused() -> None:
    """Deletes the entries that nothing has used for 30 days."""
    for path in cache_folder().glob("*/*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEEP_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
