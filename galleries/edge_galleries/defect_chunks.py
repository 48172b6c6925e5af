"""Past defects as they are stored: some hundreds to a chunk, so that a large store has few files."""

import hashlib
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec
import numpy as np

from edge_galleries.arrays import pack, unpack
from edge_galleries.bundle import Store
from edge_galleries.manifest import Box, DefectChunk
from edge_galleries.sealing import damaged
from edge_galleries.settings import Stored

ID_DIGITS = 16
# Stores a file, given its folder, suffix and content, and returns its name.
Put = Callable[[str, str, bytes], str]


class StoredDefect(Stored, frozen=True, array_like=True, gc=False):
    id: str
    sha256: str  # Of its photo's file.
    name: str  # Of its photo.
    label: str
    group: str | None
    box: Box
    notes: dict[str, str]

    @property
    def pictures(self) -> tuple[str, str]:
        """What its crop and the crop's mask are called in its chunk."""
        return f"crop-{self.id}", f"mask-{self.id}"

    def has_notes_of(self, other: "StoredDefect") -> bool:
        """Under any headings, since a table respells those of an annotation tool."""
        return set(other.notes.values()) <= set(self.notes.values())


def defect_id(sha256: str, box: Box, mask: np.ndarray) -> str:
    """The same pixels of the same photo have one id on every machine, whatever they are called."""
    return hashlib.sha256(f"{sha256} {list(box)}".encode() + np.packbits(mask > 0).tobytes()).hexdigest()[:ID_DIGITS]


def write_chunk(
    put: Put, defects: Sequence[StoredDefect], features: np.ndarray, pictures: Mapping[str, bytes]
) -> DefectChunk:
    """`features` is (defects, measures) float32, raw."""
    records = pack({"defects": np.frombuffer(msgspec.json.encode(defects), np.uint8), "features": features})
    return DefectChunk(len(defects), put("arrays", "npz", records), write_files(put, pictures))


def read_chunk(store: Store, chunk: DefectChunk) -> tuple[list[StoredDefect], np.ndarray]:
    """Its defects, and their features."""
    arrays = unpack(store.read(chunk.records))
    return msgspec.json.decode(arrays["defects"].tobytes(), type=list[StoredDefect]), arrays["features"]


def read_defects(store: Store, chunks: Iterable[DefectChunk]) -> list[StoredDefect]:
    return [defect for chunk in chunks for defect in read_chunk(store, chunk)[0]]


def write_looks(put: Put, chunk: DefectChunk, looks: np.ndarray) -> DefectChunk:
    return msgspec.structs.replace(chunk, looks=put("vectors", "npz", pack({"looks": looks})))


def read_looks(store: Store, name: str) -> np.ndarray:
    return unpack(store.read(name))["looks"]


def rewrite_chunk(
    store: Store, put: Put, chunk: DefectChunk, change: Callable[[StoredDefect], StoredDefect | None]
) -> DefectChunk | None:
    """With nothing left of the defects that `change` makes None. It is the same chunk if nothing changes."""
    before, features = read_chunk(store, chunk)
    if (after := list(map(change, before))) == before:
        return chunk
    if not (kept := {row: defect for row, defect in enumerate(after) if defect}):
        return None
    pictures = read_files(store, chunk.pictures, [name for defect in kept.values() for name in defect.pictures])
    new = write_chunk(put, list(kept.values()), features[list(kept)], pictures)
    return write_looks(put, new, read_looks(store, chunk.looks)[list(kept)]) if chunk.looks else new


def write_files(put: Put, files: Mapping[str, bytes]) -> str:
    """Several image files as one."""
    return put("photos", "npz", pack({name: np.frombuffer(data, np.uint8) for name, data in files.items()}))


def read_files(store: Store, archive: str, names: Collection[str]) -> dict[str, bytes]:
    """Reads no more than these. The archive's hash is checked when the bundle is opened, and their checksums here."""
    try:
        with (store.root / archive).open("rb") as file, np.load(file, allow_pickle=False) as files:
            return {name: files[name].tobytes() for name in names}
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise damaged(store.root, f"{archive} cannot be read") from error
