"""Where a camera's thread leaves frames and faults for its reader."""

import logging
import math
import threading
import time
from collections import deque
from dataclasses import replace

import numpy as np

from edge_runtime.cameras.contract import Frame

log = logging.getLogger(__name__)

_REMINDER_S = 1.0
_MOST_ENTRIES = 10_000


class Inbox:
    """The reading half of a Feed. Frames are numbered as they are read."""

    ended = recorded = False

    def __init__(self, source: str, name: str | None, live: bool) -> None:
        self.source, self.name, self.live = source, name or source, live
        self.fault: str | None = None
        self.waiting_bytes = 0
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Frame, int]] = deque()  # Each with how many times it is to be given.
        self._number = self._dropped = 0
        self._reminded = -math.inf

    def read(self, timeout: float, after: float | None = None) -> Frame | None:
        deadline = time.monotonic() + timeout
        after = after if self.live and after is not None else -math.inf
        with self._changed:
            while True:
                while self._waiting:
                    frame = self._take()
                    if frame.taken > after:
                        return self._numbered(frame)
                    self._dropped += not frame.fault
                now = time.monotonic()
                if self.fault and (now >= self._reminded + _REMINDER_S or after >= self._reminded):
                    return self._numbered(self._notice())
                if now >= deadline:
                    return None
                self._changed.wait(min(deadline, (self._reminded if self.fault else now) + _REMINDER_S) - now)

    def put(self, pixels: np.ndarray, taken: float, bits: int | None = None, source: str | None = None) -> None:
        with self._changed:
            if self.live:
                self._drop_waiting()
            self.waiting_bytes += pixels.nbytes
            self._add(Frame(source or self.source, 0, taken, pixels, bits=bits))

    def put_lost(self, reason: str, taken: float, count: int = 1, source: str | None = None) -> None:
        frame = Frame(source or self.source, 0, taken, None, reason)
        with self._changed:
            # A long run of losses is one entry, so that a reader who never comes back cannot fill the memory.
            if len(self._waiting) >= _MOST_ENTRIES and self._waiting[-1][0].reason == reason:
                frame, earlier = self._waiting.pop()
                count += earlier
            self._add(frame, count)

    def pass_over(self, count: int = 1) -> None:
        """A live camera had newer frames than the one that waits, and did not send them."""
        with self._changed:
            self._drop_waiting()
            self._dropped += count

    def set_fault(self, reason: str | None) -> None:
        with self._changed:
            before, self.fault = self.fault, reason
            if reason and not before:  # Even a fault that is over before the next read is told.
                if self.live:
                    self._drop_waiting()
                    self._waiting.clear()
                self._add(self._notice())
        if reason and reason != before:
            log.warning("%s", reason)
        elif before and not reason:
            log.info("%s is back.", self.name)

    def _add(self, frame: Frame, count: int = 1) -> None:
        self._waiting.append((frame, count))
        self._changed.notify()

    def _take(self) -> Frame:
        frame, count = self._waiting.popleft()
        if count > 1:
            self._waiting.appendleft((frame, count - 1))
        self.waiting_bytes -= 0 if frame.pixels is None else frame.pixels.nbytes
        return frame

    def _drop_waiting(self) -> None:
        if self._waiting and not self._waiting[-1][0].fault:
            self._waiting.pop()
            self._dropped, self.waiting_bytes = self._dropped + 1, 0

    def _notice(self) -> Frame:
        return Frame(self.source, 0, time.monotonic(), None, self.fault, fault=True)

    def _numbered(self, frame: Frame) -> Frame:
        frame = replace(frame, number=self._number + self._dropped, dropped=self._dropped)
        self._number, self._dropped = frame.number + 1, 0
        if frame.fault:
            self._reminded = time.monotonic()
        return frame
