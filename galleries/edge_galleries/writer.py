"""Writing a new version of a bundle. Nothing is visible until one atomic step makes it current."""

import contextlib
import hashlib
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

import filelock
import msgspec

from edge_galleries.atomic import PARTIAL, flush, write_whole
from edge_galleries.bundle import LOCK, MANIFEST, VERSIONS, Bundle, Store, is_bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import FILE_PATTERN, FOLDERS, Manifest, NewerFormatError, decode_manifest, seal

log = logging.getLogger(__name__)

# A station that opened an earlier version may still load its files.
KEPT_VERSIONS = 3
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Writer(Store):
    """Holds a bundle's lock. Get one from `writing`."""

    previous: Manifest | None
    written: set[str] = field(default_factory=set)

    def put(self, folder: str, suffix: str, data: bytes) -> str:
        """Stores a file under the hash of its content, and returns its name."""
        name = f"{folder}/{hashlib.sha256(data).hexdigest()}.{suffix}"
        try:
            self.read(name)
        except InputError:
            write_whole(self.root / name, data)
            self.written.add(name)
        return name

    def commit(self, content: Manifest) -> Bundle:
        """Makes `content` the current version, with the next number."""
        manifest = seal(
            msgspec.structs.replace(
                content,
                number=1 + max([self.previous.number if self.previous else 0, *_history(self.root)]),
                parent=self.previous.id if self.previous else None,
                created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            )
        )
        fresh = [self.root / name for name in self.written & manifest.files()]
        for path in (*fresh, *{path.parent for path in fresh}):
            flush(path)
        data = msgspec.json.format(msgspec.json.encode(manifest), indent=0)
        write_whole(self.root / VERSIONS / f"{manifest.number:06}-{manifest.id[:8]}.json", data, durable=True)
        write_whole(self.root / MANIFEST, data, durable=True)
        for _, path in sorted(_history(self.root).items())[:-KEPT_VERSIONS]:
            path.unlink()
        return Bundle(self.root.absolute(), manifest)


@contextlib.contextmanager
def writing(root: Path) -> Iterator[Writer]:
    """Locks a bundle, a new folder or an empty one. On leaving, removes the files that no version needs."""
    if root.exists() and not _is_empty(root) and not is_bundle(root):
        raise InputError(f"{root} exists and is not a bundle, so it was left alone. Choose another --out.")
    made = not root.exists()
    root.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(root / LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("Waiting for another program to finish writing %s.", root)
        lock.acquire()
    try:
        writer = Writer(root, _previous(root))
        try:
            yield writer
        finally:
            _sweep(root)
    finally:
        lock.release()
        if made and {path.name for path in root.iterdir()} <= {LOCK}:
            with contextlib.suppress(OSError):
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
        except InputError:
            return  # An unreadable version may need any file.
    for folder in FOLDERS:
        for path in (root / folder).glob("*"):
            name = f"{folder}/{path.name}"
            if path.suffix == PARTIAL or (re.match(FILE_PATTERN, name) and name not in needed):
                path.unlink()
        with contextlib.suppress(OSError):
            (root / folder).rmdir()
