"""Telling a stuck camera from a still scene. A sensor's noise changes every frame, and a stuck buffer has none."""

import zlib

import numpy as np

_SAMPLE_BYTES = 256_000
# An encoder gives a still scene as exact repeats from one key frame to the next, so streams get longer.
_NOISY_S, _ENCODED_S = 2.0, 10.0
_KEY_FRAMES = 2


def digest(pixels: np.ndarray) -> int | None:
    """Of rows spread over the frame. None for a blank one, since a black or saturated sensor has no noise either."""
    rows = np.ascontiguousarray(pixels[:: pixels.nbytes // _SAMPLE_BYTES + 1])
    return None if rows.min() == rows.max() else zlib.crc32(rows.data)


class Repeats:
    """It outlives a connection, so that a camera which comes back with the same picture stays at fault."""

    def __init__(self, frozen_s: float | None) -> None:
        self._stated = frozen_s
        self._digest: int | None = None
        self._repeating = self._was_frozen = False
        self.connected(False, 0)

    def connected(self, noisy: bool, now: float) -> None:
        self._noisy, self._since, self._keys = noisy, now, 0
        self.limit_s = (_NOISY_S if noisy else _ENCODED_S) if self._stated is None else self._stated

    def see_key_frame(self) -> None:
        self._keys += 1

    def see(self, digest: int | None, now: float) -> None:
        self._repeating = bool(self.limit_s) and digest is not None and digest == self._digest
        if not self._repeating:
            self._digest, self._since, self._keys, self._was_frozen = digest, now, 0, False

    @property
    def stale(self) -> bool:
        """Whether the last frame is surely an old one."""
        return self._repeating and (self._noisy or self._was_frozen)

    def frozen(self, now: float) -> bool:
        is_frozen = self._repeating and self._keys >= _KEY_FRAMES and now - self._since >= self.limit_s
        self._was_frozen |= is_frozen
        return is_frozen
