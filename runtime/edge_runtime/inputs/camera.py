"""Any camera as a plain iterator of frames, for scripts."""

import os
import weakref
from collections.abc import Iterator

import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.settings import CameraSettings


class CameraLostError(InputError):
    """Frames that should have come did not."""


class Camera:
    """Iterate over it for frames, inside a `with` block. After a CameraLostError, iterating again goes on."""

    def __init__(self, source: int | str | os.PathLike[str] | CameraSettings) -> None:
        settings = source if isinstance(source, CameraSettings) else CameraSettings(str(source))
        self.feed = open_feed(settings, must_open=True).__enter__()
        self.name = self.feed.name
        self._close = weakref.finalize(self, self.feed.__exit__, None, None, None)

    def __enter__(self) -> "Camera":
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def __iter__(self) -> Iterator[np.ndarray]:
        while self._close.alive and not self.feed.ended:
            if frame := self.feed.read(timeout=1):
                if frame.pixels is None:
                    raise CameraLostError(frame.reason)
                yield frame.pixels
