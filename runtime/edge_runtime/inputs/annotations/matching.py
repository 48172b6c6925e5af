"""Matching annotations to photos by name, when tools record another machine's path or none at all."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from edge_runtime.inputs.folders import PHOTO_SUFFIXES
from edge_runtime.inputs.names import as_text

Item = TypeVar("Item")
_ENDINGS = re.compile(f"(?<=.)({'|'.join(map(re.escape, [*PHOTO_SUFFIXES, '.json', '.txt']))}|[ _.-]mask)+$")


def stem_of(name: str) -> str:
    """What a photo and its annotation have in common: a.jpg, A.png, a.jpg.json and a_mask.png are all `a`."""
    return _ENDINGS.sub("", _parts(name)[-1])


class Index(Generic[Item]):
    """Items under file names. `by_id` matches only the number that ends a name, as COCO numbers its images."""

    def __init__(self, items: Iterable[tuple[str, Item]], by_id: bool = False) -> None:
        self._by_id = by_id
        self._items: dict[str, list[tuple[list[str], Item]]] = {}
        for name, item in items:
            self._items.setdefault(self._key(name), []).append((_parts(name), item))

    def like(self, name: str) -> list[Item]:
        return [item for _, item in self._items.get(self._key(name), [])]

    def find(self, name: str, near: Sequence[str] = ()) -> list[Item]:
        """Those that fit best: by the folders that they share with `name`, then with `near`, then by extension."""
        *folders, last = _parts(name)
        around = {part for each in near for part in _parts(each)}
        scored = [
            ((len({*parts[:-1]} & {*folders}), len({*parts[:-1]} & around), parts[-1] == last), item)
            for parts, item in self._items.get(self._key(name), [])
        ]
        best = max((score for score, _ in scored), default=None)
        return [item for score, item in scored if score == best]

    def _key(self, name: str) -> str:
        stem = stem_of(name)
        number = re.search(r"(?<!\d)\d+$", stem) if self._by_id else None
        return number[0].lstrip("0") if number else stem


def _parts(name: str) -> list[str]:
    return list(PurePosixPath(as_text(name).casefold().replace("\\", "/")).parts) or [""]
