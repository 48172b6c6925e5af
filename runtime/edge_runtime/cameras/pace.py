"""Telling a live camera's new frames from those that lay in a buffer, here or on the way."""

import math
import statistics
from collections import deque

MOST_LAG_S = 0.3
_CALM_S = 0.3  # A backlog comes as a burst. This long without one, and it is over.
_JUMP_S = 0.1
_DRIFT = 0.005  # How much slower than ours a camera's clock may run.


class Pace:
    """One connection's timing. It holds no clock, and all times are in seconds."""

    def __init__(self, opened: float) -> None:
        self.queued = 0  # How many frames in a row were there already when we asked.
        self._gaps: deque[float] = deque(maxlen=5)
        self._last: float | None = None
        self._empty = self._burst = opened  # When the buffers here were last empty, and when a burst was last seen.
        self._least_delay = self._marked_delay = math.inf
        self._stream_time = -math.inf

    @property
    def interval(self) -> float:
        return statistics.median_high(self._gaps) if self._gaps else 0

    def arrival(self, now: float, waited: bool, stream_time: float | None) -> float | None:
        """When a frame grabbed `now` would have come had nothing held it up. None if it is, or may be, too old."""
        gap = 0 if self._last is None else now - self._last
        self.queued = 0 if waited else self.queued + 1
        self._empty = now if waited else self._empty
        arrival = self._empty
        if stream_time is not None and stream_time != self._stream_time:
            self._stream_time = stream_time
            arrival = min(arrival, now - self._lag(now, now - stream_time, gap))
        elif self._last is None or (self._gaps and gap > max(_CALM_S, 3 * self.interval)):
            self._burst = now  # What follows a stall was probably taken during it.
        if waited and self._last is not None:
            self._gaps.append(gap)
        self._last = now
        is_new = self._gaps and now - self._burst >= _CALM_S and now - arrival <= MOST_LAG_S
        return arrival if is_new else None

    def _lag(self, now: float, delay: float, gap: float) -> float:
        """The two clocks differ by an unknown amount, so a frame's delay is measured from the least so far."""
        self._least_delay = min(self._least_delay + _DRIFT * gap, delay)
        self._marked_delay = max(self._marked_delay - _DRIFT * gap, self._least_delay)
        if delay < self._marked_delay - _JUMP_S:  # The stream runs faster than time, so it is catching up.
            self._marked_delay, self._burst = delay, now
        return delay - self._least_delay
