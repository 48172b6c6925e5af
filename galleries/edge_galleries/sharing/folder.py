"""A store in a folder, a share or a USB stick. It needs no links, owners or permissions, so FAT will do."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from edge_galleries.atomic import PARTIAL, PARTIAL_PATTERN, flush, write_whole
from edge_galleries.sharing.contract import MOST_LATEST_BYTES, PIECE_NAME, Target

log = logging.getLogger(__name__)


class FolderStore(Target):
    def __init__(self, root: Path) -> None:
        self.root, self.name = root, str(root)

    def get(self, name: str, limit: int) -> bytes | None:
        with self._reporting("read"):
            try:
                with (self.root / name).open("rb") as file:
                    return file.read(limit + 1)
            except FileNotFoundError:
                return None

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        lock = filelock.FileLock(self.root / ".publish.lock")
        with self._reporting("written"):
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except filelock.Timeout:
                log.info("Waiting for another program to finish publishing to %s.", self.name)
                lock.acquire()
        try:
            for path in (*self.root.glob(f"*{PARTIAL}"), *self.root.glob(f"pieces/*/*{PARTIAL}")):
                if re.match(PARTIAL_PATTERN, path.name):  # A publisher was killed.
                    path.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def put(self, name: str, data: bytes) -> None:
        with self._reporting("written"):
            write_whole(self.root / name, data, durable=True)  # A stick is pulled out as soon as the command ends.

    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        if self.get(name, MOST_LATEST_BYTES) != old:
            return False
        with self._reporting("written"):
            flush(self.root / "pieces")  # It has the names of new sub-folders.
        self.put(name, new)
        return True

    def pieces(self) -> dict[str, int]:
        with self._reporting("read"):
            paths = {path.relative_to(self.root).as_posix(): path for path in self.root.glob("pieces/*/*")}
            return {name: path.stat().st_size for name, path in paths.items() if PIECE_NAME.fullmatch(name)}

    def delete(self, names: Iterable[str]) -> None:
        with self._reporting("pruned"):
            for name in names:
                (self.root / name).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.failure(verb, error.strerror or error) from error
