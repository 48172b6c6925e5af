"""Deleting what no version needs."""

import contextlib
import re
from pathlib import Path

from edge_galleries.atomic import PARTIAL_PATTERN
from edge_galleries.bundle import MANIFEST, RECORDS, VERSIONS, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.history import read_history
from edge_galleries.holds import is_held
from edge_galleries.manifest import FILE_PATTERN, FOLDERS
from edge_galleries.sealing import decode_manifest


def sweep(root: Path) -> None:
    """Deletes only files that have our kind of name, so whatever else a user keeps in the folder stays."""
    try:
        needed = _prune_versions(root)
    except (InputError, OSError):
        return  # An unreadable version may need any file.
    for folder in (*FOLDERS, VERSIONS, "."):
        for path in (root / folder).glob("*"):
            name = f"{folder}/{path.name}"
            if name not in needed and (re.match(PARTIAL_PATTERN, path.name) or re.match(FILE_PATTERN, name)):
                with contextlib.suppress(OSError):  # Windows keeps a file that a station has open.
                    path.unlink()
    for folder in (*FOLDERS, VERSIONS):
        with contextlib.suppress(OSError):
            (root / folder).rmdir()


def _prune_versions(root: Path) -> set[str]:
    """Deletes the manifests that neither the history nor a running program needs. Returns the others' files."""
    current = read_manifest(root) if (root / MANIFEST).exists() else None
    named = {root / step.file for step in read_history(root, current).steps}
    needed = current.files() if current else set()
    for path in sorted(root.glob(RECORDS)):
        try:
            manifest = decode_manifest(path.read_bytes(), str(root))
        except InputError:
            if path in named:
                raise
            manifest = None
        if manifest and (path in named or is_held(root, manifest)):
            needed |= manifest.files()
        else:
            path.unlink()
    return needed
