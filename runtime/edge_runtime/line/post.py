"""One camera's place on the line: its frames in, and a shot out for each, whatever goes wrong."""

import logging
import threading
import time
from concurrent import futures
from dataclasses import replace
from datetime import datetime, timezone

from edge_galleries.errors import one_line
from edge_runtime.cameras.contract import Feed, Frame
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inspector import Inspector
from edge_runtime.line.contract import Shot
from edge_runtime.line.worker import Worker
from edge_runtime.results import Result

log = logging.getLogger(__name__)

POLL_S = 0.1  # No thread of the line waits longer before it looks up.
REPEAT_S = 1.0  # Trouble that lasts is reported this often.
STOPPED = "The station stopped before it had an answer."


class Post:
    def __init__(self, feed: Feed, inspector: Inspector, worker: Worker, halted: threading.Event) -> None:
        self.feed, self.name = feed, feed.name
        self.latest: Shot | None = None
        self.frames = self.dropped = 0
        self._inspector, self._worker, self._halted = inspector, worker, halted
        self._depths: dict[int | None, BitDepth] = {None: inspector.new_depth()}
        self._stated_depth = self._depths[None].bits
        self._passed_over = 0
        self._last_error = ""

    def read(self, timeout: float, after: float | None = None) -> Frame | None:
        frame = self.feed.read(timeout, after)
        if frame is None:
            return None
        self.dropped += frame.dropped
        frame, self._passed_over = replace(frame, dropped=frame.dropped + self._passed_over), 0
        return frame

    def pass_over(self, frame: Frame) -> None:
        """Counts a live frame that was read and will not be inspected."""
        self.dropped += 1
        self._passed_over += frame.dropped + 1

    def start(self, frame: Frame) -> futures.Future[Shot]:
        if frame.pixels is not None:
            return self._worker.submit(lambda: self._examine(frame))
        return finished(self.missed(frame.reason or "The frame was lost.", frame))

    def inspect(self, frame: Frame) -> Shot:
        """Waits for this camera's turn. A live camera then inspects its newest frame, which may be a later one."""
        if frame.pixels is None:
            return self.start(frame).result()
        with self._worker.turn() as waited:
            if waited and self.feed.live and (newer := self.read(0)):
                self.dropped += 1
                frame = replace(newer, dropped=newer.dropped + frame.dropped + 1)
            future = self.start(frame)
            # Nothing waits on a recording, so a slow machine may take its time.
            while not self._halted.is_set() and (self.feed.recorded or not self._worker.hung):
                if futures.wait([future], POLL_S).done:
                    return future.result()
        if futures.wait([future], 0 if self._halted.is_set() else REPEAT_S).done:
            return future.result()
        future.cancel()
        hung = f"The engine has given no answer for more than {self._worker.hung_s:g} s."
        return self.missed(STOPPED if self._halted.is_set() else hung, frame)

    def missed(self, reason: str, frame: Frame | None = None) -> Shot:
        version = self._inspector.bundle.version
        source = frame.source if frame else self.name
        result = Result(source=source, status="not_inspected", reason=reason, bundle=version, latency_ms=0.0)
        return Shot(self._stamped(result, frame), frame.pixels if frame else None)

    def crashed(self, error: Exception, frame: Frame | None = None) -> Shot:
        reason = f"An unexpected error stopped the inspection: {type(error).__name__}: {one_line(error, 200)}"
        if reason != self._last_error:
            log.error("%s: %s", self.name, reason)
        self._last_error = reason
        return self.missed(reason, frame)

    def _examine(self, frame: Frame) -> Shot:
        assert frame.pixels is not None
        try:
            result, nearest = self._inspector.examine(frame.pixels, frame.source, self._depth(frame), frame.number)
            self.frames += result.status != "not_inspected"
            return Shot(self._stamped(result, frame), frame.pixels, nearest)
        except Exception as error:  # One bad frame must not end the line.
            return self.crashed(error, frame)

    def _depth(self, frame: Frame) -> BitDepth:
        bits = None if self._stated_depth else frame.bits
        if bits not in self._depths:
            self._depths[bits] = BitDepth(bits)
        return self._depths[bits]

    def _stamped(self, result: Result, frame: Frame | None) -> Result:
        age = max(time.monotonic() - frame.taken, 0) if frame else 0
        taken = datetime.fromtimestamp(time.time() - age, timezone.utc).isoformat(timespec="milliseconds")
        return replace(
            result,
            camera=self.name,
            time=taken.replace("+00:00", "Z"),
            frame=frame.number if frame else None,
            dropped=frame.dropped if frame else None,
            age_ms=round(1000 * age, 2) if frame else None,
        )


def finished(shot: Shot) -> futures.Future[Shot]:
    future: futures.Future[Shot] = futures.Future()
    future.set_result(shot)
    return future
