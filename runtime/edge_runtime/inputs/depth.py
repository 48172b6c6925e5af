"""How many bits of a 16-bit file a camera uses. Brightness is evidence, so no frame is stretched on its own."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.inputs.images import is_16_bit, read_image
from edge_runtime.inputs.names import as_text
from edge_runtime.sampling import spread

logger = logging.getLogger(__name__)

# 8 and 14 are never guessed. They are rare, and a dark surface in 10 or 16 bits, which is not, has the same values.
_USUAL_DEPTHS = (10, 12, 16)
# The first result waits for the sample of peers, so it is bounded in headers read, files decoded and their bytes.
_SAMPLE_HEADERS, _SAMPLE_FILES, _SAMPLE_BYTES = 64, 16, 64_000_000


class BitDepth:
    """The depth of one source, settled at its first 16-bit frame. Threads may share it.

    `stated` is the user's --bit-depth, `at_least` the depth of the bundle's gallery, and `peers` the source's files.
    """

    def __init__(self, stated: int | None = None, *, at_least: int | None = None, peers: Sequence[Path] = ()) -> None:
        _check_stated(stated)
        self.bits = stated
        self._stated, self._at_least, self._peers = stated, at_least, peers
        self._lock = threading.Lock()

    def to_8_bits(self, frame: np.ndarray) -> np.ndarray:
        """uint8 of the same shape, with the depth's full scale at 255."""
        if frame.dtype == np.uint8:
            return frame
        peak = int(frame.max())
        with self._lock:
            if self.bits is None:
                self.bits = _settle(peak, _peaks(self._sample(frame.nbytes)), self._at_least)
            elif peak >> self.bits:
                if self._stated is not None:
                    raise _beyond_stated("The image", peak, self._stated)
                before, self.bits = self.bits, _depth_for(peak)
                logger.warning(
                    "A frame holds the value %d, so 16-bit images are read as %d-bit from here on. Earlier ones were "
                    "read as %d-bit, which was too bright: run again with --bit-depth %d.",
                    *(peak, self.bits, before, self.bits),
                )
            bits = self.bits
        return cv2.convertScaleAbs(frame, alpha=255 / (2**bits - 1))

    def _sample(self, frame_bytes: int) -> Iterator[Path]:
        # A generator, so that no file is opened where the first frame settles it.
        candidates = [path for path in self._peers if path.suffix.lower() in (".png", ".tif", ".tiff")]
        wide = [path for path in spread(candidates, _SAMPLE_HEADERS) if is_16_bit(path)]
        yield from spread(wide, min(max(_SAMPLE_BYTES // frame_bytes, 3), _SAMPLE_FILES))


def gallery_depth(paths: Sequence[Path], stated: int | None) -> int | None:
    """The depth that holds every 16-bit file of a gallery, or None if it has none. Unreadable files are skipped."""
    _check_stated(stated)
    peaks = _peaks(path for path in paths if is_16_bit(path))
    first = next(peaks, None)
    if first is None:
        return None
    if stated is None:
        return _settle(first[1], peaks, None)
    for path, peak in (first, *peaks) if stated < 16 else ():
        if peak >> stated:
            raise _beyond_stated(as_text(path), peak, stated)
    return stated


def _settle(peak: int, others: Iterator[tuple[Path, int]], at_least: int | None) -> int:
    while _depth_for(peak, at_least) < 16 and (other := next(others, None)):
        peak = max(peak, other[1])
    bits = _depth_for(peak, at_least)
    logger.info("16-bit images are read as %d-bit (highest value seen: %d). --bit-depth overrides this.", bits, peak)
    if at_least is not None and bits > at_least:
        logger.warning(
            "The gallery's photos were %d-bit. If these are from the same camera, some are damaged.", at_least
        )
    if at_least is None and 0 < peak < 256:
        logger.warning("No 16-bit image has a value above 255. If they hold 8-bit values, pass --bit-depth 8.")
    return bits


def _depth_for(peak: int, at_least: int | None = None) -> int:
    floor = at_least or _USUAL_DEPTHS[0]
    return next(bits for bits in (floor, *_USUAL_DEPTHS) if bits >= floor and peak < 2**bits)


def _peaks(paths: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    for path in paths:
        try:
            yield path, int(read_image(path).max())
        except InputError:  # It is reported when its own turn comes.
            continue


def _check_stated(stated: int | None) -> None:
    if stated is not None and not 8 <= stated <= 16:
        raise InputError(f"--bit-depth must be from 8 to 16, not {stated}.")


def _beyond_stated(name: str, peak: int, stated: int) -> InputError:
    return InputError(f"{name} holds the value {peak}, but --bit-depth {stated} allows at most {2**stated - 1}.")
