"""Waiting for each of a watched folder's files to be whole, and taking it once."""

import itertools
import os
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.cameras.ledger import Ledger, Version
from edge_runtime.inputs.formats import PNG_MAGIC
from edge_runtime.inputs.images import decode_image, read_file
from edge_runtime.inputs.names import as_text, natural_key

_QUIET_S = 0.03
_RETRY_S = 0.25
_CHANGING = 12  # A file may go on changing for this many times the patience.
_MOST_AHEAD = 256
_UNWRITTEN = bytes(64)


@dataclass
class Arrival:
    name: str
    inode: int
    version: Version
    taken: float
    seen: float
    changed: float
    due: float = 0  # When to look at it next.
    settled: bool = False
    pixels: np.ndarray | None = None
    reason: str | None = None


class Arrivals:
    """Files are given in the order in which they appeared, because each stands for a part on a belt."""

    def __init__(self, folder: Path, ledger: Ledger, patience_s: float) -> None:
        self._folder, self._ledger, self._patience_s = folder, ledger, patience_s
        self._prefix = f"{folder}{os.sep}"
        self.pending: dict[str, Arrival] = {}
        self._by_inode: dict[int, Arrival] = {}
        self._new: list[Arrival] = []
        self._queue: deque[Arrival] = deque()

    def notice(self, name: str, dated: bool = False) -> None:
        """With `dated`, the file may have come long ago, so its own date says when."""
        status = None if name in self.pending else self._status(name)
        if status is None or (version := Version.of(status)).same_status(self._ledger.get(name)):
            return
        now, age = time.monotonic(), max(time.time() - status.st_mtime, 0) if dated else 0
        arrival = self._by_inode.get(status.st_ino)
        if arrival and status.st_ino and not self._status(arrival.name):  # It was renamed, and keeps its place.
            del self.pending[arrival.name]
            arrival.name = name
        else:
            arrival = self._by_inode[status.st_ino] = Arrival(name, status.st_ino, version, now - age, now, now)
            self._new.append(arrival)
        self.pending[name] = arrival

    def look(self, room: int, seconds: float) -> None:
        """Reads the files that have become whole, up to about `room` bytes of pixels."""
        self._new.sort(key=lambda each: (each.version.modified, natural_key(each.name)))  # A sweep has no order.
        for arrival, taken in zip(self._new, sorted(each.taken for each in self._new), strict=True):
            arrival.taken = taken
        self._queue += self._new
        self._new.clear()
        end = time.monotonic() + seconds
        for arrival in itertools.islice(self._queue, _MOST_AHEAD):
            now = time.monotonic()
            if not arrival.settled and now >= arrival.due and self._settle(arrival, now):
                arrival.settled = True
                self._ledger.hold(arrival.name, arrival.version)
                del self.pending[arrival.name]
                if self._by_inode.get(arrival.inode) is arrival:
                    del self._by_inode[arrival.inode]
            room -= 0 if arrival.pixels is None else arrival.pixels.nbytes
            if room <= 0 or now > end:
                return

    def finished(self) -> Iterator[Arrival]:
        """Those whose turn has come, each with pixels or a reason."""
        while self._queue and self._queue[0].settled:
            arrival = self._queue.popleft()
            if arrival.pixels is None and arrival.reason is None:
                self._ledger.done(arrival.name, arrival.version)
            else:
                yield arrival

    def be_patient(self) -> None:
        """Starts every wait again, since no file could grow while its share was away."""
        now = time.monotonic()
        for arrival in self.pending.values():
            arrival.seen = arrival.changed = now

    def _settle(self, arrival: Arrival, now: float) -> bool:
        """Whether the wait is over. With neither pixels nor a reason, the file was nothing new."""
        path, status = self._folder / arrival.name, self._status(arrival.name)
        if status and not (version := Version.of(status)).same_status(arrival.version):
            if now - arrival.changed > self._patience_s:  # It lay in a backlog, and only now starts to change.
                arrival.seen = now
            arrival.version, arrival.changed = version, now
            if now - arrival.seen > _CHANGING * self._patience_s:
                arrival.reason = f"{as_text(path)} keeps changing, and is never whole for long enough to be read."
            return bool(arrival.reason)
        if now - arrival.changed < _QUIET_S:
            return False
        last_chance = now - arrival.changed >= self._patience_s
        arrival.due = now + min(now - arrival.changed, _RETRY_S)
        try:
            if not status:
                raise InputError(f"{as_text(path)} was removed before it could be read.")
            data = read_file(path)
            if not (status := self._status(arrival.name)) or not arrival.version.same_status(Version.of(status)):
                return False
            arrival.version = arrival.version._replace(checksum=zlib.crc32(data))
            if self._is_known(arrival):
                return True
            # A copy from Windows has its full size from the start, and only JPEG and PNG mark their end.
            if data.endswith(_UNWRITTEN) and not data.startswith((b"\xff\xd8", PNG_MAGIC)) and not last_chance:
                return False
            arrival.pixels = decode_image(data, str(path))
        except InputError as error:
            if not last_chance:
                return False
            self._folder.stat()  # If the share has gone, it is no fault of this file's.
            arrival.reason = str(error)
        return True

    def _is_known(self, arrival: Arrival) -> bool:
        """A new owner, a date put back or a new name makes no new picture."""
        version, before = arrival.version, self._ledger.get(arrival.name)
        if before and before.checksum is None:  # It was skipped at the start, unread.
            return version[:2] == before[:2]
        if before and before.checksum == version.checksum:
            return version.modified <= before.modified
        return any(not self._status(name) for name in self._ledger.names_of(version))

    def _status(self, name: str) -> os.stat_result | None:
        try:
            return os.stat(self._prefix + name)  # noqa: PTH116 (A Path would double the cost of a sweep.)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
