"""What a store holds. One small signed file names a listing by its hash, and the listing names every other piece."""

import hashlib
import zlib
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edge_galleries.errors import InputError
from edge_galleries.history import Digest
from edge_galleries.manifest import FORMAT, Manifest
from edge_galleries.sealing import NewerFormatError, decode_manifest
from edge_galleries.sharing.keys import key_id

STORE_FORMAT = 1
# Files travel in pieces, so a transfer resumes in either direction on any server, and nothing is too large for FAT.
PIECE_BYTES = 1 << 20
MOST_LISTING_BYTES = 512 << 20
MOST_NUMBER = 1 << 53
_PURPOSE = b"surface-edge store\n"  # So that nothing else that the key has signed can pass for a version.

Size = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]
ListingSize = Annotated[int, msgspec.Meta(ge=1, le=MOST_LISTING_BYTES)]


class Piece(msgspec.Struct, frozen=True):
    sha256: Digest
    size: Annotated[int, msgspec.Meta(ge=0, le=MOST_LISTING_BYTES)]

    @classmethod
    def of(cls, data: bytes) -> "Piece":
        return cls(hashlib.sha256(data).hexdigest(), len(data))

    @property
    def name(self) -> str:
        """Every web server serves .bin as it is, and a FAT folder holds only some thousands of long names."""
        return f"pieces/{self.sha256[:2]}/{self.sha256}.bin"


class Release(msgspec.Struct, frozen=True):
    """A version under the store's number for it. One version may be published under several."""

    number: Annotated[int, msgspec.Meta(ge=1, le=MOST_NUMBER)]
    id: Digest
    format: int
    listing: Piece
    inflated: ListingSize


class _Latest(msgspec.Struct):
    format: int
    releases: Annotated[list[Release], msgspec.Meta(min_length=1)]  # The newest first.


class _Signed(msgspec.Struct):
    content: msgspec.Raw
    key: str = ""  # Only to say why a signature fails.
    signature: bytes = b""


class _Listed(msgspec.Struct):
    sizes: list[Size]  # In the order of the files' names.
    pieces: dict[str, list[Digest]]  # Of each file that has more than one.
    manifest: msgspec.Raw


@dataclass(frozen=True)
class Listing:
    manifest: Manifest
    data: bytes  # The manifest's file as the publisher had it, since its id is the hash of just those fields.
    files: dict[str, list[Piece]]

    @property
    def pieces(self) -> set[Piece]:
        return {piece for pieces in self.files.values() for piece in pieces}


def sign(releases: list[Release], key: Ed25519PrivateKey) -> bytes:
    content = msgspec.json.encode(_Latest(STORE_FORMAT, releases))
    return msgspec.json.encode(_Signed(msgspec.Raw(content), key_id(key.public_key()), key.sign(_PURPOSE + content)))


def verify(data: bytes, key: Ed25519PublicKey, store: str) -> list[Release]:
    """The releases that `key` has signed, the newest first."""
    subject = f"The version in {store}"
    try:
        signed = msgspec.json.decode(data, type=_Signed)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{subject} is not signed, or its latest.json is damaged.") from error
    if not signed.signature:
        raise InputError(f"{subject} is not signed.")
    try:
        key.verify(signed.signature, _PURPOSE + bytes(signed.content))
    except InvalidSignature:
        cause = "was altered after it was signed" if signed.key == key_id(key) else "is signed by another key"
        raise InputError(f"{subject} {cause}.") from None
    try:
        latest = msgspec.json.decode(signed.content, type=_Latest)
    except msgspec.DecodeError as error:
        raise NewerFormatError(f"{subject} cannot be read by this release ({error}). Upgrade surface-edge.") from error
    if latest.format > STORE_FORMAT or latest.releases[0].format > FORMAT:
        raise NewerFormatError(f"{subject} has a newer format than this release reads. Upgrade surface-edge.")
    return latest.releases


def travelling(manifest: Manifest) -> list[str]:
    """The originals of taught photos stay where they were taught."""
    return sorted(manifest.as_base().files())


def pack_listing(listing: Listing, number: int) -> tuple[Release, bytes]:
    files = {name: listing.files[name] for name in travelling(listing.manifest)}
    sizes = [sum(piece.size for piece in pieces) for pieces in files.values()]
    large = {name: [piece.sha256 for piece in pieces] for name, pieces in files.items() if len(pieces) > 1}
    plain = msgspec.json.encode(_Listed(sizes, large, msgspec.Raw(listing.data)))
    if len(plain) > MOST_LISTING_BYTES:
        raise InputError(f"The manifest is over {MOST_LISTING_BYTES >> 20} MiB, which is too large to publish.")
    data = zlib.compress(plain)
    return Release(number, listing.manifest.id, listing.manifest.format, Piece.of(data), len(plain)), data


def unpack_listing(release: Release, data: bytes, store: str) -> Listing:
    """The manifest's schema lets through no name but a hash in one of the bundle's folders."""
    try:
        listed = msgspec.json.decode(zlib.decompressobj().decompress(data, release.inflated), type=_Listed)
        manifest, files = decode_manifest(bytes(listed.manifest), f"in {store}"), {}
        for name, size in zip(travelling(manifest), listed.sizes, strict=True):
            hashes = listed.pieces.get(name, [PurePosixPath(name).stem])
            starts = range(0, max(size, 1), PIECE_BYTES)
            files[name] = [Piece(each, min(PIECE_BYTES, size - at)) for each, at in zip(hashes, starts, strict=True)]
        if manifest.id != release.id:
            raise ValueError("it holds another version")
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"The listing of version {release.number} in {store} cannot be read ({error}).") from error
    return Listing(manifest, bytes(listed.manifest), files)
