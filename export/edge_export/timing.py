"""How long a bundle takes from a file to its result, on this machine and the photos that it was exported from."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_runtime.inspector import Inspector, Mask
from edge_runtime.sampling import spread

_WARM_UP = 3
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
    the large model's time for the share that the first stage answered in validation.
    """
    screen = inspector.surfaces.screen if inspector.surfaces else None
    if screen:
        screen.pass_all_on()
    inspector.warm()
    sample = spread(frames, count)
    order = np.random.default_rng(0).permutation(len(sample))  # Time may run out before the last class.
    times: list[tuple[float, float, float]] = []
    end = time.perf_counter() + seconds
    for file, mask in itertools.islice(itertools.cycle(sample[row] for row in order), _WARM_UP + count):
        start = time.perf_counter()
        result = inspector.inspect(file, mask=mask)
        if not result.reason:
            times.append((1000 * (time.perf_counter() - start), result.stage_ms["embed"], result.stage_ms["recognise"]))
        if times and time.perf_counter() > end:
            break
    if not times:
        return None
    whole, embed, recognise = np.array(times[min(_WARM_UP, len(times) - 1) :]).T
    saved = screen.screening.share * (embed + recognise).mean() if screen else 0
    return Timing(len(whole), whole.mean() - saved, float(np.percentile(whole, 99)), embed.mean())
