"""Finding a watched folder's new files.

The system's events name a local file at once, however many lie beside it. They miss what another computer writes to a
share, and overflow, so a sweep also goes round and round the folder in small steps.
"""

import contextlib
import errno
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
from edge_runtime.inputs.folders import _may_hold_photos as may_hold_photos

_MOST_EVENTS = 10_000


class Discovery(FileSystemEventHandler):
    """Names are relative to the folder. Any call may raise OSError, or hang with its share."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mount = next(each for each in (folder.resolve(), *folder.resolve().parents) if os.path.ismount(each))
        self._events: deque[str] = deque(maxlen=_MOST_EVENTS)
        self._identity: tuple[int, int] | None = None
        self._unwatch = contextlib.ExitStack()

    def check(self) -> None:
        """Raises unless the folder is there. One that was replaced or mounted again is watched anew."""
        status = self._folder.stat()
        if not os.path.ismount(self._mount):  # Its empty mount point would pass for a quiet folder.
            raise OSError(errno.ENODEV, "Its share is not mounted")
        if self._identity != (status.st_dev, status.st_ino):
            self.close()
            self._identity = status.st_dev, status.st_ino
            observer = Observer()
            kinds = [FileCreatedEvent, FileClosedEvent, FileMovedEvent]
            observer.schedule(self, str(self._folder), recursive=True, event_filter=kinds)
            with contextlib.suppress(OSError):  # The system's watches are used up, and the sweep will do.
                observer.start()
                self._unwatch.callback(observer.stop)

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
                    with contextlib.suppress(FileNotFoundError, PermissionError):
                        if may_hold_photos(Path(entry.path)):
                            yield from self.sweep(name + os.sep)
                    yield None
                else:
                    yield name if _is_photo(entry.name) else None

    def close(self) -> None:
        self._identity = None
        self._unwatch.close()


def _is_photo(name: str) -> bool:
    return name[name.rfind(".") :].lower() in PHOTO_SUFFIXES and not name.startswith(".")
