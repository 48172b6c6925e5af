"""Writing a new version of a bundle. Nothing is visible until one atomic step makes it current."""

import contextlib
import hashlib
import itertools
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

import filelock
import msgspec

from edge_galleries.atomic import flush, write_whole
from edge_galleries.bundle import LOCK, MANIFEST, Bundle, Store, is_bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.history import HISTORY, History, Step, read_history, write_history
from edge_galleries.manifest import Manifest
from edge_galleries.pruning import sweep
from edge_galleries.sealing import NewerFormatError, decode_manifest, seal

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}  # The last is on every new volume.


@dataclass(frozen=True)
class Writer(Store):
    """Holds a bundle's lock. Get one from `writing`."""

    previous: Manifest | None  # With only the edits that were made in this folder.
    written: set[str] = field(default_factory=set)

    def put(self, folder: str, suffix: str, data: bytes) -> str:
        """Stores a file under the hash of its content, and returns its name."""
        name = f"{folder}/{hashlib.sha256(data).hexdigest()}.{suffix}"
        with contextlib.suppress(InputError):
            self.read(name)
            return name
        with reporting_failure(self.root):
            write_whole(self.root / name, data)
        self.written.add(name)
        return name

    def history(self) -> History:
        return read_history(self.root, current_or_none(self.root))

    def edited(self) -> Manifest | None:
        """The version whose edits a new base takes over. Where manifest.json is damaged, its copy still has them."""
        if self.previous:
            return self.previous
        history = self.history()
        with contextlib.suppress(IndexError, InputError, OSError):
            return history.own(decode_manifest((self.root / history.kept[-1].file).read_bytes(), str(self.root)))
        return None

    def commit(self, content: Manifest) -> Bundle:
        """Makes `content` the current version, with the next number, unless it would not open."""
        history = self.history()
        manifest, data = stamp(content, history)
        return self.install(data, history.add(manifest))

    def install(self, data: bytes, history: History) -> Bundle:
        """Makes a manifest file current as it is, and with it the history that ends in it, in one atomic step."""
        current, manifest = current_or_none(self.root), decode_manifest(data, str(self.root))
        before, names = read_history(self.root, current), history.own(manifest).files()
        self.verify(names)
        # A killed export may have left sound files that never reached the disk, so all new names are flushed.
        settled = current.as_base().files() - self.written if current else set()
        fresh = [self.root / name for name in names - settled]
        with reporting_failure(self.root):
            for path in (*fresh, *{path.parent for path in fresh}):
                flush(path)
            if current and not (self.root / Step.of(current).file).exists():  # A copy may lack it.
                self.record(current, (self.root / MANIFEST).read_bytes())
            try:
                self.record(manifest, data)
                write_history(self.root, history, before)
                write_whole(self.root / MANIFEST, data, durable=True)
            except BaseException:
                if not before.kept and not (self.root / MANIFEST).exists():  # So that a first try leaves no trace.
                    for name in (HISTORY, Step.of(manifest).file):
                        (self.root / name).unlink(missing_ok=True)
                raise
        return Bundle(self.root.absolute(), manifest)

    def remember(self, history: History) -> None:
        """Changes the history alone."""
        with reporting_failure(self.root):
            write_history(self.root, history, history)

    def record(self, manifest: Manifest, data: bytes) -> None:
        """Keeps a manifest file, and so the files that it names, for as long as the history names it."""
        with reporting_failure(self.root):
            write_whole(self.root / Step.of(manifest).file, data, durable=True)


def stamp(content: Manifest, history: History) -> tuple[Manifest, bytes]:
    """`content` as the next version, and its manifest file."""
    manifest = seal(
        msgspec.structs.replace(
            content,
            number=history.highest + 1,
            parent=history.kept[-1].id if history.kept else None,
            created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        )
    )
    return manifest, msgspec.json.format(msgspec.json.encode(manifest), indent=0)


@contextlib.contextmanager
def writing(root: Path) -> Iterator[Writer]:
    """Locks a bundle, a new folder or an empty one. On leaving, removes the files that no version needs."""
    with reporting_failure(root):
        made = not root.exists()
        require_ours(root)
        lock = _lock(root)
    try:
        current = current_or_none(root)
        writer = Writer(root, current and read_history(root, current).own(current))
        try:
            yield writer
        finally:
            sweep(root)
    finally:
        if made:
            _remove_if_unused(root)  # While the lock is held, so that no other writer is at work in the folder.
        lock.release()
        if made and os.name == "nt":
            _remove_if_unused(root)  # Windows keeps a file that is open.


def require_ours(root: Path) -> None:
    if root.exists() and not _is_empty(root) and not is_bundle(root):
        raise InputError(f"{root} exists and is not a bundle, so it was left alone. Choose another folder.")


@contextlib.contextmanager
def reporting_failure(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"The bundle {root} cannot be written: {error.strerror or error}.") from error


def _lock(root: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(root / LOCK)
    for attempt in itertools.count():
        root.mkdir(parents=True, exist_ok=True)  # Each time, as a first export that fails takes its folder with it.
        try:
            lock.acquire(timeout=0)
            break
        except filelock.Timeout:
            if attempt == 0:
                log.info("Waiting for another program to finish writing %s.", root)
        except FileNotFoundError:
            if root.exists():
                raise
        time.sleep(_POLL_SECONDS)
    return lock


def _remove_if_unused(root: Path) -> None:
    with contextlib.suppress(OSError):
        if {path.name for path in root.iterdir()} <= {LOCK}:
            (root / LOCK).unlink(missing_ok=True)
            root.rmdir()


def _is_empty(root: Path) -> bool:
    return root.is_dir() and all(path.name in _LITTER for path in root.iterdir())


def current_or_none(root: Path) -> Manifest | None:
    try:
        return read_manifest(root)
    except NewerFormatError:
        raise
    except InputError:
        return None  # Exporting again is how a damaged bundle is mended.
