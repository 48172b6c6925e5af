"""How a program says that it still uses a version: it locks one of its files, which needs no right to write."""

import contextlib
import os
import sys
import weakref
from pathlib import Path

from edge_galleries.manifest import Manifest

if sys.platform != "win32":
    import fcntl


def _token(root: Path, manifest: Manifest) -> Path:
    """What was fitted differs from version to version, and is in every copy of the bundle."""
    if manifest.recognition:
        return root / manifest.recognition.arrays
    return root / min(manifest.parts[0].files())


def hold(owner: object, root: Path, manifest: Manifest) -> None:
    """Holds the version until `owner` is collected or its process ends, however it ends."""
    with contextlib.suppress(OSError):  # A missing file is reported when the bundle is checked.
        descriptor = os.open(_token(root, manifest), os.O_RDONLY)
        weakref.finalize(owner, os.close, descriptor)
        if sys.platform != "win32":
            fcntl.flock(descriptor, fcntl.LOCK_SH)


def is_held(root: Path, manifest: Manifest) -> bool:
    path = _token(root, manifest)
    try:
        if sys.platform == "win32":
            path.rename(path)  # Windows refuses while the file is open.
        else:
            with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:  # NFS locks only for a writer.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError | PermissionError)
    return False
