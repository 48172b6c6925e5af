"""One camera's place on the line: its frames in, and a shot out for each, whatever goes wrong."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from dataclasses import replace
from datetime import datetime, timezone

from edge_galleries.errors import one_line
from edge_runtime.cameras.contract import Feed, Frame
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.line.contract import Shot
from edge_runtime.line.versions import Version, Versions
from edge_runtime.line.worker import Worker
from edge_runtime.results import Result

log = logging.getLogger(__name__)

POLL_S = 0.1  # No thread of the line waits longer before it looks up.
REPEAT_S = 1.0  # Trouble that lasts is reported this often.
STOPPED = "The station stopped before it had an answer."


class Post:
    def __init__(self, feed: Feed, versions: Versions, worker: Worker, halted: threading.Event) -> None:
        self.feed, self.name = feed, feed.name
        self.latest: Shot | None = None
        self.frames = self.dropped = 0
        self._versions, self._worker, self._halted = versions, worker, halted
        self._depths: dict[tuple[int | None, int | None], BitDepth] = {}
        self._stated_depth = versions.current.inspector.new_depth().bits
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

    def start(self, frame: Frame, version: Version) -> futures.Future[Shot]:
        if frame.pixels is not None:
            return self._worker.submit(lambda: self._examine(frame, version))
        return finished(self.missed(frame.reason or "The frame was lost.", frame, version))

    def inspect(self, frame: Frame) -> Shot:
        with self.inspecting(frame) as shot:
            return shot

    @contextlib.contextmanager
    def inspecting(self, frame: Frame) -> Iterator[Shot]:
        """Waits for this camera's turn, and keeps it while the block has a true result.

        A live camera inspects its newest frame, which may be a later one.
        """
        if frame.pixels is None:
            yield self.start(frame, self._versions.current).result()
            return
        with self._worker.turn() as waited:
            if waited and self.feed.live and (newer := self.read(0)):
                self.dropped += 1
                frame = replace(newer, dropped=newer.dropped + frame.dropped + 1)
            future = self.start(frame, self._versions.current)
            # Nothing waits on a recording, so a slow machine may take its time.
            while not self._halted.is_set() and (self.feed.recorded or not self._worker.hung):
                if futures.wait([future], POLL_S).done:
                    yield future.result()
                    return
        if futures.wait([future], 0 if self._halted.is_set() else REPEAT_S).done:
            yield future.result()
            return
        future.cancel()
        hung = f"The engine has given no answer for more than {self._worker.hung_s:g} s."
        yield self.missed(STOPPED if self._halted.is_set() else hung, frame)

    def missed(self, reason: str, frame: Frame | None = None, version: Version | None = None) -> Shot:
        name, source = (version or self._versions.current).name, frame.source if frame else self.name
        result = Result(source=source, status="not_inspected", reason=reason, bundle=name, latency_ms=0.0)
        return Shot(self._stamped(result, frame), frame.pixels if frame else None)

    def crashed(self, error: Exception, frame: Frame | None = None, version: Version | None = None) -> Shot:
        reason = f"An unexpected error stopped the inspection: {type(error).__name__}: {one_line(error, 200)}"
        if reason != self._last_error:
            log.error("%s: %s", self.name, reason)
        self._last_error = reason
        return self.missed(reason, frame, version)

    def _examine(self, frame: Frame, version: Version) -> Shot:
        assert frame.pixels is not None
        try:
            depth = self._depth(frame, version)
            result, insight = version.inspector.examine(frame.pixels, frame.source, depth, frame.number)
            self.frames += result.status != "not_inspected"
            return Shot(self._stamped(result, frame), frame.pixels, insight, version.recipes)
        except Exception as error:  # One bad frame must not end the line.
            return self.crashed(error, frame, version)

    def _depth(self, frame: Frame, version: Version) -> BitDepth:
        bits = None if self._stated_depth else frame.bits
        key = bits, version.inspector.view.bit_depth  # What a camera has shown of its depth outlasts a version.
        if key not in self._depths:
            self._depths[key] = BitDepth(bits) if bits else version.inspector.new_depth()
        return self._depths[key]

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
