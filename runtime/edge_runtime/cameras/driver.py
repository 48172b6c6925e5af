"""What each kind of camera does inside its own process, where any call may hang."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edge_runtime.cameras.controls import Control
from edge_runtime.cameras.messages import Idle, Lost
from edge_runtime.cameras.settings import CameraSettings


class CameraError(Exception):
    """A cause, worded to follow a colon. It must not hold the address."""


@dataclass(frozen=True)
class Grab:
    taken: float | None = None  # On time.monotonic's clock, where the camera can tell.
    stream_time: float | None = None  # Seconds on the camera's own clock.
    key: bool = True  # Whether it was coded afresh from the sensor, and not as a change to an earlier frame.


class Driver(Protocol):
    controls: list[Control]
    noisy: bool  # Whether sensor noise reaches us, so that two true frames are never the same.

    def __init__(self, address: str, settings: CameraSettings) -> None:
        """Opens the camera, and sets its controls."""

    def grab(self) -> Grab | Lost | Idle:
        """Waits for the next frame, and does as little with it as it can."""

    def pixels(self) -> tuple[np.ndarray, int | None]:
        """The last frame grabbed, and its depth if it is stated. The next grab may overwrite them."""

    def close(self) -> None: ...
