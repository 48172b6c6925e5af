"""A video file, frame by frame. Each is decoded while the one before it is inspected."""

import threading
import time
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.cameras.contract import Frame
from edge_runtime.inputs.names import as_text

# A container's stated length is an estimate, so a video is cut short only if it ends well before it.
_SHORTEST_SHARE = 0.9


class VideoFeed:
    live, recorded = False, True
    fault = None

    def __init__(self, path: Path, name: str | None = None) -> None:
        self._path, self._source = path, as_text(path)
        self.name, self.ended = name or self._source, False
        self._count, self._seconds = 0, 0.0
        self._next: np.ndarray | None = None

    def __enter__(self) -> "VideoFeed":
        self._capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)  # Which is never taken for a URL.
        if not self._capture.isOpened():
            raise InputError(f"Cannot open {self._source}: it is damaged, or not a video.")
        self._decode_ahead()
        return self

    def __exit__(self, *error: object) -> None:
        if self._decoder is not threading.current_thread():  # The garbage collector may close a Camera from it.
            self._decoder.join()
        self._capture.release()

    def read(self, timeout: float, after: float | None = None) -> Frame | None:
        if self.ended:
            return None
        self._decoder.join()
        pixels, self._next = self._next, None
        if pixels is None:
            self.ended, reason = True, self._shortfall()
            return Frame(self._source, self._count, time.monotonic(), None, reason) if reason else None
        self._count, self._seconds = self._count + 1, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        self._decode_ahead()
        return Frame(self._source, self._count - 1, time.monotonic(), pixels)

    def _decode_ahead(self) -> None:
        """Not in an executor, which refuses work once the main thread has ended."""

        def decode() -> None:
            self._next = self._capture.read()[1]

        decoder = threading.Thread(target=decode, name="video", daemon=False)
        decoder.start()
        self._decoder = decoder

    def _shortfall(self) -> str | None:
        if not self._count:
            return f"{self._source} gave no frame."
        stated = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if max(self._count, self._seconds * self._capture.get(cv2.CAP_PROP_FPS) + 1) < _SHORTEST_SHARE * stated - 1:
            return f"{self._source} is cut short: it ends after {self._count} of its {stated:.0f} frames."
        return None
