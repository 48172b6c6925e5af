"""Bringing a bundle up to a store's latest version, with the station's own edits on top."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from edge_galleries.bundle import Store
from edge_galleries.errors import InputError
from edge_galleries.history import Accepted, History, Step, is_publisher, read_history
from edge_galleries.manifest import Manifest
from edge_galleries.sharing.contract import LATEST, MOST_LATEST_BYTES, Moved, Source
from edge_galleries.sharing.incoming import Incoming, receiving
from edge_galleries.sharing.keys import key_id
from edge_galleries.sharing.release import Listing, Release, unpack_listing, verify
from edge_galleries.writer import Writer, current_or_none, reporting_failure, stamp, writing

# The edits of one version over another. It returns the second itself if none is left.
Replay = Callable[[Writer, Manifest, Manifest], Manifest]


@dataclass(frozen=True)
class Synced:
    release: Release
    current: str  # The id of the bundle's version now.
    follows: bool  # Whether that is the store's version, or an edit of it. After a rollback it is neither.
    moved: Moved


class Follower:
    """Syncs one bundle from one store, as often as it is asked to."""

    def __init__(self, root: Path, source: Source, trust: Ed25519PublicKey, replay: Replay) -> None:
        self._root, self._source, self._trust, self._replay = root, source, trust, replay
        self._hopeless: dict[tuple[str, str], str] = {}  # Why the edits of a version cannot go over a release.

    def sync(self) -> Synced:
        """Raises InputError, and leaves the current version as it was, if the store's is refused or does not arrive."""
        latest = self._source.get(LATEST, MOST_LATEST_BYTES)
        if latest is None:
            raise InputError(f"{self._source.name} holds no signed version: it has no {LATEST}. Publish one first.")
        releases = verify(latest, self._trust, self._source.name)
        release, moved, current = releases[0], Moved(bytes=len(latest)), current_or_none(self._root)
        with reporting_failure(self._root):
            history = read_history(self._root, current)
            accepted = self._require_newer(release, history)
            had = (accepted and accepted.number == release.number) or self._came_from_here(release, history)
            if current and had and self._is_whole(current):
                return _outcome(release, current, history, moved)
            if current and (reason := self._hopeless.get((current.id, release.id))):
                raise InputError(reason)
        with receiving(self._root, self._source, moved) as incoming, reporting_failure(self._root):
            listing = unpack_listing(release, incoming.read(release.listing), self._source.name)
            lacking = Store(self._root).lacking(set(listing.files))
            pieces = {piece for name in lacking for piece in listing.files[name]}
            incoming.keep_only({release.listing, *pieces})
            incoming.gather(pieces, spare=3 * len(listing.data))
            with writing(self._root) as writer:
                self._require_newer(release, writer.history())  # Another sync may have been quicker.
                moved.files = _unpack(listing, incoming, writer)
                now = self._switch(writer, releases, listing)
                return _outcome(release, now, writer.history(), moved)

    def _is_whole(self, current: Manifest) -> bool:
        return not Store(self._root).lacking(current.as_base().files())

    def _came_from_here(self, release: Release, history: History) -> bool:
        """A centre that took its own version as a base would lose the edits that its next export must replay."""
        made_here = history.knows(release.id) and not history.published(release.id)
        return made_here and release.number <= history.highest and is_publisher(self._root)

    def _require_newer(self, release: Release, history: History) -> Accepted | None:
        """The last version that was accepted under this key. Another key's numbers say nothing about ours."""
        last = history.accepted
        if not last or last.key != key_id(self._trust):
            return None
        if release.number < last.number or (release.number == last.number and release.id != last.step.id):
            relation = "older than" if release.number < last.number else "not"
            raise InputError(
                f"Version {release.number} in {self._source.name} is {relation} the version {last.number} that this "
                f"station last accepted. If stations should take it, publish it again with --number {last.number + 1}."
            )
        return last

    def _switch(self, writer: Writer, releases: list[Release], listing: Listing) -> Manifest:
        release, published, before = releases[0], listing.manifest, writer.history()
        history = before.accept(Accepted(key_id(self._trust), release.number, Step.of(published)))
        last, current = before.accepted and before.accepted.step.id, writer.previous
        ours = self._came_from_here(release, before)
        if current and (ours or release.id in (current.id, last)):  # Nothing new, so a rollback stands.
            writer.verify(current.as_base().files())
            if not ours:
                writer.record(published, listing.data)
                writer.remember(history)
            return current
        edited, base = writer.edited(), published.as_base()
        # A copy of the publisher's bundle has edits too, but the store has had them.
        if edited and edited.edits and edited.id not in {each.id for each in releases}:
            try:
                draft = self._replay(writer, edited, base)
            except InputError as error:
                reason = f"Version {release.number} was not taken, as this station's edits cannot be replayed. {error}"
                if not isinstance(error.__cause__, OSError):
                    self._hopeless = {(edited.id, release.id): reason}
                raise InputError(reason) from error.__cause__
            if draft is not base:
                writer.record(published, listing.data)  # So that what the edits remove is not fetched again.
                manifest, data = stamp(draft, history)
                return writer.install(data, history.push(Step.of(manifest))).manifest
        return writer.install(listing.data, history.push(Step.of(published))).manifest


def _unpack(listing: Listing, incoming: Incoming, writer: Writer) -> int:
    """Asks again what is lacking, since another writer may have pruned a file while the pieces came."""
    names = writer.lacking(set(listing.files))
    for name in names:
        folder, _, suffix = name.replace("/", ".").split(".")
        if writer.put(folder, suffix, b"".join(map(incoming.read, listing.files[name]))) != name:
            raise InputError(f"The pieces of {name} do not make that file. Publish again.")
    return len(names)


def _outcome(release: Release, now: Manifest, history: History, moved: Moved) -> Synced:
    return Synced(release, now.id, release.id in (now.id, history.own(now).base), moved)
