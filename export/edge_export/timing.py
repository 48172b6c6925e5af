"""How long a bundle takes from a file to its result, on this machine and the photos that it was exported from."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime.inputs.images import read_image
from edge_runtime.inspector import Inspector, Mask
from edge_runtime.sampling import spread
from edge_runtime.view import region_box

_WARM_UP = 3
_FLAWED = 10  # One frame in so many.
Frame = tuple[Path, Mask | None]


@dataclass(frozen=True)
class Timing:
    frames: int
    mean_ms: float
    p99_ms: float
    embed_ms: float  # The embedder's share of a frame that it runs on.

    def __str__(self) -> str:
        return f"mean {self.mean_ms:.1f} ms and p99 {self.p99_ms:.1f} ms"


def time_frames(inspector: Inspector, frames: Sequence[Frame], count: int, seconds: float) -> Timing | None:
    """Up to `count` frames, going round them again if they are few. None if none can be inspected.

    A first stage knows the gallery's own photos by heart. So each is timed through both stages, and the mean is less
    the large model's time for the share that the first stage answered in validation. Nor does a good photo of its
    own raise an alarm, though a frame with a defect is the slowest. So some are given a spot.
    """
    if screen := inspector.screen:
        screen.pass_all_on()
    inspector.warm()
    sample = spread(frames, count)
    order = np.random.default_rng(0).permutation(len(sample))  # Time may run out before the last class.
    times: list[tuple[float, float, float]] = []
    end = time.perf_counter() + seconds
    for number in range(-_WARM_UP, count):
        file, mask = sample[order[number % len(order)]]
        is_flawed = inspector.finds_defects and mask is None and number % _FLAWED == 0
        frame = _with_spot(file, inspector.view) if is_flawed else file
        start = time.perf_counter()
        result = inspector.inspect(frame, mask=mask)
        if not result.reason:
            times.append((1000 * (time.perf_counter() - start), result.stage_ms["embed"], result.stage_ms["recognise"]))
        if times and time.perf_counter() > end:
            break
    if not times:
        return None
    whole, embed, recognise = np.array(times[min(_WARM_UP, len(times) - 1) :]).T
    saved = screen.screening.share * (embed + recognise).mean() if screen else 0
    return Timing(len(whole), whole.mean() - saved, float(np.percentile(whole, 99)), embed.mean())


def _with_spot(file: Path, view: View) -> Path | bytes:
    """The photo in its own format, with a dark or light spot in the middle of what is inspected."""
    try:
        pixels = read_image(file).copy()
        x, y, width, height = region_box(view, (pixels.shape[0], pixels.shape[1]))
    except InputError:
        return file  # Which the inspector then refuses.
    white = max(int(pixels.max()), 255)  # A 16-bit photo keeps its depth.
    shade = 0 if pixels[y + height // 2, x + width // 2].mean() > white / 2 else white
    cv2.circle(pixels, (x + width // 2, y + height // 2), min(width, height) // 12, (shade,) * 4, cv2.FILLED)
    return cv2.imencode(file.suffix if cv2.haveImageWriter(file.suffix) else ".png", pixels)[1].tobytes()
