"""Taking a new line's first photos: which of a camera's frames to keep."""

import math
import time
from collections.abc import Callable, Iterator

from edge_runtime.cameras.contract import Feed, Frame

_POLL_S = 0.05
_GIVE_UP_S = 30.0
_SAVE_KEYS, _QUIT_KEYS = set(" \r\n"), set("qQ\x04")


def choose_frames(
    feed: Feed, keys: Callable[[], str] | None = None, *, interval_s: float | None = None, every: int = 1
) -> Iterator[tuple[Frame, bool]]:
    """Each frame, and whether to keep it, until the camera ends or somebody quits.

    From a live camera it keeps one for each press of a key, and one each `interval_s`. From any other it keeps one in
    `every`. `keys` gives those pressed since its last call; without it, nobody is there to mend a lost camera.
    """
    presses: list[float] = []
    due, sound, seen = -math.inf if interval_s is not None else math.inf, time.monotonic(), 0
    while not feed.ended:
        now, quitting = time.monotonic(), False
        for key in keys() if keys else "":
            presses += [now] * (key in _SAVE_KEYS and feed.live)
            quitting |= key in _QUIT_KEYS
        if feed.fault:
            presses.clear()  # By the time it is back, another part may be there.
        else:
            sound = now
        if quitting:
            presses.append(math.inf)
        if presses[:1] == [math.inf] or (not keys and now - sound > _GIVE_UP_S):
            return
        if not (frame := feed.read(_POLL_S)):
            continue
        if frame.pixels is None:
            keep = False
        elif not feed.live:
            keep, seen = not seen % every, seen + 1
        elif keep := bool(presses) and frame.taken > presses[0]:  # An earlier one may have a hand in it.
            presses.pop(0)
        elif keep := frame.taken >= due:
            due = frame.taken + (interval_s or 0)
        yield frame, keep
