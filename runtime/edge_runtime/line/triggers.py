"""What each kind of trigger does with a camera's frames. Each camera's own thread calls `step`, again and again."""

import contextlib
import itertools
import math
import queue
import statistics
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial

from edge_runtime.cameras.contract import Frame
from edge_runtime.line.contract import Shot
from edge_runtime.line.desk import Desk, Ticket
from edge_runtime.line.dispatch import Dispatch
from edge_runtime.line.pairing import Pairing, Pairs
from edge_runtime.line.parts import Parts
from edge_runtime.line.post import POLL_S, Post, finished
from edge_runtime.line.versions import Versions
from edge_runtime.line.worker import Worker

_LAST_CALL_S = 0.25  # A doubtful pairing is decided this long before the deadline at most, so that it is not late.
_BLIND_S, _BLIND_GAPS = 0.5, 3  # A live camera's longest pause between inspected frames, if above its usual ones.


class Free:
    """An outcome for every frame."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch = dispatch

    def step(self, post: Post) -> bool:
        """Whether there was a frame."""
        if frame := post.read(POLL_S):
            self._dispatch.report([self._dispatch.judge(post, post.inspect(frame))])
        return frame is not None

    def ask(self, ticket: Ticket) -> None:
        """The desk refuses it."""

    def finish(self) -> None:
        """Nothing is held back."""


class PerPart(Free):
    def __init__(self, dispatch: Dispatch, parts: Parts, versions: Versions, worker: Worker) -> None:
        super().__init__(dispatch)
        self._versions, self._worker = versions, worker
        self._parts, self._lock = parts, threading.Lock()
        self._taken: dict[Post, deque[float]] = defaultdict(lambda: deque(maxlen=10))

    def step(self, post: Post) -> bool:
        if self._versions.due and self._parts.between:
            with self._worker.turn(), self._lock:  # With the turn, no camera holds a shot that could begin a part.
                if self._parts.between:
                    self._versions.switch()
        if frame := post.read(POLL_S):
            with post.inspecting(frame) as shot:
                self._see(post, frame, self._dispatch.judge(post, shot))
        elif post.feed.ended:
            self._update(lambda: self._parts.end(post.name))
        if not post.feed.recorded:  # A recording ends by itself, and the clock says nothing about its belt.
            self._update(lambda: self._parts.tick(time.monotonic()))
        return frame is not None

    def finish(self) -> None:
        self._update(self._parts.stop)

    def _see(self, post: Post, frame: Frame, shot: Shot) -> None:
        if post.feed.live and (pause := self._pause_before(post, frame)):
            reason = f"{post.name} saw nothing for {pause:.1f} s, so a part may have gone by."
            blind = self._dispatch.verdict(post.missed(reason))
            self._update(lambda: self._parts.see(post.name, blind, time.monotonic()))
        self._update(lambda: self._parts.see(post.name, shot, time.monotonic(), fault=frame.fault))

    def _pause_before(self, post: Post, frame: Frame) -> float:
        """Seconds, or 0. A pause that is too short to be a fault can still hide a part, or the gap between two."""
        taken = self._taken[post]
        if frame.fault:
            taken.clear()
            return 0
        taken.append(frame.taken)
        gaps = [later - earlier for earlier, later in itertools.pairwise(taken)]
        return gaps[-1] if gaps[1:] and gaps[-1] > max(_BLIND_S, _BLIND_GAPS * statistics.median(gaps[:-1])) else 0

    def _update(self, change: Callable[[], list[Shot]]) -> None:
        with self._lock:
            shots = change()
        if shots:
            self._dispatch.report(shots)


class OnRequest(Free):
    def __init__(self, dispatch: Dispatch, posts: Sequence[Post], desk: Desk, deadline_s: float) -> None:
        super().__init__(dispatch)
        self._desk = desk
        self._asked: dict[Post, queue.SimpleQueue[Ticket]] = {post: queue.SimpleQueue() for post in posts}
        patience = deadline_s - min(deadline_s / 5, _LAST_CALL_S)
        self._pairings: dict[Post, Pairing[Ticket, tuple[Frame, Shot]]] = {
            post: Pairing(patience) for post in posts if not (post.feed.live or post.feed.recorded)
        }
        self._lock = threading.Lock()
        self._poll_s = min((deadline_s - patience) / 4, POLL_S)

    def ask(self, ticket: Ticket) -> None:
        for post, asked in self._asked.items():
            # A refused part still trips the camera's wire.
            if post in self._pairings or not (ticket.refusal or post.feed.ended):
                asked.put(ticket)

    def step(self, post: Post) -> bool:
        return self._pair(post) if post in self._pairings else self._fetch(post)

    def finish(self) -> None:
        for post, pairing in self._pairings.items():
            self._hand_out(post, partial(pairing.expire, math.inf))

    def _fetch(self, post: Post) -> bool:
        """The frame is taken at once, even if the engine is busy, because the part is moving."""
        try:
            ticket = self._asked[post].get(timeout=POLL_S)
        except queue.Empty:
            return self._idle(post)
        while not ticket.closed:
            reason = post.feed.fault or (f"{post.name} has ended." if post.feed.ended else None)
            if reason:
                self._desk.fill(ticket, post, finished(post.missed(reason, None, ticket.version)))
                return False
            frame = post.read(POLL_S, after=ticket.asked)
            if frame and not frame.fault:
                self._desk.fill(ticket, post, post.start(frame, ticket.version), frame)
                break
        return True

    def _idle(self, post: Post) -> bool:
        if post.feed.live and (frame := post.read(0)):
            if frame.pixels is None:
                self._dispatch.judge(post, post.inspect(frame))
            else:
                post.pass_over(frame)
        return False

    def _pair(self, post: Post) -> bool:
        pairing, now = self._pairings[post], time.monotonic()
        frame = post.read(self._poll_s)
        shot = post.inspect(frame) if frame else None
        with contextlib.suppress(queue.Empty):
            while ticket := self._asked[post].get_nowait():
                with self._lock:
                    pairing.ask(ticket, ticket.asked)
                if fault := post.feed.fault:
                    self._desk.fill(ticket, post, finished(post.missed(fault, None, ticket.version)))
        if frame and shot and not frame.fault:
            self._hand_out(post, lambda: pairing.arrive((frame, shot), frame.taken))
            return True
        if shot:
            self._dispatch.judge(post, shot)
        self._hand_out(post, lambda: pairing.expire(now))
        return False

    def _hand_out(self, post: Post, change: Callable[[], Pairs[Ticket, tuple[Frame, Shot]]]) -> None:
        with self._lock:
            pairs = change()
        # A request without a frame is left to its deadline.
        for ticket, seen in pairs:
            if not seen:
                continue
            frame, shot = seen
            if ticket and shot.result.bundle != ticket.version.name:  # The version changed after the request.
                self._desk.fill(ticket, post, post.start(frame, ticket.version), frame)
            elif ticket:
                self._desk.fill(ticket, post, finished(shot), frame)
            else:
                self._dispatch.report_unmatched(post, shot)
