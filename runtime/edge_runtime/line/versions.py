"""Which version of the bundle a station runs. A new one is loaded beside it, and takes over only once it is proven."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from edge_galleries.bundle import current_id
from edge_galleries.errors import InputError, one_line
from edge_galleries.history import HISTORY
from edge_galleries.versions import published_number
from edge_runtime.inspector import Inspector
from edge_runtime.line.mistakes import SettingError
from edge_runtime.line.recipes import Recipes, check_name
from edge_runtime.line.settings import LineSettings

log = logging.getLogger(__name__)

LOOK_S = 0.5
RETRY_S = (2, 10, 60, 600)  # A bundle that is being copied by hand is whole a little later. Then it is given up.


@dataclass(frozen=True, eq=False)
class Version:
    inspector: Inspector
    recipes: Recipes

    @classmethod
    def of(cls, inspector: Inspector, settings: LineSettings) -> "Version":
        """InputError if the bundle lacks what the line needs."""
        recipes = Recipes(settings, inspector, masks=not settings.cameras)  # Only an upload can bring one.
        if settings.cameras and not (inspector.labels or inspector.grades):
            raise InputError("This bundle needs masks. For a camera, export it with --gallery and --good.")
        if settings.trigger.empty is not None:
            check_name(settings.trigger.empty, inspector.labels, "label", ("trigger", "empty"))
        return cls(inspector, recipes)

    @property
    def name(self) -> str:
        return self.inspector.bundle.version

    def published(self) -> int:
        """The store's number for it, or else for its base; 0 if neither came by sync. It rises if published again."""
        bundle = self.inspector.bundle
        with contextlib.suppress(OSError):
            if (bundle.root / HISTORY).exists():  # Without it, every old manifest would be read at each look.
                return published_number(bundle.root, bundle.manifest) or 0
        return 0


class Versions:
    """Any thread may read it. Whatever must be judged by one version takes `current` once, and keeps it."""

    def __init__(self, inspector: Inspector, settings: LineSettings) -> None:
        self.current = Version.of(inspector, settings)
        self.published = self.current.published()
        self.waiting: Version | None = None
        self.fault: str | None = None  # Why the bundle's newest version is not used.
        self.due = False  # Whether the one that waits may take over.
        self.listeners: list[Callable[[Inspector], None]] = []  # They hear of a version before its first result.
        self._settings, self._lock = settings, threading.Lock()
        self._tried: str | None = None
        self._retries: list[float] = []

    def follow(self, halted: threading.Event) -> None:
        while not halted.wait(LOOK_S):
            self._look()
            self.published = self.current.published()

    def allow(self) -> None:
        """Lets the version that is waiting now take over. It is no promise for a later one."""
        with self._lock:
            self.due = self.waiting is not None
        if self._settings.trigger.mode != "part":  # There, only the trigger knows when a part is over.
            self.switch()

    def switch(self) -> None:
        with self._lock:
            if not (self.due and self.waiting):
                return
            before, self.current, self.waiting, self.due = self.current, self.waiting, None, False
        log.info("Switched from version %s to %s.", before.name, self.current.name)

    def _look(self) -> None:
        newest = current_id(self.current.inspector.bundle.root)
        with self._lock:
            if newest and self.waiting and newest != self.waiting.inspector.bundle.manifest.id:
                self.waiting, self.due = None, False  # It was replaced, or rolled back.
            loaded = (self.waiting or self.current).inspector.bundle.manifest.id
        if newest is None:
            self._tried = None
            self._refuse("The bundle cannot be read", InputError("Its manifest.json is missing or damaged."))
        elif newest == loaded:
            self._tried = self.fault = None
        elif newest != self._tried:
            self._tried, self._retries = newest, [time.monotonic() + each for each in RETRY_S]
            self._load(newest)
        elif self._retries and time.monotonic() >= self._retries[0]:
            del self._retries[0]
            self._load(newest)

    def _load(self, newest: str) -> None:
        try:
            inspector = self.current.inspector.successor()
            version = self._suited(inspector)
            for listener in self.listeners:
                listener(inspector)
        except Exception as error:  # Whatever it was, the line goes on.
            self._refuse(f"Version {newest[:8]} cannot be used", error)
            return
        self._tried, self.fault, self.waiting = None, None, version
        if self._settings.swap == "auto":
            self.allow()
        else:
            log.info("Version %s is ready, and waits until the line says to switch.", version.name)

    def _suited(self, inspector: Inspector) -> Version:
        running = self.current.inspector
        try:
            inspector.require_view(running.view.region, running.view.tiles)
            version = Version.of(inspector, self._settings)
            if running.finds_defects and not (inspector.finds_defects or version.recipes.ignore_defects):
                raise InputError("It finds no defects, so parts that have them would pass. To accept that, restart.")
            return version
        except InputError:
            self._retries = []  # Time will not mend it.
            raise

    def _refuse(self, what: str, error: Exception) -> None:
        cause = one_line(error if isinstance(error, InputError) else repr(error), 300).rstrip(".")
        where = "In line.yaml, " if isinstance(error, SettingError) else ""
        fault = f"{what}, so the station keeps {self.current.name}. {where}{cause}."
        if fault != self.fault:
            log.warning("%s", fault)
        self.fault = fault
