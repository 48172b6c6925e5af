"""What a camera's process and the station say to each other: JSON lines, with pixels in shared memory."""

import mmap
import os
import tempfile
from typing import IO

import msgspec
import numpy as np

from edge_runtime.cameras.controls import Control
from edge_runtime.cameras.settings import CameraSettings


class Start(msgspec.Struct):
    """The first line to the process. It holds the password, which a command line would show to every user."""

    driver: str  # As module:class.
    address: str
    settings: CameraSettings


class Demand(msgspec.Struct):
    """Every later line: a live camera need convert only the frames that come between these moments."""

    start: float = 0
    end: float | None = None
    copied: bool = False  # The shared memory may be written again.


class Opened(msgspec.Struct, tag=True):
    controls: list[Control]
    noisy: bool


class Failed(msgspec.Struct, tag=True):
    cause: str


class Idle(msgspec.Struct, tag=True):
    """A triggered camera answers, and has no frame."""


class Late(msgspec.Struct, tag=True):
    """A frame that lay in a buffer, or may have."""


class Lost(msgspec.Struct, tag=True):
    cause: str
    taken: float  # At the latest.
    count: int = 1


class Layout(msgspec.Struct):
    shape: tuple[int, ...]
    dtype: str
    bits: int | None
    digest: int | None


class Grabbed(msgspec.Struct, tag=True):
    taken: float
    key: bool
    interval: float  # The usual seconds between frames.
    layout: Layout | None  # Of the pixels in shared memory, if it was worth converting them.


Report = Opened | Failed | Idle | Late | Lost | Grabbed


def line(message: msgspec.Struct) -> bytes:
    return msgspec.json.encode(message) + b"\n"


class SharedFrame:
    """Room for one frame, in a file with no name: it goes with the last process, however that ends."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.file = file or _nameless_file()
        self._bytes = np.empty(0, np.uint8)

    def view(self, layout: Layout) -> np.ndarray:
        size = int(np.prod(layout.shape)) * np.dtype(layout.dtype).itemsize
        if size > self._bytes.size:
            if size > os.fstat(self.file.fileno()).st_size:
                self.file.truncate(size)
            self._bytes = np.frombuffer(mmap.mmap(self.file.fileno(), size), np.uint8)
        return self._bytes[:size].view(layout.dtype).reshape(layout.shape)


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it is not held to 64 MB in a container.
        return os.fdopen(os.memfd_create("frame"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
