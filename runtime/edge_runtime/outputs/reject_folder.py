"""A folder of images and their results that stays within a quota."""

import errno
import re
import shutil
import tempfile
import zlib
from collections import defaultdict, deque
from pathlib import Path

from edge_galleries.atomic import PARTIAL_PATTERN, write_whole
from edge_runtime.escaping import name_hint
from edge_runtime.line.defect_words import first_defect
from edge_runtime.results import Result

_SUFFIXES = (".json", ".jpg", ".png")
_BLOCK = 4096  # What the smallest file takes on most disks.
# A name ends in a checksum of the rest, so a file that somebody added, copied or renamed is never taken for ours.
_OURS = re.compile(r"((\d{9,})_.*)_([0-9a-f]{8})")


class RejectFolder:
    def __init__(self, path: Path, quota: float, min_free: float) -> None:
        self.path, self._quota, self._min_free = path, quota, min_free
        self._saved: deque[tuple[str, int]] = deque()  # Each stem and its size, oldest first.
        self._used = self._number = 0

    def open(self) -> None:
        """Takes over what earlier runs saved."""
        self.path.mkdir(parents=True, exist_ok=True)
        sizes: dict[tuple[int, str], int] = defaultdict(int)
        for file in self.path.iterdir():
            found = _OURS.fullmatch(file.stem)
            if found and found[3] == _checksum(found[1]) and file.suffix in _SUFFIXES and file.is_file():
                sizes[int(found[2]), file.stem] += _on_disk(file.stat().st_size)
            elif re.match(PARTIAL_PATTERN, file.name):
                file.unlink()
        for (self._number, stem), size in sorted(sizes.items()):
            self._saved.append((stem, size))
            self._used += size
        self._make_room(0)
        tempfile.TemporaryFile(dir=self.path).close()  # A read-only folder shows now, and not at the first reject.

    def check_space(self, size: int = 0) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.path).free - size < self._min_free:
            raise OSError(errno.ENOSPC, "the disk has less than min_free_mb left")

    def save(self, result: Result, image: bytes, suffix: str, text: bytes) -> None:
        size = _on_disk(len(image)) + _on_disk(len(text))
        if size > self._quota:
            raise OSError(errno.EFBIG, "one image is larger than quota_mb")
        self.check_space(size)
        self._make_room(size)
        stem = _stem(self._number + 1, result)
        try:
            write_whole(self.path / f"{stem}.json", text)  # First, so that whoever sees an image finds its result.
            write_whole(self.path / f"{stem}{suffix}", image)
        except OSError:
            self._delete(stem)
            raise
        self._saved.append((stem, size))
        self._used += size
        self._number += 1

    def _make_room(self, size: int) -> None:
        while self._saved and self._used + size > self._quota:
            self._delete(self._saved[0][0])
            self._used -= self._saved.popleft()[1]

    def _delete(self, stem: str) -> None:
        for suffix in reversed(_SUFFIXES):
            (self.path / f"{stem}{suffix}").unlink(missing_ok=True)


def _stem(number: int, result: Result) -> str:
    """The number gives the order, because the clock may be set back."""
    answer = result.top_k[0].label if result.top_k and result.status == "ok" else result.status
    words = (re.sub("[-:]", "", result.time or "")[:15], result.camera, result.part, answer, first_defect(result))
    start = "_".join([f"{number:09}", *(name_hint(word) for word in words if word)])
    return f"{start}_{_checksum(start)}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
