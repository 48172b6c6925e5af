"""The JSON Lines and CSV outputs."""

import contextlib
import errno
import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.line.contract import Outcome
from edge_runtime.outputs.faults import LOSS_SHOWS_S, Faults, cause
from edge_runtime.outputs.formats import Format
from edge_runtime.outputs.rotation import RotatingFile
from edge_runtime.outputs.settings import MB, FileSettings, locate
from edge_runtime.outputs.worker import Worker

log = logging.getLogger(__name__)

MOST_WAITING = 20_000
_BATCH = 2000
_PERIOD_S = 0.5  # Each write is forced onto the disk, so they are gathered to spare a memory card.


@contextlib.contextmanager
def writing_at_start(path: Path) -> Iterator[None]:
    """A path that is wrong stops the start. A disk that is only full does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(f"Cannot write to {path}: {cause(error)}.") from None


class ResultFile:
    def __init__(self, settings: FileSettings, form: Format, folder: Path) -> None:
        self.name, self.given_up, self._form = form.name, 0, form
        self._file = RotatingFile(locate(folder, settings.path), form, settings.rotate_mb * MB, settings.keep)
        self._waiting: deque[bytes] = deque()  # `send` adds on the right, and only the worker takes from the left.
        self._faults = Faults(self.name)
        self._worker = Worker(self._write, self._faults, f"Cannot write to {settings.path}", _PERIOD_S)

    @property
    def fault(self) -> str | None:
        self._worker.check()
        return self._faults.current

    def send(self, outcome: Outcome) -> None:
        for shot in outcome.shots:
            if len(self._waiting) < MOST_WAITING:
                self._waiting.append(self._form.line(shot.result))
            else:
                self.given_up += 1
                self._faults.report("loss", "Too many results are waiting, so new ones are given up.", LOSS_SHOWS_S)
        if len(self._waiting) >= _BATCH:
            self._worker.wake()

    def __enter__(self) -> "ResultFile":
        with writing_at_start(self._file.path):
            self._file.append([])
        self._worker.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._worker.stop()
        if lost := self.given_up + len(self._waiting):
            log.warning("Output %s: %d results were not written.", self.name, lost)

    def _write(self) -> None:
        left = len(self._waiting)
        while left:
            written = self._file.append([self._waiting[index] for index in range(min(left, _BATCH))])
            for _ in range(written):
                self._waiting.popleft()
            left -= written
