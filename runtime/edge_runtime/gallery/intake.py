"""From users' photos to what a bundle stores of them. A photo that cannot be used is left out, with a note."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import cv2
import numpy as np
from msgspec import structs

from edge_galleries.errors import InputError
from edge_galleries.manifest import Box, Shape, StoredPhoto, View
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inputs.images import ImageFile, read_file
from edge_runtime.inputs.listing import Photo
from edge_runtime.inputs.names import as_text
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track
from edge_runtime.view import tile_boxes

Made = TypeVar("Made")
MOST_PHOTOS = 100_000
MOST_CLASSES = 5_000


@dataclass(frozen=True)
class Original:
    photo: Photo
    sha256: str
    frame: Shape  # The size of the whole image.
    boxes: tuple[Box, ...] = ()  # Its region, or each tile of that.
    bits: int | None = None  # The depth that it was taught at, which goes before the gallery's.

    @property
    def size(self) -> Shape:
        return self.boxes[0][3], self.boxes[0][2]

    def pixels(self, bits: int | None, shapes: Sequence[Shape] = ()) -> np.ndarray:
        """In 8 bits. For a model's `shapes`, the decoder may shrink them."""
        file = ImageFile(read_file(self.photo.path), str(self.photo.path))
        return BitDepth(self.bits or bits).to_8_bits(
            decode_for(file, shapes, self.boxes[0]) if shapes else file.decode()
        )


class Intake:
    """The usable photos of a listing, each content once. Photos in a `test` split are set aside.

    When `adding` to a gallery, its view is settled already, and it is whole however many of these are left out.
    """

    def __init__(self, photos: Sequence[Photo], view: View = View(), *, adding: bool = False) -> None:
        self.notes: list[str] = []
        self._adding = adding
        self._wanted = [photo for photo in photos if photo.split != "test"]
        self._problems: dict[Photo, str] = {}
        if not self._wanted:
            raise InputError("Every photo is in the test split, which is never put in a gallery.")
        if tests := len(photos) - len(self._wanted):
            self.notes.append(f"{tests} photo(s) of the test split were left out, for edge-bench accuracy.")
        if len(self._wanted) > MOST_PHOTOS or len({photo.label for photo in self._wanted}) > MOST_CLASSES:
            raise InputError(f"A gallery holds at most {MOST_PHOTOS:,} photos in {MOST_CLASSES:,} classes.")
        surveyed = track(prefetch(self._survey, self._wanted), len(self._wanted), "Listing photos")
        readable = self._once_each(each for each in surveyed if each)
        sizes = Counter(each.frame for each in readable if view.region and each.frame[::-1] != view.region[2:])
        self.view = view if adding else structs.replace(view, frame=sizes.most_common(1)[0][0] if sizes else None)
        self.originals = [cut for each in readable if (cut := self._attempt(self._in_view, each))]
        self._check_losses()
        if (pieces := sum(len(each.boxes) for each in self.originals)) > MOST_PHOTOS:
            raise InputError(f"A gallery holds at most {MOST_PHOTOS:,} tiles, and these photos make {pieces:,}.")

    def store(
        self, writer: Writer, shapes: Sequence[Shape], bits: int | None, all_or_none: bool = False
    ) -> list[StoredPhoto]:
        """Stores a copy of each tile at working resolution."""
        stored = self.each(partial(store_photo, writer, shapes, bits), "Reading photos", all_or_none)
        return [tile for tiles in stored for tile in tiles]

    def each(self, make: Callable[[Original], Made], doing: str, all_or_none: bool = False) -> list[Made]:
        """A photo for which `make` raises InputError is left out. Afterwards, `originals` matches the result."""
        attempts = prefetch(make if all_or_none else partial(self._attempt, make), self.originals)
        made = list(track(attempts, len(self.originals), doing))
        self.originals = [original for original, each in zip(self.originals, made, strict=True) if each is not None]
        self._check_losses()
        return [each for each in made if each is not None]

    def leave_out(self, faults: Mapping[int, str]) -> None:
        """By row of `originals`. Each fault ends a sentence that starts with the photo's name."""
        photos = {row: self.originals[row].photo for row in faults}
        self._problems |= {photo: f"{photo.name} {faults[row]}" for row, photo in photos.items()}
        self.originals = [original for row, original in enumerate(self.originals) if row not in faults]

    def amend(self, without: Collection[str], more: Sequence[Original]) -> None:
        """Forgets the photos with those hashes, as if they had never been listed, and takes in others."""
        self.originals = [*(each for each in self.originals if each.sha256 not in without), *more]
        labels = {each.photo.label for each in self.originals}
        self._wanted = [*(photo for photo in self._wanted if photo.label in labels), *(each.photo for each in more)]

    def left_out(self) -> list[str]:
        """A sentence for each photo that could not be used. It gives the photo's name, and no path of this machine."""
        lost = ((photo, self._problems[photo]) for photo in self._wanted if photo in self._problems)
        return list(dict.fromkeys(problem.replace(as_text(photo.path), photo.name) for photo, problem in lost))

    def _attempt(self, make: Callable[[Original], Made], original: Original) -> Made | None:
        try:
            return make(original)
        except InputError as error:
            self._problems[original.photo] = str(error)
            return None

    def _in_view(self, original: Original) -> Original:
        return replace(original, boxes=tuple(tile_boxes(self.view, original.frame, original.photo.name)))

    def _survey(self, photo: Photo) -> Original | None:
        try:
            data = read_file(photo.path)
            return Original(photo, hashlib.sha256(data).hexdigest(), ImageFile(data, str(photo.path)).size)
        except InputError as error:
            self._problems[photo] = str(error)
            return None

    def _once_each(self, originals: Iterable[Original]) -> list[Original]:
        by_content = defaultdict(list)
        for original in originals:
            by_content[original.sha256].append(original)
        kept, repeats = [], 0
        for first, *others in by_content.values():
            rival = next((each.photo for each in others if each.photo.label != first.photo.label), None)
            if rival:
                labels = f"{first.photo.label!r} and {rival.label!r}"
                problem = f"{first.photo.name} and {rival.name} are the same photo under two labels, {labels}."
                self._problems |= {each.photo: problem for each in (first, *others)}
            else:
                kept.append(first)
                repeats += len(others)
        if repeats:
            self.notes.append(f"{repeats} photo(s) repeat another exactly, and are stored once.")
        return kept

    def _check_losses(self) -> None:
        """A bundle that lacked a class, or most of its photos, would give wrong answers and look sound."""
        if self._adding:
            return
        kept = {original.photo.label for original in self.originals}
        lost = [photo for photo in self._wanted if photo in self._problems]
        if gone := [photo for photo in lost if photo.label not in kept]:
            raise InputError(f"The class {gone[0].label!r} has no usable photo. {self._problems[gone[0]]}")
        if 2 * len(lost) > len(self._wanted):
            raise InputError(f"{len(lost)} of {len(self._wanted)} photos cannot be used. {self._problems[lost[0]]}")


def store_photo(writer: Writer, shapes: Sequence[Shape], bits: int | None, original: Original) -> list[StoredPhoto]:
    """One for each of its tiles."""
    pixels = original.pixels(bits, shapes)
    return [_store_tile(writer, original, Canvas.of(pixels, shapes, original.frame, box)) for box in original.boxes]


def _store_tile(writer: Writer, original: Original, canvas: Canvas) -> StoredPhoto:
    photo = original.photo
    is_grey = (canvas.pixels[..., 1:] == canvas.pixels[..., :1]).all()
    copy = cv2.imencode(".png", canvas.grey() if is_grey else canvas.pixels)[1].tobytes()
    return StoredPhoto(
        sha256=original.sha256,
        name=photo.name,
        label=photo.label,
        group=photo.group,
        split=photo.split,
        notes=photo.notes,
        size=canvas.size,
        layout=canvas.layout,
        sharpness=canvas.sharpness(),
        exposure=canvas.exposure(),
        colour=canvas.colour(),
        copy=writer.put("photos", "png", copy),
        vectors={},
        origin=canvas.origin,
    )
