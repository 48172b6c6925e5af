"""Requests waiting for their shots. Each is answered once: when it has them all, or at its deadline."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from edge_runtime.cameras.contract import Frame
from edge_runtime.line.contract import Outcome, Request, Shot
from edge_runtime.line.post import POLL_S, STOPPED, Post
from edge_runtime.line.versions import Version

# Gives each shot its verdict, and the outcome to the request's future and then to the outputs.
Answer = Callable[[Sequence[Shot], Request, Future[Outcome]], None]
_MOST_REFUSALS = 1000  # Beyond these, whoever floods the line does the refusing, and so slows down.


@dataclass(eq=False)
class Ticket:
    request: Request
    asked: float
    refusal: str | None
    version: Version  # Every camera's frame is inspected with the one that ran when the request came.
    future: Future[Outcome] = field(default_factory=Future)
    shots: dict[Post, tuple[Frame | None, Future[Shot]]] = field(default_factory=dict)
    closed: bool = False


class Desk:
    def __init__(self, posts: Sequence[Post], deadline_ms: float, most: int, answer: Answer) -> None:
        self._posts, self._deadline_ms, self._most, self._answer = posts, deadline_ms, most, answer
        self._changed = threading.Condition()
        self._tickets: list[Ticket] = []
        self._stopping = self._stopped = False

    @property
    def busy(self) -> bool:
        """Whether a request is waiting, or could still come."""
        return bool(self._tickets) or not self._stopping

    def take(
        self, request: Request, refusal: str | None, version: Version, hand_on: Callable[[Ticket], None]
    ) -> Future[Outcome]:
        """`hand_on` hears of tickets in the order of their times."""
        with self._changed:
            if self._stopping:
                refusal = refusal or "The station is stopping."
            if not refusal and sum(not each.refusal for each in self._tickets) >= self._most:
                refusal = f"{self._most} requests are waiting already, which is the limit."
            ticket = Ticket(request, time.monotonic(), refusal, version)
            ticket.future.set_running_or_notify_cancel()  # A caller who leaves cannot cancel it.
            hand_on(ticket)
            ticket.closed = at_once = bool(refusal) and (self._stopped or len(self._tickets) > _MOST_REFUSALS)
            if not at_once:
                self._tickets.append(ticket)
                self._changed.notify_all()
        if at_once:
            self._close(ticket)
        return ticket.future

    def fill(self, ticket: Ticket, post: Post, shot: Future[Shot], frame: Frame | None = None) -> None:
        with self._changed:
            if ticket.closed or ticket.refusal or post in ticket.shots:
                shot.cancel()
                return
            ticket.shots[post] = frame, shot
        shot.add_done_callback(self._wake)

    def step(self) -> None:
        with self._changed:
            if not any(map(self._is_due, self._tickets)):
                self._changed.wait(min(POLL_S, self._time_left(self._tickets[0])) if self._tickets else POLL_S)
            if not (ticket := next(filter(self._is_due, self._tickets), None)):
                return
            self._tickets.remove(ticket)
            ticket.closed = True
            self._changed.notify_all()
        self._close(ticket)

    def stop(self, grace_s: float) -> None:
        """Refuses new requests, and gives those that are waiting a little longer."""
        with self._changed:
            self._stopping = True
            self._changed.wait_for(lambda: not self._tickets, grace_s)
            left, self._tickets, self._stopped = self._tickets, [], True
            for ticket in left:
                ticket.closed, ticket.refusal = True, ticket.refusal or STOPPED
        for ticket in left:
            self._close(ticket)

    def _wake(self, _: object) -> None:
        with self._changed:
            self._changed.notify_all()

    def _time_left(self, ticket: Ticket) -> float:
        return ticket.asked + self._deadline_ms / 1000 - time.monotonic()

    def _is_due(self, ticket: Ticket) -> bool:
        whole = len(ticket.shots) == len(self._posts) and all(shot.done() for _, shot in ticket.shots.values())
        return whole or bool(ticket.refusal) or self._time_left(ticket) <= 0

    def _close(self, ticket: Ticket) -> None:
        # Even a result that is ready is withheld once it is late, because it would eject the wrong part.
        in_time = not ticket.refusal and self._time_left(ticket) > 0
        late = [post for post in self._posts if post not in ticket.shots or not ticket.shots[post][1].done()]
        shots = [
            ticket.shots[post][1].result() if in_time else self._missed(ticket, post, late) for post in self._posts
        ]
        ticket.shots = {}  # A camera may remember the ticket for a while.
        self._answer(shots, ticket.request, ticket.future)

    def _missed(self, ticket: Ticket, post: Post, late: list[Post]) -> Shot:
        frame, shot = ticket.shots.get(post, (None, None))
        if shot and not shot.cancel() and shot.done() and shot.result().result.status == "not_inspected":
            return shot.result()
        cause = "There was no answer" if shot else "No frame came"
        if late and post not in late:
            cause = f"This camera was in time, but {late[0].name} gave no answer"
        reason = f"{cause} within the deadline of {self._deadline_ms:g} ms. {post.feed.fault or ''}"
        return post.missed(ticket.refusal or reason.strip(), frame, ticket.version)
