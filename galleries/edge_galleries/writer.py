"""Writing a new version of a bundle. Nothing is visible until one atomic step makes it current."""

import contextlib
import hashlib
import itertools
import logging
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

import filelock
import msgspec

from edge_galleries.atomic import PARTIAL_PATTERN, flush, write_whole
from edge_galleries.bundle import LOCK, MANIFEST, VERSIONS, Bundle, Store, is_bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import FILE_PATTERN, FOLDERS, Manifest, NewerFormatError, decode_manifest, seal

log = logging.getLogger(__name__)

# A station that opened an earlier version may still load its files.
KEPT_VERSIONS = 3
_POLL_SECONDS = 0.05
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Writer(Store):
    """Holds a bundle's lock. Get one from `writing`."""

    previous: Manifest | None
    written: set[str] = field(default_factory=set)

    def put(self, folder: str, suffix: str, data: bytes) -> str:
        """Stores a file under the hash of its content, and returns its name."""
        name = f"{folder}/{hashlib.sha256(data).hexdigest()}.{suffix}"
        with contextlib.suppress(InputError):
            self.read(name)
            return name
        with _reporting_failure(self.root):
            write_whole(self.root / name, data)
        self.written.add(name)
        return name

    def commit(self, content: Manifest) -> Bundle:
        """Makes `content` the current version, with the next number, unless it would not open."""
        current = _previous(self.root)
        manifest = seal(
            msgspec.structs.replace(
                content,
                number=1 + max([current.number if current else 0, *_history(self.root)]),
                parent=current.id if current else None,
                created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            )
        )
        data = msgspec.json.format(msgspec.json.encode(manifest), indent=0)
        names = decode_manifest(data, str(self.root)).files()
        self.verify(names)
        # A killed export may have left sound files that never reached the disk, so all new names are flushed.
        settled = current.files() - self.written if current else set()
        fresh = [self.root / name for name in names - settled]
        record = self.root / VERSIONS / f"{manifest.number:06}-{manifest.id[:8]}.json"
        with _reporting_failure(self.root):
            for path in (*fresh, *{path.parent for path in fresh}):
                flush(path)
            try:
                write_whole(record, data, durable=True)
                write_whole(self.root / MANIFEST, data, durable=True)
            except BaseException:
                if _previous(self.root) == current:  # The history holds only versions that were once current.
                    record.unlink(missing_ok=True)
                raise
        for _, path in sorted(_history(self.root).items())[:-KEPT_VERSIONS]:
            with contextlib.suppress(OSError):
                path.unlink()
        return Bundle(self.root.absolute(), manifest)


@contextlib.contextmanager
def writing(root: Path) -> Iterator[Writer]:
    """Locks a bundle, a new folder or an empty one. On leaving, removes the files that no version needs."""
    with _reporting_failure(root):
        made = not root.exists()
        if not made and not _is_empty(root) and not is_bundle(root):
            raise InputError(f"{root} exists and is not a bundle, so it was left alone. Choose another --out.")
        lock = _lock(root)
    try:
        writer = Writer(root, _previous(root))
        try:
            yield writer
        finally:
            _sweep(root)
    finally:
        if made:
            _remove_if_unused(root)  # While the lock is held, so that no other writer is at work in the folder.
        lock.release()
        if made and os.name == "nt":
            _remove_if_unused(root)  # Windows keeps a file that is open.


@contextlib.contextmanager
def _reporting_failure(root: Path) -> Iterator[None]:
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
    return root.is_dir() and all(path.name in _DESKTOP_LITTER for path in root.iterdir())


def _previous(root: Path) -> Manifest | None:
    try:
        return read_manifest(root)
    except NewerFormatError:
        raise
    except InputError:
        return None  # Exporting again is how a damaged bundle is mended.


def _history(root: Path) -> dict[int, Path]:
    paths = root.glob(f"{VERSIONS}/*.json")
    return {int(match[1]): path for path in paths if (match := re.fullmatch(r"(\d+)-[0-9a-f]{8}", path.stem))}


def _sweep(root: Path) -> None:
    """Deletes only files that have our kind of name, so whatever else a user keeps in the folder stays."""
    needed: set[str] = set()
    for path in (root / MANIFEST, *_history(root).values()):
        try:
            needed |= decode_manifest(path.read_bytes(), str(root)).files()
        except FileNotFoundError:
            continue
        except (InputError, OSError):
            return  # An unreadable version may need any file.
    for folder in (*FOLDERS, VERSIONS, "."):
        for path in (root / folder).glob("*"):
            name = f"{folder}/{path.name}"
            if re.match(PARTIAL_PATTERN, path.name) or (re.match(FILE_PATTERN, name) and name not in needed):
                with contextlib.suppress(OSError):  # Windows keeps a file that a station has open.
                    path.unlink()
    for folder in (*FOLDERS, VERSIONS):
        with contextlib.suppress(OSError):
            (root / folder).rmdir()
