"""Publishing a bundle's current version. Pieces go first, and then one write makes the version the store's latest."""

import contextlib
import logging
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from edge_galleries.bundle import MANIFEST, Bundle, Store, open_bundle
from edge_galleries.defect_chunks import read_defects
from edge_galleries.errors import InputError
from edge_galleries.history import History, mark_publisher, read_history
from edge_galleries.manifest import Manifest
from edge_galleries.sealing import NewerFormatError, decode_manifest
from edge_galleries.sharing.contract import AT_ONCE, LATEST, MOST_LATEST_BYTES, Moved, Source, Target
from edge_galleries.sharing.release import (
    PIECE_BYTES,
    Listing,
    Piece,
    Release,
    pack_listing,
    sign,
    travelling,
    unpack_listing,
    verify,
)
from edge_galleries.versions import versions
from edge_galleries.writer import writing

log = logging.getLogger(__name__)

KEPT_RELEASES = 3  # A station may still be fetching an earlier one.
_CLAIM = "publisher.txt"
_DELETED_AT_ONCE = 200
_FORCE = "Nothing was published; --force goes on."

Check = Callable[[Store, Manifest, Manifest], list[str]]  # The reasons not to go from one version to the other.


@dataclass(frozen=True)
class Published:
    release: Release
    new: bool
    moved: Moved


def publish(
    root: Path, store: Source, key: Ed25519PrivateKey, check: Check, *, force: bool = False, number: int = 1
) -> Published:
    """The version gets `number`, or a higher one where the store or the bundle has used that."""
    if not isinstance(store, Target):
        raise InputError(f"{store.name} can only be read. Publish to the folder or the bucket that it serves.")
    bundle, manifest_file = _open(root)
    history = read_history(root, bundle.manifest)
    with store.lock():
        latest, earlier = store.get(LATEST, MOST_LATEST_BYTES), []
        try:
            earlier = verify(latest, key.public_key(), store.name) if latest is not None else []
            if earlier and earlier[0].id != bundle.manifest.id and not force:
                _require_progress(bundle, history, store, earlier, check)
            elif not earlier and not force:
                _require_no_worse_than_base(bundle, check)
        except NewerFormatError:
            raise
        except InputError as error:
            if not force:
                raise InputError(f"{error} {_FORCE}") from error
        mark_publisher(root)
        require_turn = _claim(store)
        present, moved = store.pieces(), Moved()
        listing = Listing(bundle.manifest, manifest_file, _upload(bundle, store, present, moved))
        # The bundle's own count comes into it, so that a stick and a bucket agree on which version is newer.
        release, data = pack_listing(listing, max(number, history.highest, earlier[0].number if earlier else 0))
        if present.get(release.listing.name) != len(data):
            store.put(release.listing.name, data)
            moved.bytes += len(data)
        if new := [release] != earlier[:1]:
            if earlier and release.number == earlier[0].number:
                release = replace(release, number=release.number + 1)
            earlier = [release, *(each for each in earlier if each.id != release.id)][:KEPT_RELEASES]
            signed = sign(earlier, key)
            require_turn()
            if not store.pieces().keys() >= {piece.name for piece in (release.listing, *listing.pieces)}:
                raise _overtaken(store)  # The publisher before us was still pruning.
            if not store.swap(LATEST, latest, signed):
                raise _overtaken(store)
            moved.bytes += len(signed)
        try:
            _prune(store, present.keys() - _needed(store, earlier, listing), require_turn)
        except InputError as error:
            log.warning("Old versions were not pruned. %s", error)
    _use_up(bundle, history, release.number)
    return Published(release, new, moved)


def _open(root: Path) -> tuple[Bundle, bytes]:
    """The bundle holds its version, so edits go on meanwhile and prune none of it."""
    while True:
        bundle, data = open_bundle(root), (root / MANIFEST).read_bytes()
        if decode_manifest(data, str(root)).id == bundle.manifest.id:
            return bundle, data


def _claim(store: Target) -> Callable[[], None]:
    """The last publisher to start has the turn, and no other may commit or prune. So a killed one blocks nobody."""
    token = uuid.uuid4().hex.encode()
    store.put(_CLAIM, token)

    def require_turn() -> None:
        if store.get(_CLAIM, len(token)) != token:
            raise _overtaken(store)

    return require_turn


def _overtaken(store: Source) -> InputError:
    return InputError(f"Another program is publishing to {store.name}. Try again when it has finished.")


@dataclass(frozen=True)
class _BothVersions(Store):
    """The bundle's files, and behind them those of the store's version."""

    source: Source
    listing: Listing

    def read(self, name: str) -> bytes:
        if name in self.listing.files and not (self.root / name).exists():
            return b"".join(map(self.source.fetch, self.listing.files[name]))
        return super().read(name)


def _require_progress(bundle: Bundle, history: History, store: Source, releases: list[Release], check: Check) -> None:
    listing = unpack_listing(releases[0], store.fetch(releases[0].listing), store.name)
    before, after = listing.manifest, bundle.manifest
    related = any(map(history.knows, (before.parent, before.base, *(each.id for each in releases))))
    both = _BothVersions(bundle.root, store, listing)
    if not history.knows(before.id) and (related or _contents(both, before) - _contents(both, after)):
        raise InputError(
            f"{store.name} holds version {before.id[:8]}, which this bundle has never had, and its changes would be "
            "lost. To keep them, sync this bundle first: that replays its own edits."
        )
    if reasons := check(both, before, after):
        raise InputError(f"This version is clearly worse than the one in {store.name}. {' '.join(reasons)}")


def _require_no_worse_than_base(bundle: Bundle, check: Check) -> None:
    """An empty store, such as a new stick, has no version to compare with. Its stations may well run the base."""
    bases = [each.manifest for each in versions(bundle.root) if not each.edit and not each.rolled_back]
    if bases and bases[-1].id != bundle.manifest.id and (reasons := check(bundle, bases[-1], bundle.manifest)):
        raise InputError(f"This version is clearly worse than {bases[-1].id[:8]}, its base. {' '.join(reasons)}")


def _contents(store: Store, manifest: Manifest) -> set[str]:
    photos = manifest.recognition.photos if manifest.recognition else ()
    defects = {defect.id for defect in read_defects(store, manifest.defect_chunks)}
    return {*(photo.sha256 for photo in photos), *defects, *(type(part).__name__ for part in manifest.parts)}


def _upload(bundle: Bundle, store: Target, present: dict[str, int], moved: Moved) -> dict[str, list[Piece]]:
    def send(name: str) -> tuple[list[Piece], int]:
        path, sent = bundle.root / name, 0
        small = Piece(path.stem, path.stat().st_size)
        if present.get(small.name) == small.size <= PIECE_BYTES:
            return [small], 0
        data, pieces = bundle.read(name), []
        for start in range(0, max(len(data), 1), PIECE_BYTES):
            pieces.append(piece := Piece.of(part := data[start : start + PIECE_BYTES]))
            if present.get(piece.name) != piece.size:
                store.put(piece.name, part)
                sent += piece.size
        return pieces, sent

    names, files = travelling(bundle.manifest), {}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for name, (pieces, sent) in zip(names, pool.map(send, names), strict=True):
            files[name] = pieces
            moved.files += bool(sent)
            moved.bytes += sent
    return files


def _needed(store: Source, releases: list[Release], newest: Listing) -> set[str]:
    pieces = {*newest.pieces, *(release.listing for release in releases)}
    for release in releases[1:]:
        with contextlib.suppress(InputError):  # No station starts on an earlier version, so a damaged one can go.
            pieces |= unpack_listing(release, store.fetch(release.listing), store.name).pieces
    return {piece.name for piece in pieces}


def _prune(store: Target, unused: set[str], require_turn: Callable[[], None]) -> None:
    names = sorted(unused)
    for start in range(0, len(names), _DELETED_AT_ONCE):
        require_turn()
        store.delete(names[start : start + _DELETED_AT_ONCE])


def _use_up(bundle: Bundle, before: History, number: int) -> None:
    """Keeps the bundle's count up with the store's. A bundle that is read-only can still be published."""
    if number > before.highest:
        with contextlib.suppress(InputError), writing(bundle.root) as writer:
            history = writer.history()
            writer.remember(replace(history, highest=history.highest + number - before.highest))
