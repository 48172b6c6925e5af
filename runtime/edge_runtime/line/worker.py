"""The one thread that inspects. The others wait for it with a limit, so a hung engine silences nobody."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from edge_runtime.line.contract import Shot


class Worker:
    """Unlike an executor, it lets the program end while it hangs, and forgets a cancelled frame at once."""

    def __init__(self, hung_s: float) -> None:
        self.hung_s = hung_s
        self._changed = threading.Condition()
        self._jobs: dict[Future[Shot], Callable[[], Shot]] = {}
        self._turns: deque[object] = deque()
        self._busy_since: float | None = None
        self._open = True
        self._thread = threading.Thread(target=self._work, name="inspection", daemon=True)

    @property
    def hung(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > self.hung_s

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()
        self._thread.join(timeout)

    def submit(self, work: Callable[[], Shot]) -> Future[Shot]:
        """`work` must not raise."""
        future: Future[Shot] = Future()
        future.add_done_callback(self._forget)
        with self._changed:
            self._jobs[future] = work
            self._changed.notify_all()
        return future

    @contextlib.contextmanager
    def turn(self) -> Iterator[bool]:
        """A lock given in the order of asking, so that a fast camera cannot keep the others out. Whether it waited."""
        place = object()
        with self._changed:
            waits = bool(self._turns)
            self._turns.append(place)
            self._changed.wait_for(lambda: self._turns[0] is place)
        try:
            yield waits
        finally:
            with self._changed:
                self._turns.popleft()
                if self._turns:
                    self._changed.notify_all()

    def _forget(self, future: Future[Shot]) -> None:
        with self._changed:
            self._jobs.pop(future, None)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or not self._open)
                if not self._open:
                    return
                future = next(iter(self._jobs))
                work = self._jobs.pop(future)
            if future.set_running_or_notify_cancel():
                self._busy_since = time.monotonic()
                shot = work()
                self._busy_since = None
                future.set_result(shot)
