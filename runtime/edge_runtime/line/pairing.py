"""Which request a frame belongs to, where a wire or the camera itself decides when frames are taken.

Taking them in turn would shift every id after a lost frame. So frames are paired when there are as many as requests.
While one is missing or left over, a request gets a frame only if that can hardly be another request's.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

Asker = TypeVar("Asker")
Seen = TypeVar("Seen")
Pairs = list[tuple[Asker | None, Seen | None]]

_REMEMBERED_DELAYS = 50
_JITTER_S = 0.05


@dataclass(frozen=True)
class _Waiting(Generic[Asker]):
    asker: Asker
    asked: float
    gap: float  # Since the request before.


class Pairing(Generic[Asker, Seen]):
    """Give it requests and frames, each in their order. It gives back pairs, with None for a side that is missing."""

    def __init__(self, patience: float) -> None:
        self._patience = patience  # How long a request waits for its frame, in seconds.
        self._waiting: deque[_Waiting[Asker]] = deque()
        self._frames: deque[tuple[float, Seen]] = deque()
        self._owed = 0  # Frames of requests that have given up. They may be lost, or only late.
        self._owed_since = self._last_asked = self._last_stray = -math.inf
        self._delays: deque[float] = deque(maxlen=_REMEMBERED_DELAYS)  # From request to frame, where that is sure.

    def ask(self, asker: Asker, at: float) -> None:
        self._waiting.append(_Waiting(asker, at, at - self._last_asked))
        self._last_asked = at

    def arrive(self, seen: Seen, taken: float) -> Pairs[Asker, Seen]:
        pairs = self.expire(taken)
        self._frames.append((taken, seen))
        return pairs + self._settle()

    def expire(self, now: float) -> Pairs[Asker, Seen]:
        pairs: Pairs[Asker, Seen] = []
        while self._waiting and self._waiting[0].asked + self._patience <= now:
            oldest = self._waiting.popleft()
            until = self._waiting[0].asked if self._waiting else math.inf
            own = sum(taken < until for taken, _ in self._frames)
            if own == 1 and oldest.gap > self._ample_time() and not self._overtaken(oldest, self._frames[0][0]):
                pairs.append((oldest.asker, self._frames.popleft()[1]))
                self._owed = 0
            else:
                pairs += [(oldest.asker, None), *self._strays(own)]
                self._owed_since = self._owed_since if self._owed else oldest.asked
                self._owed = max(self._owed + 1 - own, 0)
            pairs += self._settle()
        return pairs

    def _settle(self) -> Pairs[Asker, Seen]:
        pairs: Pairs[Asker, Seen] = []
        count = 0
        while count < len(self._frames):
            taken, count = self._frames[count][0], count + 1
            asked = sum(each.asked <= taken for each in self._waiting)
            if not asked:
                self._owed -= bool(self._owed) and taken >= self._owed_since
                pairs, count = pairs + self._strays(1), 0
            elif count >= self._owed + asked:
                pairs += self._in_order(count - asked, asked)
                self._owed = count = 0
        return pairs

    def _in_order(self, late: int, count: int) -> Pairs[Asker, Seen]:
        doubtful = self._overtaken(self._waiting[0], self._frames[late][0])
        pairs = self._strays(late)
        for _ in range(count):
            waiting = self._waiting.popleft()
            if doubtful:
                pairs += [(waiting.asker, None), *self._strays(1)]
            else:
                taken, seen = self._frames.popleft()
                self._delays.append(taken - waiting.asked)
                pairs.append((waiting.asker, seen))
        return pairs

    def _strays(self, count: int) -> Pairs[Asker, Seen]:
        frames = [self._frames.popleft() for _ in range(count)]
        self._last_stray = max([self._last_stray, *(taken for taken, _ in frames)])
        return [(None, seen) for _, seen in frames]

    def _ample_time(self) -> float:
        """After this long, a frame that has not come is taken to be lost."""
        return 2 * max(self._delays, default=self._patience) + _JITTER_S

    def _overtaken(self, waiting: _Waiting[Asker], taken: float) -> bool:
        """Whether its own frame may have come just before it, as a wire can outrun a network, and this is the next."""
        lead = waiting.asked - self._last_stray
        usual = self._ample_time() if self._delays else lead / 2
        return lead < self._patience and taken - waiting.asked > usual
