"""Opening a bundle, and reading its files with their hashes checked."""

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_galleries.cache import Entry
from edge_galleries.errors import InputError
from edge_galleries.holds import hold
from edge_galleries.manifest import Manifest
from edge_galleries.sealing import damaged, decode_manifest

MANIFEST = "manifest.json"
LOCK = ".bundle.lock"
SYNC_LOCK = ".sync.lock"
VERSIONS = "versions"
RECORDS = f"{VERSIONS}/{'[0-9]' * 6}*-{'[0-9a-f]' * 8}.json"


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
        for name in sorted(self.lacking(names)):
            self.read(name)

    def lacking(self, names: set[str]) -> set[str]:
        """Those that are missing or damaged. It hashes only files that were touched since this machine last did."""
        verified = Entry("verified", os.fsencode(self.root.absolute()))
        known = set((verified.read() or {}).get("stamps", np.empty(0)).tolist())
        sound = {}
        for name in names:
            with contextlib.suppress(OSError, InputError):
                status = os.stat(f"{self.root}/{name}")  # noqa: PTH116 (pathlib takes four times as long)
                facts = f"{name} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                stamp = hashlib.blake2b(facts.encode(), digest_size=12).hexdigest().encode()
                if stamp not in known:
                    self.read(name)
                sound[name] = stamp
        if not known.issuperset(sound.values()):
            verified.write({"stamps": np.array(list(sound.values()))})
        return names - sound.keys()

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
    if (root / LOCK).is_file() or (root / SYNC_LOCK).is_file() or any(root.glob(RECORDS)):
        return True
    try:  # A copy may hold the current version alone.
        decode_manifest((root / MANIFEST).read_bytes(), str(root))
    except (OSError, InputError):
        return False
    return True


def current_id(root: Path) -> str | None:
    """The id that the current version claims, cheaply enough to poll. None where there is none to read."""
    try:
        with (root / MANIFEST).open("rb") as file:
            start = re.match(rb'\{\s*"format": ?\d+,\s*"id": ?"([0-9a-f]{64})"', file.read(200))
        return start[1].decode() if start else read_manifest(root).id
    except (OSError, InputError):
        return None


def read_manifest(root: Path) -> Manifest:
    try:
        return decode_manifest((root / MANIFEST).read_bytes(), str(root))
    except (FileNotFoundError, NotADirectoryError) as error:
        if any(root.glob(RECORDS)):
            raise damaged(root, f"{MANIFEST} is missing") from error
        if is_bundle(root):
            raise InputError(f"There is no bundle at {root} yet: its first export or sync has not finished.") from error
        raise InputError(
            f"There is no bundle at {root}. Name one with --bundle, or make one with edge-export."
        ) from error
    except OSError as error:
        raise InputError(f"The bundle {root} cannot be read: {error.strerror}.") from error


def open_bundle(root: str | os.PathLike[str]) -> Bundle:
    """Refuses a bundle that is damaged or of a newer format. Writes nothing to it.

    No writer deletes this version's files for as long as the returned object lives.
    """
    manifest = read_manifest(Path(root))
    bundle = Bundle(Path(root).absolute(), manifest)
    hold(bundle, bundle.root, manifest)
    bundle.verify(manifest.as_base().files())  # The originals of taught photos stay where they were taught.
    return bundle
