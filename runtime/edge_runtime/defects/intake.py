"""From annotated photos to chunks of defects. A photo that cannot be used is left out, with a note."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from msgspec.structs import replace

from edge_galleries.defect_chunks import StoredDefect, defect_id, write_chunk, write_files
from edge_galleries.errors import InputError
from edge_galleries.manifest import DefectAddition, DefectChunk
from edge_galleries.writer import Writer
from edge_runtime.defects.features import measure
from edge_runtime.defects.looks import crop_of
from edge_runtime.gallery.intake import MOST_CLASSES
from edge_runtime.gallery.picking import Spellings
from edge_runtime.inputs.annotations import Annotated
from edge_runtime.inputs.annotations.annotated import UNNAMED
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inputs.images import decode_image, read_file
from edge_runtime.inputs.names import as_text
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track

MOST_DEFECTS = 500_000
MOST_IN_A_PHOTO = 2_000
_CHUNK_DEFECTS, _CHUNK_BYTES = 512, 64 << 20


@dataclass(frozen=True)
class _Measured:
    defect: StoredDefect
    features: np.ndarray
    pictures: dict[str, bytes]
    originals: dict[str, bytes]  # Its photo's file and its own mask, if they are kept.


@dataclass
class DefectIntake:
    """Each defect once. Photos in a `test` split are set aside, and an annotation that cannot be read stops it."""

    writer: Writer
    bits: int | None
    held: Sequence[StoredDefect] = ()  # Those that the store has already.
    label: str | None = None  # For all the new ones.
    new: list[StoredDefect] = field(default_factory=list)
    repeats: int = 0
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    _usable: list[str] = field(default_factory=list)  # The label of each photo, where it has one.
    _lost: list[tuple[str, str]] = field(default_factory=list)  # With why it cannot be used.

    def store(self, listed: Sequence[Annotated]) -> list[DefectChunk]:
        """For an export. A store that lacked a class, or most of its photos, would look sound and not be."""
        chunks = [self._write(batch) for batch in self._batches(listed, keep=False)]
        if len(self._lost) > len(self._usable):
            count = len(self._lost) + len(self._usable)
            raise InputError(f"{len(self._lost)} of {count} annotated photos cannot be used. {self._lost[0][1]}")
        labels = {"", *self._usable, *(defect.label for defect in self.new)}
        for label, problem in self._lost:
            if label not in labels:
                raise InputError(f"The class {label!r} has no usable defect. {problem}")
        return chunks

    def teach(self, listed: Sequence[Annotated]) -> list[DefectAddition]:
        """For an edit, which also keeps the photos' own files."""
        additions = []
        for batch in self._batches(listed, keep=True):
            originals = write_files(self.writer.put, {name: data for e in batch for name, data in e.originals.items()})
            additions.append(DefectAddition(self._write(batch), originals, self.bits))
        return additions

    def _batches(self, listed: Sequence[Annotated], keep: bool) -> Iterator[list[_Measured]]:
        batch: list[_Measured] = []
        size = 0
        for measured in self._once_each(self._photos(listed, keep)):
            batch += measured
            size += sum(map(len, measured[0].originals.values()))
            # A photo's hash ends most chunks, so a row put into a table changes one chunk and not all that follow.
            if int(batch[-1].defect.sha256[:2], 16) == 0 or len(batch) >= _CHUNK_DEFECTS or size >= _CHUNK_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _photos(self, listed: Sequence[Annotated], keep: bool) -> Iterator[list[_Measured]]:
        wanted = [each for each in listed if each.photo.split != "test"]
        if listed and not wanted:
            raise InputError("Every photo is in the test split, which is never put in a store of defects.")
        if tests := len(listed) - len(wanted):
            self.notes.append(f"The defects of {tests} photo(s) of the test split were left out.")
        clean = 0
        made = track(prefetch(lambda each: self._measure(each, keep), wanted), len(wanted), "Measuring defects")
        for measured, each in zip(made, wanted, strict=True):
            if isinstance(measured, str):
                self._lost.append((each.photo.label, measured))
                self.left_out.append(measured)
            else:
                self._usable.append(each.photo.label)
                clean += not measured
                yield measured
        if clean:
            self.notes.append(f"{clean} annotated photo(s) have no region marked, so they add no defect.")

    def _measure(self, annotated: Annotated, keep: bool) -> list[_Measured] | str:
        """Or else why the photo cannot be used, with no path of this machine."""
        photo = annotated.photo
        try:
            data = read_file(photo.path)
            pixels = BitDepth(self.bits).to_8_bits(decode_image(data, str(photo.path)))
        except InputError as error:
            return str(error).replace(as_text(photo.path), photo.name)
        if len(regions := annotated.regions((pixels.shape[0], pixels.shape[1]))) > MOST_IN_A_PHOTO:
            return f"{photo.name} has {len(regions):,} regions, and a photo may have {MOST_IN_A_PHOTO:,}."
        sha256, measured = hashlib.sha256(data).hexdigest(), []
        for region, features in zip(regions, measure(pixels, regions) if regions else (), strict=True):
            own, label = defect_id(sha256, region.box, region.mask), self._label(str(region.label), photo.name)
            defect = StoredDefect(own, sha256, photo.name, label, photo.group, region.box, region.notes)
            crop, mask = crop_of(pixels, region)
            pictures = dict(zip(defect.pictures, (png(crop), png(255 * mask)), strict=True))
            originals = {sha256: data, own: png(255 * region.mask)} if keep else {}
            measured.append(_Measured(defect, features, pictures, originals))
        return measured

    def _label(self, own: str, name: str) -> str:
        if self.label and own not in (UNNAMED, self.label):
            raise InputError(f"{name} has a region labelled {own!r}, and --label says {self.label!r}.")
        return self.label or own

    def _once_each(self, photos: Iterable[list[_Measured]]) -> Iterator[list[_Measured]]:
        known, spell = {defect.id: defect for defect in self.held}, Spellings({each.label for each in self.held})
        for measured in photos:
            fresh = []
            for each in measured:
                defect = replace(each.defect, label=spell(each.defect.label))
                if (twin := known.setdefault(defect.id, defect)) is defect:
                    fresh.append(_Measured(defect, each.features, each.pictures, each.originals))
                    self.new.append(defect)
                elif twin.label == defect.label and twin.has_notes_of(defect):
                    self.repeats += 1
                else:
                    how = "with other notes" if twin.label == defect.label else f"and not as {defect.label!r}"
                    self.left_out.append(
                        f"The defect at {list(defect.box)} in {defect.name} is stored already as {twin.label!r}, "
                        f"{how}. To change it, remove {twin.id} first."
                    )
            if len(known) > MOST_DEFECTS or len(spell) > MOST_CLASSES:
                raise InputError(f"A store holds at most {MOST_DEFECTS:,} defects in {MOST_CLASSES:,} classes.")
            if fresh:
                yield fresh
        if self.repeats:
            self.notes.append(f"{self.repeats} defect(s) repeat another exactly, and are stored once.")

    def _write(self, batch: list[_Measured]) -> DefectChunk:
        pictures = {name: data for each in batch for name, data in each.pictures.items()}
        features = np.array([each.features for each in batch], np.float32)
        return write_chunk(self.writer.put, [each.defect for each in batch], features, pictures)


def png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()
