"""The pieces that a sync has fetched. They wait beside the bundle's files until their version is whole."""

import contextlib
import errno
import logging
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock

from edge_galleries.atomic import write_whole
from edge_galleries.bundle import SYNC_LOCK
from edge_galleries.errors import InputError
from edge_galleries.sharing.contract import AT_ONCE, Moved, Source
from edge_galleries.sharing.release import Piece
from edge_galleries.writer import reporting_failure, require_ours

log = logging.getLogger(__name__)

INCOMING = ".incoming"
_WORTH_SAYING_BYTES = 20_000_000


class Incoming:
    def __init__(self, root: Path, source: Source, moved: Moved) -> None:
        self._root, self._source, self._moved = root, source, moved

    def read(self, piece: Piece) -> bytes:
        """From the disk if it is there and sound, or else from the store."""
        data, fetched = self._get(piece)
        self._moved.bytes += fetched
        return data

    def gather(self, pieces: set[Piece], spare: int) -> None:
        """Fetches them all, if the disk then has room to make files of them, and `spare` bytes more."""
        missing = sorted((piece for piece in pieces if not self._path(piece).exists()), key=lambda each: each.sha256)
        size = sum(piece.size for piece in missing)
        needed, free = size + sum(piece.size for piece in pieces) + spare, shutil.disk_usage(self._root).free
        if needed > free:
            raise InputError(f"There is no space for this version in {self._root}: {needed:,} bytes must be free.")
        if size > _WORTH_SAYING_BYTES:
            log.info("Fetching %.0f MB from %s.", size / 1e6, self._source.name)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            self._moved.bytes += sum(pool.map(lambda piece: self._get(piece)[1], missing))

    def keep_only(self, pieces: Iterable[Piece]) -> None:
        wanted = set(map(self._path, pieces))
        with contextlib.suppress(OSError):
            for path in set((self._root / INCOMING).iterdir()) - wanted:
                path.unlink()
            (self._root / INCOMING).rmdir()

    def _path(self, piece: Piece) -> Path:
        return self._root / INCOMING / piece.sha256

    def _get(self, piece: Piece) -> tuple[bytes, int]:
        with contextlib.suppress(OSError):
            if Piece.of(data := self._path(piece).read_bytes()) == piece:
                return data, 0
        data = self._source.fetch(piece)
        with reporting_failure(self._root):
            write_whole(self._path(piece), data)
        return data, len(data)


@contextlib.contextmanager
def receiving(root: Path, source: Source, moved: Moved) -> Iterator[Incoming]:
    """This lock is not the writers', so that a slow store holds up no edit or rollback."""
    lock = filelock.FileLock(root / SYNC_LOCK)
    with reporting_failure(root):
        require_ours(root)
        root.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    incoming = Incoming(root, source, moved)
    try:
        yield incoming
    except InputError as error:
        if getattr(error.__cause__, "errno", None) == errno.ENOSPC:  # The station needs the room more.
            incoming.keep_only(())
        raise
    else:
        incoming.keep_only(())
    finally:
        lock.release()
