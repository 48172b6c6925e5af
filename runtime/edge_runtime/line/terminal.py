"""A station as a program: results on standard output, and an orderly end at a signal."""

import contextlib
import logging
import signal
import sys
from collections.abc import Iterator

from edge_runtime.line.contract import Outcome
from edge_runtime.line.layout import Layout
from edge_runtime.line.printer import Printer
from edge_runtime.line.station import Station


class Terminal:
    """Give `show` to a station as its `on_outcome`, and then `run` the station."""

    def __init__(self, layout: Layout, most: int | None) -> None:
        self._layout, self._most = layout, most
        self._printer = Printer(sys.stdout, "Standard output")
        self._count, self._whole = 0, True
        self._signal: int | None = None

    def show(self, outcome: Outcome) -> None:
        # Another camera may have had a watched file under way, which no later run would inspect.
        if self._most and self._count >= self._most and not self._station.can_wait:
            return
        if not self._count and self._layout.header:
            self._printer.write(self._layout.header + "\n")
        self._count += 1
        for shot in outcome.shots:
            self._printer.write(self._layout.line(shot.result) + "\n")
            self._whole &= shot.result.status != "not_inspected"
        if self._count == self._most or (self._printer.error and not self._station.outputs):
            self._station.stop()

    def run(self, station: Station) -> bool:
        """Whether to exit with 0. Raises the error of standard output, if results had nowhere else to go."""
        self._station, self._printer.patient = station, station.can_wait
        with _unblocked_log(), contextlib.ExitStack() as stack:
            stack.callback(self._printer.drain)
            stack.enter_context(station)
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._stop)
            station.wait()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Python drops its handlers as it ends, and this is the end.
        if self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self._printer.error and not station.outputs and not self._signal:
            raise self._printer.error
        return self._whole or self._signal is not None

    def _stop(self, number: int, _: object) -> None:
        self._signal, self._printer.patient = self._signal or number, False
        self._station.stop()


@contextlib.contextmanager
def _unblocked_log() -> Iterator[None]:
    """The log often shares a pipe or a terminal with the results, and stalls with them."""
    handlers = [each for each in logging.getLogger("edge_runtime").handlers if isinstance(each, logging.StreamHandler)]
    printer = Printer(sys.stderr)
    streams = [handler.setStream(printer) for handler in handlers]
    try:
        yield
    finally:
        printer.drain()
        for handler, stream in zip(handlers, streams, strict=True):
            handler.setStream(stream)
