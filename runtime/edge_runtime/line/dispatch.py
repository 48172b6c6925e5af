"""From shots to verdicts, and on to every output."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from edge_galleries.errors import one_line
from edge_runtime.line.contract import Outcome, Request, Shot
from edge_runtime.line.post import Post
from edge_runtime.line.versions import Versions

log = logging.getLogger(__name__)

_UNMATCHED = (
    "No request could be matched with this frame for certain. Each frame must come after its request, "
    "and before the deadline and the next request."
)


class Dispatch:
    def __init__(self, versions: Versions, posts: Sequence[Post]) -> None:
        self.receivers: list[Callable[[Outcome], None]] = []
        self._versions, self._posts = versions, posts
        self._broken: set[int] = set()
        self._in_order = threading.RLock()  # Every receiver hears the same order.

    def verdict(self, shot: Shot, request: Request | None = None) -> Shot:
        result = replace(shot.result, part=request.part) if request else shot.result
        recipes = shot.recipes or self._versions.current.recipes
        return replace(shot, result=recipes.judge(result, request.recipe if request else None))

    def judge(self, post: Post, shot: Shot) -> Shot:
        """By the default recipe. It becomes the camera's latest."""
        post.latest = shot = self.verdict(shot)
        return shot

    def report(self, shots: Sequence[Shot]) -> None:
        self._send(Outcome(tuple(shots)))

    def report_unmatched(self, post: Post, shot: Shot) -> None:
        post.latest = shot = replace(shot, result=replace(shot.result, verdict="fail", failed=[_UNMATCHED]))
        self.report([shot])

    def answer(self, shots: Sequence[Shot], request: Request, future: Future[Outcome]) -> None:
        try:
            outcome = Outcome(tuple(self.verdict(shot, request) for shot in shots), request)
        except Exception as error:  # The request is still answered, and so is the next.
            outcome = Outcome(
                tuple(self.verdict(post.crashed(error), Request(request.part)) for post in self._posts), request
            )
        for post, shot in zip(self._posts, outcome.shots, strict=True):
            post.latest = shot
        future.set_result(outcome)
        self._send(outcome)

    def _send(self, outcome: Outcome) -> None:
        with self._in_order:
            for number, receive in enumerate(self.receivers):
                try:
                    receive(outcome)
                except Exception as error:  # The others must still hear.
                    if number not in self._broken:
                        log.error("An output refused a result: %s: %s", type(error).__name__, one_line(error, 200))
                    self._broken.add(number)
