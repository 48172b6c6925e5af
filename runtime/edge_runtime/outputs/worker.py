"""A thread that does an output's waiting, so that the line never does."""

import threading
import time
from collections.abc import Callable

from edge_runtime.outputs.faults import Faults, cause

FLUSH_S = 3.0  # The longest that leaving waits for a disk or a broker.
STUCK_S = 5.0


class Worker:
    """Calls `turn` when woken, at least every `period` seconds, and once more when stopped.

    If a turn raises, the fault is `failure` and the cause, until a turn does not.
    """

    def __init__(self, turn: Callable[[], None], faults: Faults, failure: str, period: float = 1.0) -> None:
        self._turn, self._faults, self._failure, self._period = turn, faults, failure, period
        self._woken, self.stopping = threading.Event(), threading.Event()
        self._began: float | None = None
        self._thread = threading.Thread(target=self._run, name="output", daemon=True)  # A dead disk never lets go.

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self.stopping.set()
        self.wake()
        self._thread.join(FLUSH_S)

    def check(self) -> None:
        """A thread that hangs in a write cannot report it, so whoever asks for the fault does."""
        began = self._began
        if began is not None and time.monotonic() - began > STUCK_S:
            self._faults.report("disk", f"{self._failure}: the disk does not answer.")

    def _run(self) -> None:
        last = False
        while not last:
            self._woken.clear()
            last, self._began = self.stopping.is_set(), time.monotonic()
            try:
                self._turn()
            except Exception as error:
                self._began = None
                self._faults.report("disk", f"{self._failure}: {cause(error)}.")
                self.stopping.wait(self._period)
            else:
                self._began = None
                self._faults.clear("disk")
                if not last:
                    self._woken.wait(self._period)
