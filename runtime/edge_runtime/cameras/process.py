"""The station's handle on a camera's process."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

import msgspec
import numpy as np

from edge_runtime.cameras import messages
from edge_runtime.cameras.messages import Demand, Grabbed, Report, SharedFrame, Start
from edge_runtime.cameras.worker import CLOSING_S

# Not multiprocessing, which would run the user's script again, or fork the engines' threads.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from edge_runtime.cameras.worker import main; main()"
_ONE_THREAD = {"OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"}
_REPORTS = msgspec.json.Decoder(Report)


class CameraProcess:
    def __init__(self, start: Start) -> None:
        self._shared, self._sending, self._demand = SharedFrame(), threading.Lock(), Demand()
        self._process = process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._shared.file,  # Every system lets a child inherit these three.
            env={**os.environ, **_ONE_THREAD},
            start_new_session=True,  # Ctrl-C is for the station.
        )
        assert process.stdin
        assert process.stdout
        self._input, self._output = process.stdin, process.stdout
        self._send(start)

    def reports(self) -> Iterator[tuple[Report, np.ndarray | None]]:
        """Each with its pixels, until the process ends."""
        with self._output, self._shared.file:
            for line in self._output:
                try:
                    report, pixels = _REPORTS.decode(line), None
                except msgspec.DecodeError:  # Python's start-up files may print, and a killed process stops mid-line.
                    continue
                if isinstance(report, Grabbed) and report.layout:
                    pixels = self._shared.view(report.layout).copy()
                yield report, pixels
                if pixels is not None:
                    self._send(None)

    def demand(self, demand: Demand) -> None:
        if demand != self._demand:
            self._demand = demand
            self._send(demand)

    def stop(self) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._input.close()
        try:
            self._process.wait(2 * CLOSING_S)  # It ends itself, unless it is stuck fast.
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _send(self, message: Start | Demand | None) -> None:
        """None says that the pixels were copied."""
        with self._sending, contextlib.suppress(OSError, ValueError):  # It has ended, and `reports` will say so.
            self._input.write(messages.line(message or msgspec.structs.replace(self._demand, copied=True)))
            self._input.flush()
