"""A camera's own process. It grabs every frame so that none queues up, and converts only those that may be read."""

import contextlib
import os
import pkgutil
import signal
import sys
import threading
import time

import msgspec

from edge_galleries.errors import InputError
from edge_runtime.cameras import messages, repeats
from edge_runtime.cameras.driver import CameraError, Driver, Grab
from edge_runtime.cameras.messages import Demand, Failed, Grabbed, Late, Layout, Opened, Report, SharedFrame, Start
from edge_runtime.cameras.pace import Pace
from edge_runtime.inputs.images import check_frame

CLOSING_S = 0.5
_RETRY_S = 0.5
_ATTEMPTS = 200  # Then a new process takes over, without whatever the failed attempts leaked.
_SAMPLE_S = 0.25  # One frame is converted this often in any case, to see that the picture changes.
_MOST_QUEUED = 1


class Worker:
    def __init__(self) -> None:
        # Libraries print addresses with their passwords, so the standard streams are moved out of their way.
        self._reports = os.fdopen(os.dup(1), "wb", buffering=0)
        self._shared = SharedFrame(os.fdopen(os.dup(2), "r+b", buffering=0))
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        self._start = msgspec.json.decode(sys.stdin.buffer.readline(), type=Start)
        self._demand = Demand()
        self._copied, self._closing = threading.Semaphore(), threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self) -> None:
        for _ in range(_ATTEMPTS):
            try:
                kind = pkgutil.resolve_name(self._start.driver)
                with contextlib.closing(kind(self._start.address, self._start.settings)) as driver:
                    self._report(Opened(driver.controls, driver.noisy))
                    self._grab_all(driver)
            except (CameraError, InputError) as error:
                self._report(Failed(str(error).rstrip(".")))
            except Exception as error:  # Its text might hold the address.
                self._report(Failed(f"its driver failed with {type(error).__module__}.{type(error).__name__}"))
            if self._closing.wait(_RETRY_S):
                return

    def _grab_all(self, driver: Driver) -> None:
        pace, sampled = Pace(time.monotonic()), 0.0
        while not self._closing.is_set():
            sleeps = _sleeps()
            grab = driver.grab()
            now, waited = time.monotonic(), sleeps is None or _sleeps() != sleeps
            if not isinstance(grab, Grab):
                self._report(grab)
            elif self._start.settings.trigger_line:
                self._report(Grabbed(grab.taken or now, grab.key, 0, self._share(driver)))
            elif (arrival := pace.arrival(now, waited, grab.stream_time)) is None:
                self._report(Late())
            else:
                demand, layout = self._demand, None
                wanted = demand.start <= now <= (demand.end or now) or now - sampled > _SAMPLE_S
                if wanted and pace.queued <= _MOST_QUEUED:  # Or else catching up comes first.
                    layout, sampled = self._share(driver), now
                self._report(Grabbed(min(arrival, grab.taken or now), grab.key, pace.interval, layout))

    def _share(self, driver: Driver) -> Layout:
        pixels, bits = driver.pixels()
        pixels = check_frame(pixels, "its frame")
        layout = Layout(pixels.shape, pixels.dtype.name, bits, repeats.digest(pixels))
        room = self._shared.view(layout)
        self._copied.acquire()
        room[...] = pixels
        return layout

    def _report(self, report: Report) -> None:
        with contextlib.suppress(OSError):  # The station has gone, and _listen knows.
            self._reports.write(messages.line(report))

    def _listen(self) -> None:
        """The input ends when the station closes the camera, and also when the station is killed."""
        try:
            for line in sys.stdin.buffer:
                self._demand = msgspec.json.decode(line, type=Demand)
                if self._demand.copied:
                    self._copied.release()
        finally:
            self._closing.set()
            self._copied.release()
            time.sleep(CLOSING_S)  # A camera that is closed in good order can be opened again at once.
            os._exit(0)


def _sleeps() -> int | None:
    """How often this thread has had to wait. Timing a grab would mistake a busy processor for an empty buffer."""
    if sys.platform != "linux":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to every process, and the station closes first.
    try:
        Worker().run()
    finally:
        os._exit(0)  # The interpreter's own exit would wait for the thread that reads the input.
