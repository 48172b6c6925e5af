"""Which request a frame belongs to, where a wire or the camera itself decides when frames are taken.

Taking them in turn would shift every id after a lost frame. So frames are paired when there are as many as requests.
While one is missing, a request gets a frame only if that can hardly be an earlier request's.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

Asker = TypeVar("Asker")
Seen = TypeVar("Seen")

_REMEMBERED_DELAYS = 50
_JITTER_S = 0.05


@dataclass(frozen=True)
class _Waiting(Generic[Asker]):
    asker: Asker
    asked: float
    gap: float  # Since the request before.


class Pairing(Generic[Asker, Seen]):
    """Give it requests and frames, each in order of time. It gives back pairs, with None for a side that is missing."""

    def __init__(self, patience: float) -> None:
        self._patience = patience  # How long a request waits for its frame, in seconds.
        self._waiting: deque[_Waiting[Asker]] = deque()
        self._frames: deque[tuple[float, Seen]] = deque()
        self._owed = 0  # Frames of requests that have given up. They may be lost, or only late.
        self._last_asked = self._last_expired = -math.inf
        self._delays: deque[float] = deque(maxlen=_REMEMBERED_DELAYS)

    def ask(self, asker: Asker, at: float) -> None:
        self._waiting.append(_Waiting(asker, at, at - self._last_asked))
        self._last_asked = at

    def arrive(self, seen: Seen, taken: float) -> list[tuple[Asker | None, Seen | None]]:
        pairs = self.expire(taken)
        self._frames.append((taken, seen))
        return pairs + self._settle()

    def expire(self, now: float) -> list[tuple[Asker | None, Seen | None]]:
        """Every frame taken before `now` must have arrived."""
        pairs: list[tuple[Asker | None, Seen | None]] = []
        while self._waiting and self._waiting[0].asked + self._patience <= now:
            oldest = self._waiting.popleft()
            until = self._waiting[0].asked if self._waiting else math.inf
            own = sum(taken < until for taken, _ in self._frames)
            if own == 1 and oldest.gap > self._ample_time():
                pairs.append((oldest.asker, self._frames.popleft()[1]))
                self._owed = 0
            else:
                pairs.append((oldest.asker, None))
                pairs += [(None, self._frames.popleft()[1]) for _ in range(own)]
                self._owed, self._last_expired = max(self._owed + 1 - own, 0), oldest.asked
            pairs += self._settle()
        return pairs

    def _ample_time(self) -> float:
        """After this long, a frame that has not come is taken to be lost."""
        return 2 * max(self._delays, default=self._patience) + _JITTER_S

    def _settle(self) -> list[tuple[Asker | None, Seen | None]]:
        pairs: list[tuple[Asker | None, Seen | None]] = []
        count = 0
        while count < len(self._frames):
            taken, count = self._frames[count][0], count + 1
            asked = sum(each.asked <= taken for each in self._waiting)
            if count == 1 and not asked:
                if self._owed == 1:
                    self._delays.append(taken - self._last_expired)
                self._owed, count = max(self._owed - 1, 0), 0
                pairs.append((None, self._frames.popleft()[1]))
            elif count >= self._owed + asked:
                if self._owed:
                    self._delays.append(self._frames[self._owed - 1][0] - self._last_expired)
                pairs += [(None, self._frames.popleft()[1]) for _ in range(count - asked)]
                for _ in range(asked):
                    waiting, (taken, seen) = self._waiting.popleft(), self._frames.popleft()
                    self._delays.append(taken - waiting.asked)
                    pairs.append((waiting.asker, seen))
                self._owed = count = 0
        return pairs
