"""What outputs and trigger sources see of a running station."""

from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from edge_runtime.insight import Insight
from edge_runtime.inspector import Inspector
from edge_runtime.line.recipes import Recipes
from edge_runtime.results import Result


@dataclass(frozen=True)
class Request:
    """Inspect the part that is in front of the cameras now."""

    part: str | None = None
    recipe: str | None = None  # None is the line's default.
    refusal: str | None = None  # Why its source already knows that it cannot be inspected, as when it is stale.


@dataclass(frozen=True)
class Shot:
    result: Result
    pixels: np.ndarray | None  # The whole frame, if there was one. Nobody may change it.
    insight: Insight = field(default_factory=Insight)
    recipes: Recipes | None = None  # Those of the version that inspected it.


@dataclass(frozen=True)
class Outcome:
    """One verdict: for a free-running frame, a part that went by or a request, with a shot from each camera."""

    shots: tuple[Shot, ...]
    request: Request | None = None

    @property
    def passed(self) -> bool:
        return bool(self.shots) and all(shot.result.verdict == "pass" for shot in self.shots)


@dataclass(frozen=True)
class Health:
    running: bool  # Whether the main loop has turned lately.
    cameras: dict[str, str | None] = field(default_factory=dict)  # Each one's fault, or None.
    outputs: dict[str, str | None] = field(default_factory=dict)
    frames: dict[str, int] = field(default_factory=dict)  # Inspected so far by each camera, with the empty belt's.
    dropped: dict[str, int] = field(default_factory=dict)
    published: int = 0  # The store's number of the running version or of its base, if that came by sync.
    waiting: str | None = None  # A new version that is loaded, and has not yet taken over.
    bundle_fault: str | None = None  # Why the bundle's newest version is not used.

    @property
    def ready(self) -> bool:
        """Whether a request would be inspected. A dead output stops nothing."""
        return self.running and not any(self.cameras.values())


class Line(Protocol):
    """Any thread may call it."""

    recipes: tuple[str, ...]  # In the order of line.yaml.
    takes_requests: bool
    per_part: bool  # Whether an outcome is a part that went by, so that the empty belt makes none.
    swaps_when_told: bool

    @property
    def inspector(self) -> Inspector:
        """That of the version that is running now."""

    def swap(self) -> None:
        """Returns at once. A version that is waiting takes over before the next frame, part or request."""

    def request(self, request: Request) -> Future[Outcome]:
        """Returns at once. The future always gets an outcome, by the deadline, and every output gets it too."""

    def inspect_file(self, data: bytes, name: str, recipe: str | None = None, mask: bytes | None = None) -> Result:
        """An uploaded image. It is no part on the line, so no output hears of it. InputError for an unknown recipe."""

    def latest(self) -> dict[str, Shot]:
        """Each camera's last inspected frame, even where it made no outcome, as an empty belt does."""

    def health(self) -> Health: ...


def versions_of(line: Line, health: Health) -> dict[str, str | None]:
    """As the health check, the live view and MQTT give them."""
    return {"bundle": line.inspector.bundle.version, "waiting": health.waiting, "bundle_fault": health.bundle_fault}


class Output(AbstractContextManager["Output"], Protocol):
    """Entering raises InputError if it can never work, as when its port is taken. Leaving flushes it, in seconds."""

    name: str

    @property
    def fault(self) -> str | None:
        """Why results are not getting through now, or None."""

    def send(self, outcome: Outcome) -> None:
        """Never waits for a disk or a network, and never raises."""


@runtime_checkable
class Expectant(Protocol):
    """An output that must know a version's labels before its first result."""

    def expect(self, inspector: Inspector) -> None: ...
