"""Frames that are too dark, too bright or too blurred to inspect, by the measure of the gallery's own photos."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edge_galleries.manifest import StoredPhoto
from edge_runtime.canvas import Canvas

_FACTOR = 4
_NOISE = 1.0  # The sharpness that a plain surface loses when a video codec removes its sensor noise.
_ROUNDING = 1.2  # The sharpness that whole grey levels leave in any blur.
_PLAIN = 6.0  # The most sharpness that a plain surface has at an eighth of the resolution.
_LEAST_PHOTOS = 5  # Fewer do not show how soft a class can be.


class Quality:
    def __init__(self, photos: Sequence[StoredPhoto]) -> None:
        by_class = defaultdict(list)
        for photo in photos:
            by_class[photo.label].append((photo.exposure, 255 - photo.exposure, photo.sharpness))
        # A photo far from the rest of its class, as with the lens cap on, must not excuse every such frame.
        least = {label: np.maximum(np.min(each, 0), np.median(each, 0) / _FACTOR) for label, each in by_class.items()}
        self._darkest, headroom, self._softest = np.min(list(least.values()), axis=0).tolist()
        self._brightest, self._least_fill = 255 - headroom, min(map(_fill, photos))
        self._softest_of = {label: least[label][2] for label, each in by_class.items() if len(each) >= _LEAST_PHOTOS}

    def fault(self, canvas: Canvas, label: str | None) -> str | None:
        """`label` is the class that the frame passed as, so that one smooth material does not excuse every blur."""
        exposure, sharpness = canvas.exposure(), canvas.sharpness()
        if exposure < self._darkest / _FACTOR:
            return f"black: its mean grey is {exposure:.0f}, and gallery photos have {self._darkest:.0f} or more"
        if 255 - exposure < (255 - self._brightest) / _FACTOR:
            return f"saturated: its mean grey is {exposure:.0f}, and gallery photos have {self._brightest:.0f} or less"
        # A frame with fewer pixels than the photos is softened by its enlargement, and not by its lens.
        softest = self._softest_of.get(label or "", self._softest) * min(_fill(canvas) / self._least_fill, 1)
        if sharpness >= softest / 2:
            return None
        is_plain = canvas.sharpness(step=8) < _PLAIN
        least = softest / _FACTOR - _NOISE if is_plain else _ROUNDING + (softest - _ROUNDING) / _FACTOR
        if sharpness < least:
            return f"blurred or blank: its sharpness is {sharpness:.1f}, and such photos have {softest:.1f} or more"
        return None


def _fill(image: Canvas | StoredPhoto) -> float:
    """Its own pixels as a share of the network's input, up to 1."""
    return min(math.prod(image.size) / math.prod(image.layout.tile), 1)
