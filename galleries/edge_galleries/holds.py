"""How a program says that it still uses a version: it locks some of its files, which needs no right to write."""

import contextlib
import os
import sys
import weakref
from pathlib import Path

from edge_galleries.manifest import Manifest

if sys.platform != "win32":
    import fcntl


def _tokens(root: Path, manifest: Manifest) -> list[Path]:
    """What was fitted differs from version to version, and is in every copy of the bundle."""
    fitted = [part.arrays for part in (manifest.recognition, manifest.defects) if part]
    return [root / name for name in fitted or [min(manifest.parts[0].files())]]


def hold(owner: object, root: Path, manifest: Manifest) -> None:
    """Holds the version until `owner` is collected or its process ends, however it ends."""
    for path in _tokens(root, manifest):
        with contextlib.suppress(OSError):  # A missing file is reported when the bundle is checked.
            descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(owner, os.close, descriptor)
            if sys.platform != "win32":
                fcntl.flock(descriptor, fcntl.LOCK_SH)


def is_held(root: Path, manifest: Manifest) -> bool:
    """A version that shares only its gallery or only its defects with a running one is not."""
    return all(map(_is_locked, _tokens(root, manifest)))


def _is_locked(path: Path) -> bool:
    try:
        if sys.platform == "win32":
            path.rename(path)  # Windows refuses while the file is open.
        else:
            with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:  # NFS locks only for a writer.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError | PermissionError)
    return False
