"""What a bundle holds: its photos, classes and versions, for `edge-gallery list`."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from edge_galleries.bundle import Store, read_manifest
from edge_galleries.defect_chunks import StoredDefect, read_defects
from edge_galleries.errors import InputError
from edge_galleries.manifest import Addition, Box, Manifest, StoredPhoto
from edge_galleries.versions import Version, own, versions
from edge_runtime.gallery.effects import accuracy, marks
from edge_runtime.gallery.wording import as_typed, listed
from edge_runtime.inputs.names import natural_key

SHORT_HASH = 12


@dataclass(frozen=True)
class Held:
    """A photo, however many tiles it has."""

    sha256: str
    name: str
    label: str
    group: str | None
    taught: bool  # Since the base.
    waiting: bool = False  # It is in the edit log alone, because it does not fit the base.


@dataclass(frozen=True)
class HeldDefect:
    id: str
    sha256: str  # Of its photo.
    name: str
    label: str
    group: str | None
    box: Box
    notes: dict[str, str]
    taught: bool


@dataclass(frozen=True)
class DefectClassRow:
    label: str
    defects: int
    taught: int


@dataclass(frozen=True)
class ClassRow:
    label: str
    photos: int
    taught: int
    accuracy: float | None


@dataclass(frozen=True)
class VersionRow:
    number: int
    id: str
    created: str
    classes: int
    photos: int
    edits: int
    current: bool
    rolled_back: bool
    published: int | None  # The store's number for it, if it came from one as it is.
    defects: int


@dataclass(frozen=True)
class Contents:
    version: str
    base: str
    classes: list[ClassRow]
    photos: list[Held]
    versions: list[VersionRow]  # The newest first.
    defect_classes: list[DefectClassRow]
    defects: list[HeldDefect]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def contents(root: str | os.PathLike[str], label: str | None = None, *, defects: bool = False) -> Contents:
    """Of the whole bundle, or of one class of photos or of `defects`. It writes nothing, and waits for no writer."""
    manifest = own(Path(root), read_manifest(Path(root)))
    photos, flaws = [] if defects else held_photos(manifest), _held_defects(Store(Path(root)), manifest)
    if label is not None and (defects or not (photos or manifest.recognition)):
        flaws = of_class(flaws, label, "class of defects")
    elif label is not None:
        photos, flaws = of_class(photos, label), []
    counts = Counter(photo.label for photo in photos if not photo.waiting)
    taught = Counter(photo.label for photo in photos if photo.taught and not photo.waiting)
    classes = []
    if (gallery := manifest.recognition) and photos:
        right = marks(Store(Path(root)), gallery)
        classes = [ClassRow(name, counts[name], taught[name], accuracy(right[name])) for name in gallery.labels]
    return Contents(
        manifest.id[:8],
        (manifest.base or manifest.id)[:8],
        [row for row in classes if row.photos],
        photos,
        [_version_row(each) for each in reversed(versions(Path(root)))],
        _defect_classes(flaws),
        flaws,
    )


def _held_defects(store: Store, manifest: Manifest) -> list[HeldDefect]:
    taught = {addition.chunk.records for addition in manifest.defect_additions}
    return [
        HeldDefect(
            each.id, each.sha256, each.name, each.label, each.group, each.box, each.notes, chunk.records in taught
        )
        for chunk in manifest.defect_chunks
        for each in read_defects(store, [chunk])
    ]


def _defect_classes(defects: Sequence[HeldDefect]) -> list[DefectClassRow]:
    counts, taught = Counter(each.label for each in defects), Counter(each.label for each in defects if each.taught)
    return [DefectClassRow(label, counts[label], taught[label]) for label in sorted(counts, key=natural_key)]


def held_photos(manifest: Manifest) -> list[Held]:
    taught = {addition.sha256: addition for addition in manifest.additions}
    stored = {photo.sha256: photo for photo in manifest.recognition.photos} if manifest.recognition else {}
    every: list[StoredPhoto | Addition] = [*stored.values()]
    every += [addition for addition in taught.values() if addition.sha256 not in stored]
    return [
        Held(each.sha256, each.name, each.label, each.group, each.sha256 in taught, each.sha256 not in stored)
        for each in every
    ]


Labelled = TypeVar("Labelled", Held, HeldDefect, StoredDefect)


class NotHeldError(InputError):
    """What the user named is not in that part of the bundle, and may be in another."""


def of_class(photos: Sequence[Labelled], label: str, kind: str = "class") -> list[Labelled]:
    labels = list(dict.fromkeys(photo.label for photo in photos))
    label = label if label in labels else {as_typed(each): each for each in labels}.get(as_typed(label), label)
    if found := [photo for photo in photos if photo.label == label]:
        return found
    near = [each for each in labels if each.lower() == label.lower()] or labels
    raise NotHeldError(f"The bundle has no {kind} {label!r}. It has {listed([repr(each) for each in near]) or 'none'}.")


def _version_row(version: Version) -> VersionRow:
    manifest, state = version.manifest, (version.current, version.rolled_back, version.published)
    photos = [photo for photo in held_photos(manifest) if not photo.waiting]
    counts = len({photo.label for photo in photos}), len(photos), len(manifest.edits)
    defects = manifest.defects.count if manifest.defects else 0
    return VersionRow(manifest.number, manifest.id[:8], manifest.created, *counts, *state, defects)
