"""What a change did to each class's cross-validated accuracy."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from edge_galleries.bundle import Bundle, Store
from edge_galleries.manifest import Manifest, Recognition, StoredPhoto
from edge_runtime.gallery.accuracy import class_accuracy
from edge_runtime.gallery.fitting import Refit
from edge_runtime.gallery.loading import load_recogniser
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.gallery.wording import listed
from edge_runtime.inputs.names import natural_key

# For each class, the share of each photo's tiles that cross-validation gets right, by the photo's hash.
Marks = dict[str, dict[str, float]]
_LEAST_FALL, _CHANCE = 0.05, 0.05
_LEAST_BROKEN = 3
_CLASSES_SHOWN = 40  # Past this, only those that moved are printed.


@dataclass(frozen=True)
class ClassEffect:
    """Each pair is before and after. An accuracy is None where it cannot be measured."""

    label: str
    photos: tuple[int, int]
    accuracy: tuple[float | None, float | None]
    worse: bool  # Beyond noise, on the photos that both versions have.


@dataclass(frozen=True)
class Change:
    """What `add`, `teach` or `remove` did. Photos are given by their names."""

    version: str  # The short id of the version that is now current.
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    classes: list[ClassEffect] = field(default_factory=list)
    lookalikes: list[str] = field(default_factory=list)  # This and the rest are sentences.
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    kind: str = "photo"  # Or "defect".

    @property
    def changed(self) -> bool:
        return bool(self.added or self.removed)

    def to_dict(self) -> dict[str, Any]:
        return {"changed": self.changed, **asdict(self)}

    def lines(self) -> Iterator[str]:
        if self.changed:
            verb, names = ("added", self.added) if self.added else ("removed", self.removed)
            yield f"Bundle {self.version}: {verb} {len(names)} {self.kind}(s): {listed(names)}."
        else:
            yield f"Nothing changed, so the bundle is still {self.version}."
        yield from self._table()
        yield from (*self.lookalikes, *self.notes)
        yield from (f"Left out: {reason}" for reason in self.left_out)

    def _table(self) -> Iterator[str]:
        moved = [each for each in self.classes if len({*each.photos}) > 1 or len({*each.accuracy}) > 1]
        shown = self.classes if len(self.classes) <= _CLASSES_SHOWN else moved
        width = max([5, *(len(each.label) for each in shown)])
        if shown:
            yield f"{'Class':<{width}}{'Photos':>16}{'Validation accuracy':>22}"
        for each in shown:
            photos, accuracy = (" -> ".join(pair) for pair in (map(str, each.photos), map(percent, each.accuracy)))
            yield f"{each.label:<{width}}{photos:>16}{accuracy:>22}{'  clearly worse' * each.worse}"
        if len(shown) < len(self.classes):
            yield f"{len(self.classes) - len(shown)} other class(es) are as they were."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def marks(store: Store, recognition: Recognition) -> Marks:
    tiles = defaultdict(list)
    for photo, right in zip(recognition.photos, class_accuracy(store, recognition), strict=True):
        if right is not None:
            tiles[photo.label, photo.sha256].append(right)
    found: Marks = defaultdict(dict)
    for (label, sha256), rights in tiles.items():
        found[label][sha256] = fmean(rights)
    return found


def accuracy(of_class: dict[str, float]) -> float | None:
    return fmean(of_class.values()) if of_class else None


def class_effects(store: Store, before: Recognition, after: Recognition) -> list[ClassEffect]:
    old, new = marks(store, before), marks(store, after)
    files: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, gallery in enumerate((before, after)):
        for photo in gallery.photos:
            files[photo.label][side].add(photo.sha256)
    return [
        ClassEffect(
            label,
            (len(files[label][0]), len(files[label][1])),
            (accuracy(old[label]), accuracy(new[label])),
            _is_worse(_shared(old[label], new[label])),
        )
        for label in sorted(files, key=natural_key)
    ]


def lookalikes(old: Bundle, before: Recognition, refit: Refit, new: Sequence[StoredPhoto]) -> list[str]:
    """A sentence for each new photo that the rest of the gallery puts in another class."""
    hashes = {photo.sha256 for photo in new}
    found = [(each.photo, each.looks_like) for each in refit.lookalikes if each.photo.sha256 in hashes]
    # Validation cannot ask about a class's only photo or part, so the version before is asked.
    if alone := [photo for photo in new if refit.accuracy[photo.label] is None]:
        answers = load_recogniser(old, before).recognise([stored_features(old, photo) for photo in alone])
        said = zip(alone, answers.scores.argmax(axis=1), answers.unknown, strict=True)
        found += [(photo, before.labels[best]) for photo, best, unknown in said if not unknown]
    doubts = {(photo.sha256, photo.name, photo.label, other): None for photo, other in found if other != photo.label}
    return [f"{name} was added as {label!r}, but looks like {other!r}." for _, name, label, other in doubts]


def worse_classes(store: Store, before: Manifest, after: Manifest) -> list[str]:
    """A sentence for each class that is clearly worse on the photos that both have. A class that is gone has none."""
    if not (before.recognition and after.recognition):
        return []
    old, new = marks(store, before.recognition), marks(store, after.recognition)
    shared = {label: _shared(old[label], new[label]) for label in after.recognition.labels}
    return [
        f"The class {label!r} falls from {fmean(was for was, _ in pairs):.0%} to {fmean(now for _, now in pairs):.0%} "
        f"right, on the {len(pairs)} photos that both versions have."
        for label, pairs in shared.items()
        if _is_worse(pairs)
    ]


def _shared(old: dict[str, float], new: dict[str, float]) -> list[tuple[float, float]]:
    return [(old[sha256], new[sha256]) for sha256 in old if sha256 in new]


def _is_worse(pairs: list[tuple[float, float]]) -> bool:
    """A one-sided sign test. A class too small to pass it is worse if it has lost half its photos."""
    if not pairs:
        return False
    broken, mended = sum(now < was for was, now in pairs), sum(now > was for was, now in pairs)
    chance = sum(math.comb(broken + mended, count) for count in range(mended + 1)) / 2 ** (broken + mended)
    fall = fmean(was - now for was, now in pairs)
    return (fall >= _LEAST_FALL and chance < _CHANCE) or (fall >= 0.5 and broken >= _LEAST_BROKEN)
