"""A bundle's versions, and going back to an earlier one."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from edge_galleries.bundle import Bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.history import read_history
from edge_galleries.manifest import Manifest
from edge_galleries.sealing import decode_manifest
from edge_galleries.writer import writing


@dataclass(frozen=True)
class Version:
    manifest: Manifest  # With only the edits that were made in this folder.
    current: bool
    rolled_back: bool
    published: int | None  # The store's number for it, if it came from a store as it is.
    edit: bool  # Not an export or a sync.


def versions(root: Path) -> list[Version]:
    """Oldest first: those that `rollback` can reach, the current one, and those that it has just left."""
    current = read_manifest(root)
    history, found = read_history(root, current), []
    for step in (*history.kept, *history.left):
        with contextlib.suppress(OSError, InputError):  # A writer may be pruning it.
            now = step.id == current.id
            manifest = current if now else decode_manifest((root / step.file).read_bytes(), str(root))
            left, published = step in history.left, history.published(step.id)
            found.append(Version(history.own(manifest), now, left, published, step.edit))
    return found


def own(root: Path, manifest: Manifest) -> Manifest:
    """The current manifest, with only the edits that were made in this folder."""
    return read_history(root, manifest).own(manifest)


def published_number(root: Path, manifest: Manifest) -> int | None:
    """The store's number for the synced version that this one is, or was edited from."""
    history = read_history(root, manifest)
    return history.published(history.own(manifest).base or manifest.id)


def rollback(root: Path) -> Bundle:
    """Makes the version before the current one current again, under the id that it had."""
    read_manifest(root)
    with writing(root) as writer:
        history = writer.history()
        if len(history.kept) < 2:
            raise InputError(f"The bundle {root} holds no version before the current one.")
        record = root / history.kept[-2].file
        if not record.is_file():
            raise InputError(f"The version before the current one is gone: {record} is missing.")
        return writer.install(record.read_bytes(), history.back())
