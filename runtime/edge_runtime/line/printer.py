"""Standard output and the log, written so that a reader who stalls or leaves cannot stop a live line."""

import io
import logging
import os
import threading
import time
from collections import deque
from typing import TextIO

from edge_runtime.line.post import POLL_S

log = logging.getLogger(__name__)

_MOST_BYTES = 8_000_000
_MOST_AHEAD = 64_000  # Of a line that waits for its reader.
_FLUSH_S = 2.0


class Printer(io.TextIOBase):
    """A stream that never waits for its reader unless `patient` is set. When it is full, it drops the oldest lines.

    With a `name`, it tells the log of lines that it loses.
    """

    def __init__(self, stream: TextIO, name: str | None = None) -> None:
        self.patient = False
        self.error: OSError | None = None  # Of the last write.
        self.lost = 0
        self._descriptor, self._encoding, self._name = stream.fileno(), stream.encoding, name
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        self._bytes = 0  # With the line that is being written.
        threading.Thread(target=self._work, name="printer", daemon=True).start()

    def write(self, text: str) -> int:
        data = text.encode(self._encoding, "backslashreplace")
        with self._changed:
            while self.patient and self._bytes > _MOST_AHEAD:
                self._changed.wait(POLL_S)
            self._lines.append(data)
            self._bytes += len(data)
            dropped = 0
            while self._bytes > _MOST_BYTES and len(self._lines) > 1:
                self._bytes, dropped = self._bytes - len(self._lines.popleft()), dropped + 1
            self._changed.notify_all()
        self._lose(dropped, "nothing is reading it")
        return len(text)

    def drain(self) -> None:
        """Waits for the reader: for a moment, or for as long as `patient` is set."""
        until = time.monotonic() + _FLUSH_S
        with self._changed:
            while self._bytes and (self.patient or time.monotonic() < until):
                self._changed.wait(POLL_S)
            lost = self.lost + len(self._lines)
        if lost and self._name and not isinstance(self.error, BrokenPipeError):
            log.warning("%s missed %d lines.", self._name, lost)

    def _lose(self, count: int, why: object) -> None:
        if count and not self.lost and self._name:
            log.warning("%s is missing lines: %s.", self._name, why)
        self.lost += count

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                data = left = self._lines.popleft()
            try:
                # Not through the stream, whose lock a stalled write would hold when Python ends.
                while left:
                    left = left[os.write(self._descriptor, left) :]
                self.error = None
            except OSError as error:
                self.error = error
                self._lose(not isinstance(error, BrokenPipeError), error.strerror)
            with self._changed:
                self._bytes -= len(data)
                self._changed.notify_all()
