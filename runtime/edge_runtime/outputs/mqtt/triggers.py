"""From a trigger message to a request, unless the part may have moved on. docs/outputs.md gives the reasoning."""

import math
import threading
import uuid
from collections import deque
from datetime import datetime
from typing import Annotated

import msgspec

from edge_galleries.errors import one_line
from edge_runtime.line.contract import Request

MOST_BYTES = 1024
_REMEMBERED = 4096
_ECHO_AGAIN_S = 5.0

Name = Annotated[str, msgspec.Meta(max_length=200)]


class _Named(msgspec.Struct):
    part: Name | int | None = None


class _Trigger(_Named, forbid_unknown_fields=True):  # A misspelt `recipe` must not mean the default one.
    recipe: Name | int | None = None
    time: float | Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Echo:
    """Bounds the age of a trigger without the sender's clock.

    The station sends itself a message through the broker, one at a time. Once that is back, every trigger that the
    broker had before it has arrived too, so any later one is younger than the echo. Times are time.monotonic's.
    """

    def __init__(self, max_age: float, settle: float) -> None:
        self._max_age, self._settle = max_age, settle
        self._lock = threading.Lock()
        self.restart(after_outage=False)

    def restart(self, *, after_outage: bool) -> None:
        with self._lock:
            self._after_outage, self._token = after_outage, b""
            self._heard = self._sent = self._settled = -math.inf
            self.missing_since = math.inf

    def due(self, now: float) -> bytes | None:
        """The payload of the next echo, if it is time to send one."""
        with self._lock:
            if now - self._sent < (_ECHO_AGAIN_S if self._token else min(self._max_age / 5, 1.0)):
                return None
            self._token, self._sent = uuid.uuid4().hex.encode(), now
            self.missing_since = min(self.missing_since, now)
            return self._token

    def receive(self, payload: bytes, now: float) -> None:
        with self._lock:
            if not self._token or payload != self._token:
                return
            # Senders were cut off too, and what they held back is still to come.
            stall = math.inf if self._after_outage else now - self.missing_since
            if stall > self._max_age:
                self._settled = max(self._settled, now + min(stall, self._settle))
            self._heard, self._token, self.missing_since, self._after_outage = self._sent, b"", math.inf, False

    def vouches(self, now: float) -> bool:
        """Whether a trigger that arrives now is fresh."""
        with self._lock:
            return now - self._heard <= self._max_age and now >= self._settled


class Triggers:
    def __init__(self, max_age: float) -> None:
        self._max_age, self.repeats = max_age, 0
        self._answered: deque[int] = deque(maxlen=_REMEMBERED)

    def request(self, payload: bytes, *, vouched: bool, now: float) -> Request | None:
        """None for a repeat of one that has had its answer. `now` is time.time's."""
        if len(payload) > MOST_BYTES:
            return Request(refusal=f"The trigger is longer than {MOST_BYTES} bytes.")
        text = payload.decode("utf-8-sig", errors="surrogateescape")
        try:
            trigger = msgspec.json.decode(text, type=_Trigger)
        except (msgspec.DecodeError, UnicodeError) as error:
            return Request(
                _part_of(text), refusal=f'A trigger is JSON such as {{"part": "A17"}}: {one_line(error, 150)}.'
            )
        part, refusal = _text(trigger.part), self._too_old(trigger, vouched, now)
        times = self._answered.count(hash(payload))
        # A part id that has come several times is a batch's, and cannot tell a repeat from the next part.
        if times and (trigger.time is not None or (refusal and part and times == 1)):
            self.repeats += 1
            return None
        self._answered.append(hash(payload))
        return Request(part, _text(trigger.recipe), refusal=refusal)

    def _too_old(self, trigger: _Trigger, vouched: bool, now: float) -> str | None:
        if trigger.time is None:
            return None if vouched else "The trigger may have been held up on its way, so the part may have moved on."
        sent = trigger.time.timestamp() if isinstance(trigger.time, datetime) else trigger.time
        age = now - (sent / 1000 if sent > 1e11 else sent)  # No date in seconds is that large.
        if age > self._max_age:
            return f"The trigger is {age:.2f} s old, so the part may have moved on."
        return f"The trigger's time is {-age:.2f} s ahead of the station's clock." if -age > self._max_age else None


def _part_of(text: str) -> str | None:
    try:
        return _text(msgspec.json.decode(text, type=_Named).part)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _text(value: str | int | None) -> str | None:
    return None if value in (None, "") else str(value)
