"""What a bundle's folder remembers beside its current version: the way back, and what it has taken from a store."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from edge_galleries.atomic import write_whole
from edge_galleries.bundle import RECORDS, VERSIONS
from edge_galleries.errors import InputError
from edge_galleries.manifest import Manifest, decode_manifest

HISTORY = f"{VERSIONS}/history.json"
KEPT_VERSIONS = 5
_REMEMBERED_IDS = 1000

Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Step(msgspec.Struct, frozen=True):
    """A version whose manifest is in `versions/`."""

    id: Digest
    number: int
    edit: bool = False  # Not an export or a sync.
    published: int | None = None  # The store's number for it, if it came from a store as it is.

    @classmethod
    def of(cls, manifest: Manifest, *, edit: bool = False, published: int | None = None) -> "Step":
        return cls(manifest.id, manifest.number, edit, published)

    @property
    def file(self) -> str:
        return f"{VERSIONS}/{self.number:06}-{self.id[:8]}.json"


class Accepted(msgspec.Struct, frozen=True):
    """The last version that a sync accepted. A rollback does not forget it."""

    key: str
    step: Step


class History(msgspec.Struct, frozen=True):
    kept: tuple[Step, ...] = ()  # The way back, oldest first. The last is current.
    left: tuple[Step, ...] = ()  # What rollbacks have left since the last change.
    highest: int = 0  # No later change, or publish, gets this number or a lower one.
    accepted: Accepted | None = None
    known: tuple[str, ...] = ()  # The short ids of versions that were once here, pruned or not.

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.kept, *self.left, *([self.accepted.step] if self.accepted else []))

    def own(self, manifest: Manifest) -> Manifest:
        """A published version lists the edits that led to it, but they are not a station's to replay."""
        signed = any(step.id == manifest.id and step.published for step in self.steps)
        return manifest.as_base() if signed else manifest

    def add(self, manifest: Manifest) -> "History":
        # An export that replays the edits is no edit itself: its base is one that we have not seen.
        return self.push(Step.of(manifest, edit=(manifest.base or "")[:8] in self.known), manifest.base)

    def push(self, step: Step, base: str | None = None) -> "History":
        steps = (*(each for each in self.kept if each.id != step.id), step)
        anchors = [each for each in steps if not each.edit][-1:]  # However many edits follow, the base stays.
        ids = dict.fromkeys(each[:8] for each in (*self.known, base, step.id) if each)
        return replace(
            self,
            kept=tuple(each for each in steps if each in (*anchors, *steps[-KEPT_VERSIONS:])),
            left=(),
            highest=max(self.highest, step.number, step.published or 0),
            known=tuple(ids)[-_REMEMBERED_IDS:],
        )

    def back(self) -> "History":
        """It uses up a number, so that the old content is published under a new one in every store."""
        return replace(self, kept=self.kept[:-1], left=(self.kept[-1], *self.left), highest=self.highest + 1)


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
    return both[0].add(current)  # Somebody copied a version in.


def _from_records(root: Path, current: Manifest | None) -> History:
    """Release 0.1 kept the manifests alone."""
    history = History()
    for path in sorted(root.glob(RECORDS)):
        try:
            manifest = decode_manifest(path.read_bytes(), str(root))
        except InputError:
            continue
        if current is None or manifest.number < current.number:
            history = history.add(manifest)
    return history.add(current) if current else history
