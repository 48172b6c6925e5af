"""What is wrong with an output now. Each trouble is logged when it starts and when it ends."""

import logging
import math
import threading
import time

from edge_galleries.errors import one_line

log = logging.getLogger(__name__)

# How long a loss still shows after the last one, so that a health check sees it and the log is not flooded.
LOSS_SHOWS_S = 10.0
_MOST_CAUSES = 5  # Logged for one trouble.


class Faults:
    def __init__(self, output: str) -> None:
        self._output = output
        self._lock = threading.Lock()
        self._troubles: dict[str, tuple[str, float]] = {}  # For each kind, its sentence and when that runs out.
        self._logged: dict[str, set[str]] = {}

    @property
    def current(self) -> str | None:
        now = time.monotonic()
        with self._lock:
            return " ".join(sentence for sentence, until in self._troubles.values() if now < until) or None

    def report(self, kind: str, sentence: str, seconds: float = math.inf) -> None:
        now = time.monotonic()
        with self._lock:
            if kind not in self._troubles or self._troubles[kind][1] < now:
                self._logged[kind] = set()
            self._troubles[kind] = sentence, now + seconds
            if news := len(self._logged[kind]) < _MOST_CAUSES and sentence not in self._logged[kind]:
                self._logged[kind].add(sentence)
        if news:
            log.warning("Output %s: %s", self._output, sentence)

    def clear(self, kind: str) -> None:
        with self._lock:
            ended = self._troubles.pop(kind, None)
        if ended and not self.current:
            log.info("Output %s works again.", self._output)


def cause(error: Exception) -> str:
    """To be quoted in a sentence."""
    return one_line(getattr(error, "strerror", None) or error, 200).rstrip(".") or type(error).__name__
