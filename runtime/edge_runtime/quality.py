"""Frames that are too dark, too bright or too blurred to inspect, by the measure of the gallery's own photos."""

from collections import defaultdict
from collections.abc import Sequence

from edge_galleries.manifest import StoredPhoto

_FACTOR = 4
_NOISE = 1.0  # The sharpness that a plain surface loses when a video codec removes its sensor noise.
_LEAST_PHOTOS = 5  # Fewer do not show how soft a class can be.


class Quality:
    def __init__(self, photos: Sequence[StoredPhoto]) -> None:
        self._darkest, self._brightest = (pick(photo.exposure for photo in photos) for pick in (min, max))
        self._softest = min(photo.sharpness for photo in photos)
        by_class = defaultdict(list)
        for photo in photos:
            by_class[photo.label].append(photo.sharpness)
        self._softest_of = {label: min(each) for label, each in by_class.items() if len(each) >= _LEAST_PHOTOS}

    def fault(self, exposure: float, sharpness: float, label: str | None) -> str | None:
        """`label` is the class that the frame passed as, so that one smooth material does not excuse every blur."""
        if exposure < self._darkest / _FACTOR:
            return f"black: its mean grey is {exposure:.0f}, and the gallery's darkest photo has {self._darkest:.0f}"
        if 255 - exposure < (255 - self._brightest) / _FACTOR:
            brightest = f"the gallery's brightest photo has {self._brightest:.0f}"
            return f"saturated: its mean grey is {exposure:.0f}, and {brightest}"
        softest = self._softest_of.get(label or "", self._softest)
        if sharpness < softest / _FACTOR - _NOISE:
            return f"blurred or blank: its sharpness is {sharpness:.1f}, and such photos have {softest:.1f} or more"
        return None
