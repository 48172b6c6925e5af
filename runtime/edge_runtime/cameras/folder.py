"""A folder into which a smart camera drops its files."""

import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.cameras.arrivals import Arrivals
from edge_runtime.cameras.contract import Frame
from edge_runtime.cameras.discovery import Discovery
from edge_runtime.cameras.inbox import Inbox
from edge_runtime.cameras.ledger import Ledger, Version
from edge_runtime.cameras.settings import CameraSettings
from edge_runtime.inputs.names import as_text

log = logging.getLogger(__name__)

_PATIENCE_S = 5.0
_MOST_BYTES, _MOST_FILES = 128_000_000, 256  # Read ahead, so that a name can be overwritten before its turn comes.
_TURN_S, _RETRY_S, _HUNG_S = 0.02, 0.5, 10.0
_SWEEP_CPU_S, _STEP_S = 0.001, 0.1  # Of each turn: the sweep's share of a core, and any step's time on a slow share.
_SWEEP_PAUSE_S, _PRUNE_S = 0.1, 3600.0


class FolderFeed(Inbox):
    def __init__(self, folder: Path, settings: CameraSettings, must_open: bool) -> None:
        super().__init__(as_text(folder), settings.name, live=False)
        self._folder, self._settings, self._must_open = folder, settings, must_open
        self._watcher = threading.Thread(target=self._watch, name=f"folder {self.name}", daemon=True)
        self._started, self._closing = threading.Event(), threading.Event()
        self._heard = time.monotonic()
        # A file counts as inspected once its reader comes back for another, so a crash repeats it and cannot lose it.
        self._queued: deque[tuple[str, Version]] = deque()
        self._given: list[tuple[str, Version]] = []
        self._done: deque[tuple[str, Version]] = deque()

    def __enter__(self) -> "FolderFeed":
        self._heard = time.monotonic()
        self._watcher.start()
        while not self._started.wait(_TURN_S) and not self.fault:
            self._check_hung()
        if self._must_open and (fault := self.fault):
            self.__exit__()
            raise InputError(fault)
        return self

    def __exit__(self, *error: object) -> None:
        self._acknowledge()
        self._closing.set()
        if self._watcher is not threading.current_thread():
            self._watcher.join(3)

    def read(self, timeout: float, after: float | None = None) -> Frame | None:
        self._acknowledge()
        deadline = time.monotonic() + timeout
        while True:
            self._check_hung()
            frame = super().read(min(deadline - time.monotonic(), _RETRY_S))
            if frame and not frame.fault:
                self._given.append(self._queued.popleft())
            if frame or time.monotonic() >= deadline:
                return frame

    def _acknowledge(self) -> None:
        given, self._given = self._given, []
        self._done.extend(given)

    def _check_hung(self) -> None:
        if time.monotonic() - self._heard > _HUNG_S:
            self.set_fault(f"Cannot read {self.source}: it does not answer.")

    def _watch(self) -> None:
        resumes = self._settings.backlog == "resume"
        key = (os.path.abspath(self._folder), self._settings.name or "") if resumes else ()  # noqa: PTH100
        with contextlib.closing(Ledger(*key)) as ledger, contextlib.closing(Discovery(self._folder)) as discovery:
            arrivals = Arrivals(self._folder, ledger, self._settings.timeout_s or _PATIENCE_S)
            while not self._closing.is_set():
                try:
                    self._follow(discovery, arrivals, ledger)
                except (OSError, sqlite3.Error) as error:
                    self._heard = time.monotonic()
                    self.set_fault(f"Cannot read {self.source}: {getattr(error, 'strerror', None) or error}.")
                    discovery.close()
                    self._closing.wait(_RETRY_S)
            self._save(ledger)

    def _follow(self, discovery: Discovery, arrivals: Arrivals, ledger: Ledger) -> None:
        discovery.check()
        self._catch_up(discovery, arrivals, ledger)
        sweep = self._sweep_for_ever(discovery, arrivals, ledger)
        while not self._closing.is_set() and discovery.check():
            self._heard = time.monotonic()
            self.set_fault(None)
            self._started.set()
            for name in discovery.announced():
                arrivals.notice(name)
            cpu_end, end = time.thread_time() + _SWEEP_CPU_S, time.monotonic() + _STEP_S
            while next(sweep) and time.thread_time() < cpu_end and time.monotonic() < end:
                pass
            self._queue_finished(arrivals)
            self._save(ledger)
            self._closing.wait(_TURN_S)

    def _catch_up(self, discovery: Discovery, arrivals: Arrivals, ledger: Ledger) -> None:
        """One whole sweep, at the start and after a fault, so that what came meanwhile is taken oldest first."""
        first, found = not self._started.is_set(), 0
        for count, name in enumerate(discovery.sweep()):
            self._heard = time.monotonic()
            if self._closing.is_set():
                return
            found += bool(name)
            if name and first and self._settings.backlog == "skip":
                with contextlib.suppress(FileNotFoundError):
                    ledger.done(name, Version.of((self._folder / name).stat()))
                if not count % 1000:
                    ledger.save()
            elif name:
                arrivals.notice(name, dated=True)
        arrivals.be_patient()
        if first:
            log.info("Watching %s, where %d of %d file(s) are new.", self.source, len(arrivals.pending), found)

    def _sweep_for_ever(self, discovery: Discovery, arrivals: Arrivals, ledger: Ledger) -> Iterator[bool]:
        """One file a step. It gives False while it rests."""
        pruned = time.monotonic()
        while True:
            rested = time.monotonic() + _SWEEP_PAUSE_S
            while time.monotonic() < rested:
                yield False
            found = False
            for name in discovery.sweep():
                if name:
                    found = True
                    arrivals.notice(name)
                yield True
            # An empty folder may be a share that is not there, whose files will come back.
            if found and time.monotonic() - pruned > _PRUNE_S:
                pruned = time.monotonic()
                for name in ledger.names():
                    if not os.path.lexists(self._folder / name):
                        if not discovery.check():
                            discovery.close()  # So that the next check says so too.
                            break
                        ledger.forget(name)
                    yield True

    def _queue_finished(self, arrivals: Arrivals) -> None:
        if self.waiting_bytes < _MOST_BYTES and len(self._queued) < _MOST_FILES:
            arrivals.look(_MOST_BYTES - self.waiting_bytes, _STEP_S)
        for arrival in arrivals.finished():
            source = as_text(self._folder / arrival.name)
            self._queued.append((arrival.name, arrival.version))
            if arrival.pixels is None:
                self.put_lost(arrival.reason or "", arrival.taken, source=source)
            else:
                self.put(arrival.pixels, arrival.taken, source=source)

    def _save(self, ledger: Ledger) -> None:
        while self._done:
            ledger.done(*self._done.popleft())
        ledger.save()
