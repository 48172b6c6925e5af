"""A file of whole lines that is appended to, and set aside under a number when it is full."""

import contextlib
import io
import logging
import os
import re
from pathlib import Path

from edge_runtime.outputs.formats import Format

log = logging.getLogger(__name__)

_BLOCK = 65536


class RotatingFile:
    """It is opened for each write, so it may be moved or deleted meanwhile, and its disk remounted."""

    def __init__(self, path: Path, form: Format, limit: float, keep: int | None) -> None:
        self.path, self._form, self._limit, self._keep = path, form, limit, keep

    def append(self, lines: list[bytes]) -> int:
        """Writes the first lines, as many as fit one file, and says how many. After an OSError it wrote none."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        header = self._form.header
        with self.path.open("a+b", buffering=0) as file:
            file.seek(0)
            if header.startswith(file.read(len(header))):  # Rows never go under other columns.
                size = self._mend(file)
                data, count = bytearray(b"" if size else header), 0
                for line in lines:
                    if size + len(data) + len(line) > self._limit and (count or size > len(header)):
                        break
                    data += line
                    count += 1
                if count or not lines:
                    _write_all(file, data, size)
                    return count
        self._rotate()
        return self.append(lines)

    def _mend(self, file: io.FileIO) -> int:
        """Leaves the file ending in a line break, and gives its size."""
        size = start = file.seek(0, os.SEEK_END)
        while start:
            block = min(start, _BLOCK)
            start = file.seek(start - block)
            if (after_break := file.read(block).rfind(b"\n") + 1) > 0:
                start += after_break
                break
        if start == size:
            return size
        file.seek(start)
        if self._form.torn(file.read(16 * _BLOCK)):
            file.truncate(start)
            log.warning("The last line of %s was cut short, and has been removed.", self.path.name)
            return start
        return size + file.write(b"\n")

    def _rotate(self) -> None:
        # By number and not by time, because a station without a clock battery starts in the past.
        stem, suffix = self.path.stem, self.path.suffix
        pattern = re.compile(rf"{re.escape(stem)}\.(0\d{{7}}){re.escape(suffix)}")
        older = sorted(
            (int(found[1]), each) for each in self.path.parent.iterdir() if (found := pattern.fullmatch(each.name))
        )
        self.path.rename(self.path.with_name(f"{stem}.{older[-1][0] + 1 if older else 1:08}{suffix}"))
        if self._keep:
            for _, path in older[: max(0, len(older) + 1 - self._keep)]:
                path.unlink(missing_ok=True)
                log.info("Deleted %s, to keep the newest %d.", path.name, self._keep)


def _write_all(file: io.FileIO, data: bytearray, size: int) -> None:
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
        os.fsync(file.fileno())
    except OSError:
        with contextlib.suppress(OSError):
            file.truncate(size)  # A full disk takes half a line.
        raise
