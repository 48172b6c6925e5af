"""Finding the photos in a folder, among what operating systems and people leave there."""

import os
from collections.abc import Iterator
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.inputs.formats import FOREIGN_SUFFIXES, SUFFIXES
from edge_runtime.inputs.names import as_text, natural_key

PHOTO_SUFFIXES = SUFFIXES | FOREIGN_SUFFIXES
NOT_PHOTOS = ".not-photos"  # Marks a folder of our own pictures, which may lie among the photos.
_SYSTEM_FOLDERS = {
    *("__macosx", "@eadir", "@recycle", "#recycle", "#snapshot"),
    *("$recycle.bin", "system volume information", "lost+found"),
}


def find_photos(folder: Path) -> list[Path]:
    """Every photo at any depth, in natural order. InputError if there is none."""
    if not (photos := find_files(folder, PHOTO_SUFFIXES)):
        raise InputError(f"{as_text(folder)} holds no images (JPEG, PNG, BMP, TIFF or WebP).")
    return photos


def find_files(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    try:
        if _is_bundle(folder):
            raise InputError(f"{as_text(folder)} is a bundle, not a folder of photos.")
        return list(_walk(folder, (), suffixes))
    except OSError as error:
        raise InputError(f"{as_text(error.filename or folder)} cannot be read: {error.strerror}.") from None


def _walk(folder: Path, inside: tuple[Path, ...], suffixes: frozenset[str]) -> Iterator[Path]:
    real = folder.resolve()
    if any(outer.is_relative_to(real) for outer in inside):  # A link back to where we are, or to above it.
        return
    for path in sorted(folder.iterdir(), key=lambda path: natural_key(path.name)):
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for one locked file, which must not stop a run.)
            if may_hold_photos(path):
                yield from _walk(path, (*inside, real), suffixes)
        elif path.suffix.lower() in suffixes and not path.name.startswith("."):
            yield path


def photo_folders(folder: Path) -> list[Path]:
    """The sub-folders in which `find_photos` looks."""
    return [path for path in folder.glob("*") if os.path.isdir(path) and may_hold_photos(path)]  # noqa: PTH112


def may_hold_photos(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or folder.name.lower() in _SYSTEM_FOLDERS
    return not (hidden or _is_bundle(folder) or os.path.lexists(folder / NOT_PHOTOS))


def _is_bundle(folder: Path) -> bool:
    """A bundle keeps copies of its photos, and `--out` often puts it among the originals."""
    has_manifest = (folder / "manifest.json").is_file() and (folder / "versions").is_dir()
    return has_manifest or (folder / ".bundle.lock").is_file()
