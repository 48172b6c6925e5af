"""A running line: cameras, a bundle, a trigger and outputs."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.cameras.opening import open_feed
from edge_runtime.inputs.annotations import mask_regions
from edge_runtime.inputs.names import as_text
from edge_runtime.inspector import Inspector
from edge_runtime.line.contract import Expectant, Health, Outcome, Output, Request, Shot
from edge_runtime.line.desk import Desk
from edge_runtime.line.dispatch import Dispatch
from edge_runtime.line.mistakes import SettingError
from edge_runtime.line.parts import Parts
from edge_runtime.line.post import POLL_S, REPEAT_S, Post
from edge_runtime.line.settings import LineSettings
from edge_runtime.line.systemd import notify
from edge_runtime.line.triggers import Free, OnRequest, PerPart
from edge_runtime.line.versions import Versions
from edge_runtime.line.worker import Worker
from edge_runtime.machine import one_blas_thread
from edge_runtime.outputs.opening import needing_line_extra, open_outputs
from edge_runtime.outputs.settings import locate
from edge_runtime.results import Result

_TURNS_A_PING = 4
_GRACE_S = 2.0  # For what is pending when the station stops.


class Station:
    """Runs inside a `with` block, in threads of its own. Leaving answers what is pending and flushes every output.

    It starts with `inspector`, and follows that bundle's versions.
    Relative paths are from `folder`. `on_outcome` hears what the outputs hear, and the line waits for it.
    With `must_open`, a camera that cannot be opened at start is an InputError and not a fault to be retried.
    """

    def __init__(
        self,
        inspector: Inspector,
        settings: LineSettings,
        *,
        folder: str | os.PathLike[str] = ".",
        on_outcome: Callable[[Outcome], None] | None = None,
        must_open: bool = False,
    ) -> None:
        self._versions, self._settings = Versions(inspector, settings), settings
        self.recipes, self.swaps_when_told = self._versions.current.recipes.names, settings.swap == "manual"
        self.takes_requests, self.per_part = settings.trigger.mode == "request", settings.trigger.mode == "part"
        self._worker, self._halted = Worker(settings.hung_s), threading.Event()
        self._stopping = False
        self._beats: dict[threading.Thread, float] = {}
        self._posts = self._open_posts(Path(folder), must_open)
        self._dispatch = Dispatch(self._versions, self._posts)
        self._desk = Desk(self._posts, settings.trigger.deadline_ms, settings.trigger.queue, self._dispatch.answer)
        self._trigger = self._choose_trigger()
        self.outputs = open_outputs(settings.outputs, self, Path(folder)) + self._web_server()
        self._dispatch.receivers += [output.send for output in self.outputs] + ([on_outcome] if on_outcome else [])
        self._versions.listeners += [output.expect for output in self.outputs if isinstance(output, Expectant)]
        self._follower = threading.Thread(target=self._versions.follow, args=[self._halted], name="bundle", daemon=True)
        self._desk_thread = threading.Thread(target=self._keep_desk, name="requests", daemon=True)
        self._camera_threads = [
            threading.Thread(target=self._keep_post, args=(post, bool(each.trigger_line)), name="camera", daemon=True)
            for post, each in zip(self._posts, settings.cameras, strict=True)
        ]

    @property
    def inspector(self) -> Inspector:
        return self._versions.current.inspector

    @property
    def can_wait(self) -> bool:
        """Whether holding up the line would lose nothing and delay nobody."""
        feeds = [(post.feed, each) for post, each in zip(self._posts, self._settings.cameras, strict=True)]
        patient = (feed.recorded or not (feed.live or each.trigger_line or self.outputs) for feed, each in feeds)
        return all(patient) and not self.takes_requests

    def __enter__(self) -> "Station":
        self.inspector.warm()  # Or the first part would wait for its graph to load.
        with contextlib.ExitStack() as stack:
            stack.enter_context(one_blas_thread())  # Or two versions would restore each other's limit.
            for post in self._posts:
                stack.enter_context(post.feed)
            for output in self.outputs:
                stack.enter_context(output)
            self._worker.start()
            for thread in (self._desk_thread, *self._camera_threads):
                self._beats[thread] = time.monotonic()
                thread.start()
            self._follower.start()
            stack.callback(self._finish)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def wait(self) -> None:
        """Until `stop` is called or every video has ended. Meanwhile it keeps systemd's watchdog quiet."""
        notify("READY=1")
        for turn in itertools.count():
            if self._stopping or (self._posts and not any(each.is_alive() for each in self._camera_threads)):
                break
            if not turn % _TURNS_A_PING and self._turning():
                notify("WATCHDOG=1")
            time.sleep(POLL_S)
        notify("STOPPING=1")

    def stop(self) -> None:
        """Ends `wait`. It takes no lock, so a signal handler may call it."""
        self._stopping = True

    def swap(self) -> None:
        self._versions.allow()

    def request(self, request: Request) -> Future[Outcome]:
        wrong_mode = None if self.takes_requests else "This line takes no requests: its trigger's mode is not request."
        version = self._versions.current
        refusal = request.refusal or wrong_mode or version.recipes.refusal(request.recipe)
        return self._desk.take(request, refusal, version, self._trigger.ask)

    def inspect_file(self, data: bytes, name: str, recipe: str | None = None, mask: bytes | None = None) -> Result:
        version = self._versions.current
        if refusal := version.recipes.refusal(recipe):
            raise InputError(refusal)
        marked = None if mask is None else lambda _, size: mask_regions(mask, size)
        return version.recipes.judge(version.inspector.inspect(data, name, mask=marked), recipe)

    def latest(self) -> dict[str, Shot]:
        return {post.name: shot for post in self._posts if (shot := post.latest)}

    def health(self) -> Health:
        waiting = self._versions.waiting
        return Health(
            running=self._turning() and not self._stopping,
            cameras={post.name: post.feed.fault for post in self._posts},
            outputs={output.name: output.fault for output in self.outputs},
            frames={post.name: post.frames for post in self._posts},
            dropped={post.name: post.dropped for post in self._posts},
            published=self._versions.published,
            waiting=waiting.name if waiting else None,
            bundle_fault=self._versions.fault,
        )

    def _open_posts(self, folder: Path, must_open: bool) -> list[Post]:
        posts: list[Post] = []
        saved = [locate(folder, rejects.folder)] if (rejects := self._settings.outputs.rejects) else []
        for number, camera in enumerate(self._settings.cameras):
            try:
                feed = open_feed(camera, must_open=must_open, folder=folder, saved=saved)
            except InputError as error:
                if must_open:
                    raise
                raise SettingError(("cameras", number), f"is wrong: {error}") from None
            if any(post.name == feed.name for post in posts):
                raise SettingError(("cameras", number), f"is also called {feed.name!r}. Give each its own name")
            posts.append(Post(feed, self._versions, self._worker, self._halted))
        if not posts and self._settings.trigger.mode != "free":
            raise SettingError(("trigger",), "needs a camera, under `cameras` or as --camera")
        return posts

    def _choose_trigger(self) -> Free:
        trigger, dispatch = self._settings.trigger, self._dispatch
        if trigger.mode == "request":
            return OnRequest(dispatch, self._posts, self._desk, trigger.deadline_ms / 1000)
        if trigger.mode == "free":
            return Free(dispatch)
        posts, empty = {post.name: post for post in self._posts}, as_text(trigger.empty or "")
        parts = Parts(list(posts), trigger, empty, lambda name, reason: dispatch.verdict(posts[name].missed(reason)))
        return PerPart(dispatch, parts, self._versions, self._worker)

    def _web_server(self) -> list[Output]:
        if self._settings.serve is None:
            return []
        with needing_line_extra("The live view"):
            from edge_runtime.web.server import WebServer
        return [WebServer(self._settings.serve, self)]

    def _turning(self) -> bool:
        # A camera's thread may wait for one inspection of every other camera.
        oldest = time.monotonic() - (self._settings.hung_s + REPEAT_S) * max(len(self._posts), 1)
        beats = list(self._beats.values())
        return bool(beats) and min(beats) > oldest and not self._worker.hung

    def _keep_desk(self) -> None:
        while not self._halted.is_set():
            self._beats[self._desk_thread] = time.monotonic()
            self._desk.step()

    def _keep_post(self, post: Post, wired: bool) -> None:
        thread, had_frame = threading.current_thread(), True
        while not self._halted.is_set():
            # Frames that a wire has triggered are lost if they are left behind. Files and videos are not.
            if self._stopping and not (self.takes_requests and self._desk.busy) and not (wired and had_frame):
                break
            self._beats[thread] = time.monotonic()
            try:
                ended = post.feed.ended
                had_frame = self._trigger.step(post)
                if ended and not had_frame:
                    break
            except Exception as error:  # The line goes on, and says so.
                self._dispatch.report([self._dispatch.judge(post, post.crashed(error))])
                self._halted.wait(REPEAT_S)
        self._beats.pop(thread)

    def _finish(self) -> None:
        self._stopping, until = True, time.monotonic() + _GRACE_S
        self._desk.stop(_GRACE_S)
        for thread in self._camera_threads:
            thread.join(until - time.monotonic())
        self._halted.set()
        until = time.monotonic() + _GRACE_S
        for thread in (self._desk_thread, *self._camera_threads, self._follower):
            thread.join(until - time.monotonic())
        self._trigger.finish()
        self._worker.stop(max(until - time.monotonic(), 0))
