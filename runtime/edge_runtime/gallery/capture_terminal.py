"""What somebody who takes photos sees and presses."""

import contextlib
import math
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
from rich.console import Console
from rich.live import Live
from rich.text import Text

from edge_galleries.atomic import write_whole
from edge_galleries.manifest import Box
from edge_runtime.cameras.contract import Frame
from edge_runtime.gallery.capture_preview import Meters, inside, measure, picture, screen
from edge_runtime.inputs.depth import BitDepth

_REFRESH_S = 0.2
_PICTURE_SIZE = 1500, 600


@contextlib.contextmanager
def keyboard() -> Iterator[Callable[[], str] | None]:
    """A function that gives the keys pressed since its last call, or None if there is no terminal to press them on."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield None
        return
    import termios
    import tty

    def pressed() -> str:
        ready = select.select([sys.stdin], [], [], 0)[0]
        return (os.read(sys.stdin.fileno(), 64) or b"q").decode("latin-1") if ready else ""

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield pressed
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


class Viewfinder:
    """Draws on standard error if that is a terminal, and into `file` if there is one."""

    def __init__(self, region: Box | None, file: Path | None) -> None:
        self._region, self._file = region, file
        self._depth = cache(BitDepth)
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        self._best_focus, self._drawn = 0.0, -math.inf

    def __enter__(self) -> "Viewfinder":
        self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def show(self, frame: Frame, status: str, must_measure: bool) -> Meters | None:
        if frame.pixels is None:
            self._live.update(Text(frame.reason or "", "bold red"), refresh=True)  # Never the last good picture.
            return None
        is_due = time.monotonic() - self._drawn > _REFRESH_S
        if not (is_due or must_measure):
            return None
        view = self._depth(frame.bits).to_8_bits(inside(frame.pixels, self._region))
        meters = measure(view)
        self._best_focus = max(self._best_focus, meters.focus)
        if is_due:
            if self._file:
                write_whole(self._file, cv2.imencode(self._file.suffix, picture(view, *_PICTURE_SIZE))[1].tobytes())
            if self._console.is_terminal:
                self._live.update(screen(view, meters, self._best_focus, status, *self._console.size), refresh=True)
            self._drawn = time.monotonic()
        return meters
