"""Which folders of a data set are its classes, and which are splits or mere wrappers."""

import logging
import os
import re
from pathlib import Path
from typing import Literal

from edge_galleries.errors import InputError
from edge_runtime.inputs.folders import photo_folders
from edge_runtime.inputs.names import as_text

logger = logging.getLogger(__name__)

Split = Literal["train", "val", "test"]
Place = tuple[str, Split | None]  # A photo's label and split.
_SPLITS: dict[Split, str] = {"train": "train(ing)?", "val": "val(id(ation)?)?", "test": "test(ing)?"}
IMAGE_FOLDERS = re.compile("images?|imgs?|photos|data|jpegimages", re.IGNORECASE)
MASK_FOLDERS = re.compile("masks?|labels|annotations|ground_truth|segmentationclass", re.IGNORECASE)


def split_named(name: str) -> Split | None:
    suffix = f"([ _-]?(set|{IMAGE_FOLDERS.pattern}))?"
    return next((split for split, word in _SPLITS.items() if re.fullmatch(word + suffix, name, re.IGNORECASE)), None)


def read_layout(folder: Path, photos: list[list[str]]) -> list[Place | None]:
    """From each photo's path below `folder`, in parts. None, with a warning, for a photo that is in no class."""
    if all(len(parts) == 1 for parts in photos):
        label = as_text(Path(os.path.abspath(folder)).name) or "photos"  # noqa: PTH100 (A link keeps its own name.)
        return [(label, None)] * len(photos)
    paths = [parts[:-1] for parts in photos]
    below = [path[1:] for path in paths]
    if len(_tops(paths)) == 1 and _is_split(below) and not _is_split(paths):  # As unpacking an archive leaves it.
        paths = below
    tops, is_split = _tops(paths), _is_split(paths)
    if not is_split and len(tops) > 1 and all(map(split_named, tops)):
        raise InputError(f"{as_text(folder)} is split into {', '.join(tops)}, with no class folders inside.")
    splits = [split_named(path[0]) if is_split and path else None for path in paths]
    if is_split:
        paths = [path[1:] if split else [] for path, split in zip(paths, splits, strict=True)]
    paths = _unwrapped(folder, paths)
    if not is_split and all(len(path) > 1 and split_named(path[1]) for path in paths if path):  # oak/train, oak/test
        splits = [split_named(path[1]) if path else None for path in paths]
    _warn(folder, photos, paths, " of a split" if is_split else "")
    return [(path[0], split) if path else None for path, split in zip(paths, splits, strict=True)]


def _tops(paths: list[list[str]]) -> list[str]:
    return sorted({path[0] for path in paths if path})


def _is_split(paths: list[list[str]]) -> bool:
    """A class may be called "test", so beside other folders it takes a train folder with classes to make a split."""
    nested = [split_named(top) for top in _tops([path for path in paths if len(path) > 1])]
    return bool(nested) if all(map(split_named, _tops(paths))) else "train" in nested


def _unwrapped(folder: Path, paths: list[list[str]]) -> list[list[str]]:
    """Without a folder such as `images` around the classes, and without the masks beside it."""
    wrappers = [top for top in _tops(paths) if not MASK_FOLDERS.fullmatch(top)]
    if len(wrappers) != 1 or not IMAGE_FOLDERS.fullmatch(wrappers[0]):
        return paths
    inside = [path[1:] if path[:1] == wrappers else [] for path in paths]
    if not any(inside) and len(_tops(paths)) > 1:
        raise InputError(f"{as_text(folder)} holds {' and '.join(_tops(paths))}, with no class folders inside.")
    return inside if any(inside) else paths


def _warn(folder: Path, photos: list[list[str]], paths: list[list[str]], of_what: str) -> None:
    if classless := ["/".join(parts) for parts, path in zip(photos, paths, strict=True) if not path]:
        names = ", ".join(classless[:5]) + (", ..." if len(classless) > 5 else "")
        logger.warning(
            "%s: left out %d image(s) that are in no class folder%s: %s",
            as_text(folder),
            len(classless),
            of_what,
            names,
        )
    labels = _tops(paths)
    if len(labels) == 1 and any(len(path) > 1 and not split_named(path[1]) for path in paths):
        logger.warning(
            "%s has one class, %s. If the folders inside that are the classes, name it instead.",
            *(as_text(folder), labels[0]),
        )
    beside = {tuple(parts[: -1 - len(path)]) for parts, path in zip(photos, paths, strict=True) if path}
    others = {as_text(each.name) for parts in beside for each in photo_folders(folder.joinpath(*parts))}
    if empty := sorted(others - {part for parts in photos for part in parts[:-1]}):
        logger.warning("%s: no class was made of %s, which hold(s) no images.", as_text(folder), ", ".join(empty[:5]))
