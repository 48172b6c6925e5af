"""What the line sees of any camera."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Frame:
    """A frame, or the news that one is missing: then `pixels` is None, and `reason` says why."""

    source: str  # The camera's address without its password, or a watched folder's file.
    number: int  # From 0. It never repeats, and counts dropped and lost frames too.
    taken: float  # On time.monotonic's clock: when it reached this computer, or earlier where the camera can tell.
    pixels: np.ndarray | None  # As `check_frame` gives them, and the receiver's to keep.
    reason: str | None = None
    bits: int | None = None  # The depth of 16-bit pixels, where the camera states it.
    dropped: int = 0  # Frames of a live camera that were passed over since the one before.
    fault: bool = False  # It tells of the camera's fault, and stands for no one part or file.


class Feed(Protocol):
    """A camera that reopens itself. It runs inside a `with` block, and one thread reads it."""

    name: str
    # A live camera gives its newest frame. Any other (a video, a folder, a hardware trigger) gives each in turn.
    live: bool
    recorded: bool  # A video file, which waits for its reader.

    @property
    def fault(self) -> str | None:
        """Why it gives no frames now, or None while it is sound."""

    @property
    def ended(self) -> bool:
        """Whether a video has given its last frame."""

    def read(self, timeout: float, after: float | None = None) -> Frame | None:
        """The next frame, which was never given before; None if there is none within `timeout` seconds.

        With `after`, a live camera gives only a frame that was taken after that moment. While a camera has a fault,
        it gives a frame without pixels at once, and again every second.
        """

    def __enter__(self) -> "Feed": ...

    def __exit__(self, *error: object) -> None: ...
