"""Frames from a camera's device number or a video file."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.inputs.names import as_text

# A container's stated length is an estimate, so a video is cut short only if it ends well before it.
_SHORTEST_SHARE = 0.9


class CameraLostError(InputError):
    """Frames that should have come did not."""


class Camera:
    """Iterate over it for BGR frames, inside a `with` block."""

    def __init__(self, source: int | str | os.PathLike[str]) -> None:
        text = str(source)
        self._is_file = not (text.isascii() and text.isdigit()) and not Path(text).is_char_device()
        self.name = as_text(text) if self._is_file else f"camera {text}"
        if self._is_file:
            if not Path(text).is_file():
                raise InputError(f"{self.name} is neither a camera's device number nor a video file.")
            # An absolute path cannot be taken for a URL.
            self._capture = cv2.VideoCapture(str(Path(text).absolute()), cv2.CAP_FFMPEG)
        else:
            self._capture = cv2.VideoCapture(min(int(text), 99) if text.isdigit() else text)
            self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # Or a slow reader would fall behind the line.
        if not self._capture.isOpened():
            cause = "it is damaged, or not a video" if self._is_file else "it is not connected, or is in use"
            raise InputError(f"Cannot open {self.name}: {cause}.")

    def __enter__(self) -> "Camera":
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.release()

    def __iter__(self) -> Iterator[np.ndarray]:
        count, seconds = 0, 0.0
        while (frame := self._capture.read()[1]) is not None:
            count, seconds = count + 1, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield frame
        if not self._is_file or not count:
            raise CameraLostError(f"{self.name} gave no frame.")
        stated = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if max(count, seconds * self._capture.get(cv2.CAP_PROP_FPS) + 1) < _SHORTEST_SHARE * stated - 1:
            raise CameraLostError(f"{self.name} is cut short: it ends after {count} of its {stated:.0f} frames.")
