"""What a bundle's folder remembers beside its current version: the way back, and what it has taken from a store."""

import contextlib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from edge_galleries.atomic import write_whole
from edge_galleries.bundle import RECORDS, VERSIONS
from edge_galleries.errors import InputError
from edge_galleries.manifest import Manifest
from edge_galleries.sealing import decode_manifest

HISTORY = f"{VERSIONS}/history.json"
KEPT_VERSIONS = 5
_PUBLISHER = ".publisher"
_REMEMBERED_IDS = 1000

Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Step(msgspec.Struct, frozen=True):
    """A version whose manifest is in `versions/`."""

    id: Digest
    number: int
    edit: bool = False  # Not an export or a sync.

    @classmethod
    def of(cls, manifest: Manifest, *, edit: bool = False) -> "Step":
        return cls(manifest.id, manifest.number, edit)

    @property
    def file(self) -> str:
        return f"{VERSIONS}/{self.number:06}-{self.id[:8]}.json"


class Accepted(msgspec.Struct, frozen=True):
    """The last version that a sync accepted, and the store's number for it. A rollback does not forget it."""

    key: str
    number: int
    step: Step


class History(msgspec.Struct, frozen=True):
    kept: tuple[Step, ...] = ()  # The way back, oldest first. The last is current.
    left: tuple[Step, ...] = ()  # What rollbacks have left since the last change.
    highest: int = 0  # The next change gets a higher number.
    accepted: Accepted | None = None
    # The short id of each version that was once here, pruned or not, and the store's number if a sync brought it.
    known: dict[str, int | None] = {}

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.kept, *self.left, *([self.accepted.step] if self.accepted else []))

    def knows(self, version: str | None) -> bool:
        return (version or "")[:8] in self.known

    def published(self, version: str) -> int | None:
        return self.known.get(version[:8])

    def own(self, manifest: Manifest) -> Manifest:
        """A published version lists the edits that led to it, but they are not a station's to replay."""
        return manifest.as_base() if self.published(manifest.id) else manifest

    def add(self, manifest: Manifest) -> "History":
        # An export that replays the edits is no edit itself: its base is one that we have not seen.
        step = Step.of(manifest, edit=self.knows(manifest.base))
        return (self._learn(manifest.base) if manifest.base else self).push(step)

    def push(self, step: Step) -> "History":
        steps = (*(each for each in self.kept if each.id != step.id), step)
        base = [each for each in steps if not each.edit][-1:]  # It stays, however many edits follow.
        kept = tuple(each for each in steps if each in (*base, *steps[-KEPT_VERSIONS:]))
        return replace(self._learn(step.id), kept=kept, left=(), highest=max(self.highest, step.number))

    def accept(self, accepted: Accepted) -> "History":
        highest = max(self.highest, accepted.number, accepted.step.number)
        return replace(self._learn(accepted.step.id, accepted.number), accepted=accepted, highest=highest)

    def back(self) -> "History":
        """It uses up a number, so that the old content is published under a new one in every store."""
        return replace(self, kept=self.kept[:-1], left=(self.kept[-1], *self.left), highest=self.highest + 1)

    def _learn(self, version: str, published: int | None = None) -> "History":
        others = [item for item in self.known.items() if item[0] != version[:8]][-_REMEMBERED_IDS:]
        return replace(self, known=dict([*others, (version[:8], published or self.published(version))]))


def write_history(root: Path, after: History, before: History) -> None:
    """Both are written before the manifest, and the manifest says which holds. So one atomic step changes the two."""
    write_whole(root / HISTORY, msgspec.json.encode([after, before]), durable=True)


def read_history(root: Path, current: Manifest | None) -> History:
    try:
        both = msgspec.json.decode((root / HISTORY).read_bytes(), type=tuple[History, History])
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return _from_records(root, current)
    if current is None:  # The manifest is lost, or the first was never written.
        return both[0]
    for history in both:
        if history.kept and history.kept[-1].id == current.id:
            return history
    return _with_found(both[0], root, current)  # Somebody copied a version in.


def mark_publisher(root: Path) -> None:
    """A copy of the centre's folder is a station. It has the mark too, but another inode."""
    with contextlib.suppress(OSError):  # A bundle that is read-only can still be published.
        write_whole(root / _PUBLISHER, b"%d" % root.stat().st_ino, durable=True)


def is_publisher(root: Path) -> bool:
    with contextlib.suppress(OSError):
        return (root / _PUBLISHER).read_bytes() == b"%d" % root.stat().st_ino
    return False


def _from_records(root: Path, current: Manifest | None) -> History:
    """Release 0.1 kept the manifests alone."""
    history = History()
    for path in sorted(root.glob(RECORDS)):
        try:
            manifest = decode_manifest(path.read_bytes(), str(root))
        except InputError:
            continue
        if current is None or manifest.number < current.number:
            history = _with_found(history, root, manifest)
    return _with_found(history, root, current) if current else history


def _with_found(history: History, root: Path, manifest: Manifest) -> History:
    """A version that has none of the originals of its taught photos came by sync, and its edits are the centre's."""
    synced = manifest.originals and not any((root / name).exists() for name in manifest.originals)
    return (history._learn(manifest.id, manifest.number) if synced else history).add(manifest)
