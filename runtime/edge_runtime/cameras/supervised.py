"""A camera in a process of its own, which is replaced when it hangs: nothing else frees a stuck read."""

import logging
import threading
import time

import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.cameras.contract import Frame
from edge_runtime.cameras.controls import Control
from edge_runtime.cameras.inbox import Inbox
from edge_runtime.cameras.messages import Demand, Failed, Grabbed, Idle, Late, Lost, Opened, Report, Start
from edge_runtime.cameras.process import CameraProcess
from edge_runtime.cameras.repeats import Repeats
from edge_runtime.cameras.settings import CameraSettings

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 512_000_000  # Of triggered frames.
_SILENCE_S, _SILENT_FRAMES = 2.0, 2.5
_OPENING_S = 12.0  # Some encoders send a key frame only every ten seconds.
_FIRST_FRAME_S = 5.0  # How long a line waits for a camera before it starts without.
_TICK_S, _RESTART_S, _CLOSING_S = 0.1, 0.2, 3.0
_LATE = "its frames come late, because the network or this computer cannot keep up"


class SupervisedFeed(Inbox):
    def __init__(self, settings: CameraSettings, driver: str, address: str, source: str, must_open: bool) -> None:
        super().__init__(source, settings.name, live=not settings.trigger_line)
        self.controls: list[Control] = []  # As they were last read back.
        self._settings, self._start, self._must_open = settings, Start(driver, address, settings), must_open
        self._repeats = Repeats(settings.frozen_s if self.live else 0)
        self._process: CameraProcess | None = None
        self._supervisor = threading.Thread(target=self._supervise, name=f"camera {self.name}", daemon=True)
        self._answered, self._closing = threading.Event(), threading.Event()
        self._refusal: str | None = None
        self._running = self._has_run = False
        self._interval, self._given, self._busy = 0.0, 0.0, 0.0
        self._expect_opening()

    def __enter__(self) -> "SupervisedFeed":
        self._supervisor.start()
        try:
            if not self._answered.wait(None if self._must_open else _FIRST_FRAME_S):
                self._fail("it has not answered yet")
            if self._refusal:
                raise InputError(self._refusal)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        if self._supervisor is not threading.current_thread():  # The garbage collector may close a Camera from it.
            self._supervisor.join(_CLOSING_S)

    def read(self, timeout: float, after: float | None = None) -> Frame | None:
        if self._given:
            self._busy, self._given = time.monotonic() - self._given, 0
        frame = super().read(0, after)
        if frame is None:
            self._demand(Demand())
            frame = super().read(timeout, after)
        if frame is not None:
            # The reader will probably be away as long as last time, and want the newest frame when it is back.
            self._given = now = time.monotonic()
            self._demand(Demand(now + 0.8 * self._busy - 1.5 * self._interval, now + 2 * self._busy + self._interval))
        return frame

    def _demand(self, demand: Demand) -> None:
        if self.live and self._running and (process := self._process):
            process.demand(demand)

    def _supervise(self) -> None:
        while not self._closing.is_set():
            try:
                self._run_process()
            except OSError as error:
                self._fail(f"its process cannot be started ({error.strerror})")
            self._closing.wait(_RESTART_S)

    def _run_process(self) -> None:
        self._expect_opening()
        self._process = process = CameraProcess(self._start)
        receiver = threading.Thread(target=self._receive, args=[process], daemon=True)
        receiver.start()
        cause, overdue = None, False
        while not cause and not self._closing.wait(_TICK_S):
            # Twice, because after a pause of this whole process the receiver has reports to catch up on.
            was_overdue, overdue = overdue, time.monotonic() > self._deadline
            if not receiver.is_alive():
                cause = "its process ended" if self._running or not self.fault else ""
                break
            if overdue and was_overdue:
                cause = self._silence
            elif self._running and self._repeats.frozen(time.monotonic()):
                cause = "it is frozen, and gives one picture again and again (frozen_s: 0 allows that)"
        with self._changed:
            self._process = None
            if cause:
                self._fail(cause)
        process.stop()

    def _receive(self, process: CameraProcess) -> None:
        for report, pixels in process.reports():
            with self._changed:
                if self._process is process:  # What a process says once it is given up for lost is stale.
                    self._hear(report, pixels)

    def _hear(self, report: Report, pixels: np.ndarray | None) -> None:
        match report:
            case Opened():
                self._expect_opening()
                self._repeats.connected(report.noisy, time.monotonic())
                self._tell_controls(report.controls)
                self._silence = "it gives no frames"
            case Failed():
                self._fail(report.cause)
                self._expect_opening()
            case Idle():
                self._expect_more()
                self._recover()
            case Late() | Lost() if self.live:
                self._silence = report.cause if isinstance(report, Lost) else _LATE
                if self._running:
                    self.pass_over(report.count if isinstance(report, Lost) else 1)
            case Lost():
                self._expect_more()
                self._recover()
                taken = report.taken - self._settings.delay_ms / 1000
                self.put_lost(f"A frame of {self.name} was lost: {report.cause}.", taken, report.count)
            case Grabbed():
                self._interval = report.interval
                self._expect_more()
                self._accept(report, pixels)

    def _accept(self, report: Grabbed, pixels: np.ndarray | None) -> None:
        taken = report.taken - self._settings.delay_ms / 1000
        if report.key:
            self._repeats.see_key_frame()
        if report.layout:
            self._repeats.see(report.layout.digest, time.monotonic())
        if pixels is None or not report.layout or self._repeats.stale:
            self.pass_over()
            return
        self._recover()
        if self.live or self.waiting_bytes < MOST_WAITING_BYTES:
            self.put(pixels, taken, report.layout.bits)
        else:
            self.put_lost(f"A frame of {self.name} was lost: triggers come faster than they are inspected.", taken)

    def _expect_opening(self) -> None:
        self._running, self._silence = False, "it does not answer"
        self._deadline = time.monotonic() + max(_OPENING_S, 4 * (self._settings.timeout_s or 0))

    def _expect_more(self) -> None:
        limit = self._settings.timeout_s or max(_SILENCE_S, _SILENT_FRAMES * self._interval)
        self._running, self._silence = True, "it has stopped sending frames" if self.live else "it does not answer"
        self._deadline = time.monotonic() + limit

    def _recover(self) -> None:
        self._has_run = True
        self.set_fault(None)
        self._answered.set()

    def _fail(self, cause: str) -> None:
        reason = f"{self.name} is lost: {cause}." if self._running else f"Cannot open {self.name}: {cause}."
        if self._must_open and not self._has_run:
            self._refusal = self._refusal or reason
        else:
            self.set_fault(reason)
        self._answered.set()

    def _tell_controls(self, controls: list[Control]) -> None:
        if controls == self.controls:
            return
        self.controls = controls
        if taken := [str(control) for control in controls if control.taken]:
            log.info("%s has %s.", self.name, ", ".join(taken))
        for control in controls:
            if not control.taken:
                log.warning("%s %s.", self.name, control)
