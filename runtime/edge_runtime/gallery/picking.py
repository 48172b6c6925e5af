"""Which photos a user means: new ones with their labels, or those to remove. Nothing here guesses."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from edge_galleries.errors import InputError
from edge_runtime.gallery.contents import SHORT_HASH, Held, NotHeldError
from edge_runtime.gallery.wording import as_typed, label_key, listed
from edge_runtime.inputs.folders import find_photos
from edge_runtime.inputs.images import read_file
from edge_runtime.inputs.listing import Photo, list_inputs, list_photos
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.tables import TABLE_SUFFIXES

_HASH = re.compile("[0-9a-f]{8,64}")


def new_photos(path: Path, label: str | None, classes: Collection[str]) -> list[Photo]:
    """An image, a folder or a table. `label` is for all of them, and `classes` are the bundle's."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name too long.)
        return _folder_photos(path, label, classes)
    if path.suffix.lower() in TABLE_SUFFIXES:
        photos = list_photos(path, labelled=label is None)
        if label and (other := next((photo for photo in photos if photo.label not in ("", label)), None)):
            raise InputError(f"{other.place}, has the label {other.label!r}, and --label says {label!r}.")
        return [replace(photo, label=label or photo.label) for photo in photos]
    list_inputs([path])  # Refuses a mistyped folder as such.
    if label is None:
        raise InputError(f"Say which class {as_text(path)} shows, with --label.")
    return [Photo(path, as_text(path.name), label)]


def _folder_photos(folder: Path, label: str | None, classes: Collection[str]) -> list[Photo]:
    if label is None:
        photos = list_photos(folder)
    else:
        photos = [Photo(path, as_text(path.relative_to(folder).as_posix()), label) for path in find_photos(folder)]
        others = {name.lower() for name in classes} - {label.lower()}
        if inner := [part for photo in photos for part in photo.name.split("/")[:-1] if part.lower() in others]:
            raise InputError(f"{as_text(folder)} has a folder for the class {inner[0]!r}, and --label says {label!r}.")
    # As an export would name them, with the class's folder.
    return [photo if "/" in photo.name else replace(photo, name=f"{photo.label}/{photo.name}") for photo in photos]


class Spellings:
    """Spaces each label as the known ones are. InputError where two differ only by letter case."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = {label_key(label): label for label in known}

    def __len__(self) -> int:
        return len(self._known)

    def __call__(self, given: str) -> str:
        label = self._known.setdefault(label_key(given), given)
        if as_typed(label) != as_typed(given):
            raise InputError(
                f"The label {given!r} differs from {label!r} only by letter case. Spell them alike, or give them "
                "different names."
            )
        return label


def in_classes(photos: Sequence[Photo], known: Iterable[str]) -> list[Photo]:
    spell = Spellings(known)
    return [replace(photo, label=spell(photo.label)) for photo in photos]


class Picker:
    """Finds photos of a bundle from what `remove` is given."""

    def __init__(self, photos: Sequence[Held], where: str, option: str = "") -> None:
        self.notes: list[str] = []
        self._list = f"edge-gallery list {option}--label NAME"
        self._where, self._by_hash = where, {photo.sha256: photo for photo in photos}
        self._by_name = defaultdict(list)
        for photo in photos:
            self._by_name[photo.name].append(photo)

    def pick(self, given: str) -> list[Held]:
        """At least one. InputError if `given` means none, or could mean either of two."""
        path, text = Path(given), as_text(given).replace("\\", "/")
        if os.path.isdir(path):  # noqa: PTH112
            return self._among(text, [self._copied(file) for file in find_photos(path)])
        if path.suffix.lower() in TABLE_SUFFIXES:
            return self._among(text, [self._row(photo) for photo in list_photos(path, labelled=False)])
        start = text.lower() if _HASH.fullmatch(text.lower()) else None
        hashed = [photo for sha256, photo in self._by_hash.items() if start and sha256.startswith(start)]
        named = [*self._by_name[as_text(given)], *self._by_name[PurePosixPath(text).as_posix()]]
        if found := self._only(text, [*self._copied(path), *named, *hashed]):
            return found
        near = [photo for photo in self._by_hash.values() if PurePosixPath(photo.name).name == PurePosixPath(text).name]
        if any(photo.label == text for photo in self._by_hash.values()):
            hint = "To remove that class, name it with --label."
        else:
            hint = f"It has {_shown(near)}." if near else f"{self._list} shows what it has."
        raise NotHeldError(f"{text} is not a photo of {self._where}. {hint}")

    def _copied(self, path: Path) -> list[Held]:
        """The photo that has this file's content."""
        if not os.path.isfile(path):  # noqa: PTH113
            return []
        photo = self._by_hash.get(hashlib.sha256(read_file(path)).hexdigest())
        return [photo] if photo else []

    def _row(self, photo: Photo) -> list[Held]:
        if os.path.isfile(photo.path):  # noqa: PTH113
            return self._copied(photo.path)
        return self._only(photo.name, [each for each in self._by_name[photo.name] if photo.label in ("", each.label)])

    def _among(self, source: str, matches: list[list[Held]]) -> list[Held]:
        if not any(matches):
            raise NotHeldError(f"No photo of {source} is in {self._where}.")
        if strangers := matches.count([]):
            self.notes.append(f"{strangers} photo(s) of {source} were not in {self._where}.")
        return [photo for match in matches for photo in match]

    def _only(self, text: str, photos: list[Held]) -> list[Held]:
        if len(photos := list(dict.fromkeys(photos))) > 1:
            raise InputError(f"{text} could be any of {_shown(photos)}. Give its hash, so that none goes by mistake.")
        return photos


def _shown(photos: Sequence[Held]) -> str:
    return listed([f"{photo.name} ({photo.label!r}, {photo.sha256[:SHORT_HASH]})" for photo in photos])
