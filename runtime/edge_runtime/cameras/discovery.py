"""Finding a watched folder's new files.

The system's events name a local file at once, however many lie beside it. They miss what another computer writes to a
share, and overflow, so a sweep also goes round and round the folder in small steps.
"""

import contextlib
import errno
import logging
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path, PurePath

from watchdog.events import (
    FileClosedEvent,
    FileCreatedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer

from edge_runtime.inputs.folders import PHOTO_SUFFIXES
from edge_runtime.inputs.folders import may_hold_photos as may_hold_photos
from edge_runtime.inputs.names import as_text

log = logging.getLogger(__name__)

_MOST_EVENTS = 10_000


class Discovery(FileSystemEventHandler):
    """Names are relative to the folder. Any call may raise OSError, or hang with its share."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mount: Path | None = None
        self._locked: set[str] = set()
        self._events: deque[str] = deque(maxlen=_MOST_EVENTS)
        self._identity: tuple[int, int] | None = None
        self._unwatch = contextlib.ExitStack()

    def check(self) -> bool:
        """Whether it is the same folder as last time, and was not replaced or mounted. Raises unless it is there."""
        status = self._folder.stat()
        if self._mount and not os.path.ismount(self._mount):  # Its empty mount point would pass for a quiet folder.
            raise OSError(errno.ENODEV, "Its share is not mounted")
        is_same = self._identity == (status.st_dev, status.st_ino)
        if not is_same:
            self.close()
            real = self._folder.resolve()
            self._mount = next(filter(os.path.ismount, (real, *real.parents)), None)
            self._identity = status.st_dev, status.st_ino
            observer = Observer()
            kinds = [FileCreatedEvent, FileClosedEvent, FileMovedEvent]
            observer.schedule(self, str(self._folder), recursive=True, event_filter=kinds)
            with contextlib.suppress(OSError):  # The system's watches are used up, and the sweep will do.
                observer.start()
                self._unwatch.callback(observer.stop)
        return is_same

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._events.append(os.fsdecode(event.dest_path or event.src_path))

    def announced(self) -> Iterator[str]:
        while self._events:
            name = PurePath(os.path.relpath(self._events.popleft(), self._folder))
            if _is_photo(name.name) and all(may_hold_photos(self._folder / each) for each in list(name.parents)[:-1]):
                yield str(name)

    def sweep(self, below: str = "") -> Iterator[str | None]:
        """Every photo, and None for anything else, so that the caller can always pause."""
        with os.scandir(self._folder / below) as entries:
            for entry in entries:
                name = below + entry.name
                if entry.is_dir(follow_symlinks=False):
                    yield from self._sweep_below(name)
                else:
                    yield name if _is_photo(entry.name) else None

    def _sweep_below(self, name: str) -> Iterator[str | None]:
        yield None
        try:
            if may_hold_photos(self._folder / name):
                yield from self.sweep(name + os.sep)
        except FileNotFoundError:  # It was cleared away meanwhile.
            pass
        except PermissionError:
            if name not in self._locked:
                log.warning("%s may not be read, so its files are not inspected.", as_text(self._folder / name))
            self._locked.add(name)

    def close(self) -> None:
        self._identity = None
        self._unwatch.close()


def _is_photo(name: str) -> bool:
    return name[name.rfind(".") :].lower() in PHOTO_SUFFIXES and not name.startswith(".")
