"""Opening a bundle, and reading its files with their hashes checked."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from edge_galleries.cache import Entry
from edge_galleries.errors import InputError
from edge_galleries.manifest import Manifest, damaged, decode_manifest

MANIFEST = "manifest.json"
LOCK = ".bundle.lock"
VERSIONS = "versions"


@dataclass(frozen=True)
class Store:
    """A folder of files that are named by their content."""

    root: Path

    def read(self, name: str) -> bytes:
        try:
            data = (self.root / name).read_bytes()
        except OSError as error:
            raise self._unreadable(name, error) from error
        if hashlib.sha256(data).hexdigest() != Path(name).stem:
            raise damaged(self.root, f"{name} does not match its hash")
        return data

    def verify(self, names: set[str]) -> None:
        """Checks every hash, unless no file has been touched since they were last checked on this machine."""
        stamps = []
        for name in sorted(names):
            try:
                status = os.stat(f"{self.root}/{name}")  # noqa: PTH116 (pathlib takes four times as long)
            except OSError as error:
                raise self._unreadable(name, error) from error
            stamps.append((name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        verified = Entry("verified", stamps)
        if verified.read() is None:
            for name in sorted(names):
                self.read(name)
            verified.write({})

    def _unreadable(self, name: str, error: OSError) -> InputError:
        missing = isinstance(error, FileNotFoundError)
        return damaged(self.root, f"{name} " + ("is missing" if missing else f"cannot be read ({error.strerror})"))


@dataclass(frozen=True)
class Bundle(Store):
    """The version of a bundle that was current when it was opened."""

    manifest: Manifest

    @property
    def version(self) -> str:
        """The short id that results carry."""
        return self.manifest.id[:8]


def is_bundle(root: Path) -> bool:
    """Whether we made this folder, even if it is now damaged or was never finished."""
    if (root / LOCK).is_file() or any(root.glob(f"{VERSIONS}/{'[0-9]' * 6}-{'[0-9a-f]' * 8}.json")):
        return True
    try:  # A copy may hold the current version alone.
        decode_manifest((root / MANIFEST).read_bytes(), str(root))
    except (OSError, InputError):
        return False
    return True


def read_manifest(root: Path) -> Manifest:
    try:
        return decode_manifest((root / MANIFEST).read_bytes(), str(root))
    except (FileNotFoundError, NotADirectoryError) as error:
        if is_bundle(root):
            raise damaged(root, f"{MANIFEST} is missing") from error
        raise InputError(
            f"There is no bundle at {root}. Name one with --bundle, or make one with edge-export."
        ) from error
    except OSError as error:
        raise InputError(f"The bundle {root} cannot be read: {error.strerror}.") from error


def open_bundle(root: str | os.PathLike[str]) -> Bundle:
    """Refuses a bundle that is damaged or of a newer format. Writes nothing to it."""
    manifest = read_manifest(Path(root))
    bundle = Bundle(Path(root).absolute(), manifest)
    bundle.verify(manifest.files())
    return bundle
