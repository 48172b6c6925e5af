"""Frames as small JPEGs, at a cost that follows the picture's size and not the camera's."""

import base64
import math
import secrets
from functools import cached_property

import cv2
import numpy as np

_QUALITY = 75
_LONGEST_SIDE = 4096


class Picture:
    """A copy of at most `area` pixels, encoded once somebody looks. `bits` is the depth of 16-bit pixels."""

    def __init__(self, pixels: np.ndarray, area: int, bits: int | None = None) -> None:
        self.id = secrets.token_hex(6)  # Random, so that a page cannot mistake it for one from before a restart.
        height, width = pixels.shape[:2]
        zoom = min(math.sqrt(area / (height * width)), _LONGEST_SIDE / max(height, width), 1)
        size = max(1, int(width * zoom)), max(1, int(height * zoom))
        # Averaging would alias less, but it reads every pixel of the frame.
        self._small = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
        self._bits = bits

    @cached_property
    def url(self) -> str:
        small = self._small
        if small.dtype != np.uint8:
            bits = self._bits or max(10, int(small.max()).bit_length())  # A frame that was not inspected states none.
            small = cv2.convertScaleAbs(small, alpha=255 / (2**bits - 1))
        if small.shape[2:] == (4,):  # An overlay.
            return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", small)[1].tobytes()).decode()
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
