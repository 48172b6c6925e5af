"""The whole frames of recent rejects, kept so that an operator can teach one."""

import secrets
import threading
from dataclasses import dataclass

import numpy as np

from edge_runtime.line.contract import Shot
from edge_runtime.results import Result
from edge_runtime.web.answers import RefusalError

MOST_BYTES = 256_000_000
MOST_FRAMES = 16  # More than the page lists, which is a moment behind the line.


@dataclass(frozen=True)
class Kept:
    """Not the shot itself, which would keep its version in memory."""

    result: Result
    pixels: np.ndarray


class Shelf:
    """The oldest frame gives way, but for the one that was opened last. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._frames: dict[str, Kept] = {}
        self._opened = ""

    def __contains__(self, key: object) -> bool:
        return key in self._frames

    def keep(self, shot: Shot) -> str | None:
        """Its key, if a gallery could learn from it. A black or blurred frame would spoil the checks for those."""
        result, pixels = shot.result, shot.pixels
        if pixels is None or pixels.nbytes > MOST_BYTES or not result.top_k or result.status == "not_inspected":
            return None
        key = secrets.token_hex(6)
        with self._lock:
            frames = self._frames
            frames[key] = Kept(result, pixels)
            while len(frames) > MOST_FRAMES or sum(each.pixels.nbytes for each in frames.values()) > MOST_BYTES:
                del frames[next(each for each in frames if each != self._opened)]
        return key

    def open(self, key: str) -> Kept:
        """It stays while the operator chooses a label, however many rejects follow."""
        with self._lock:
            if key not in self._frames:
                raise RefusalError(410, "That frame is no longer kept. Choose a newer reject.")
            self._opened = key
            return self._frames[key]
