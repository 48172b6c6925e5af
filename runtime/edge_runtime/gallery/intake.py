"""From users' photos to what a bundle stores of them. A photo that cannot be used is left out, with a note."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape, StoredPhoto
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inputs.images import ImageFile, read_file
from edge_runtime.inputs.listing import Photo
from edge_runtime.inputs.names import as_text
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track

MOST_PHOTOS = 100_000
MOST_CLASSES = 5_000


@dataclass(frozen=True)
class Original:
    photo: Photo
    sha256: str
    size: Shape

    def canvas(self, shapes: Sequence[Shape], bits: int | None) -> Canvas:
        file = ImageFile(read_file(self.photo.path), str(self.photo.path))
        return Canvas.of(BitDepth(bits).to_8_bits(decode_for(file, shapes)), shapes, file.size)


class Intake:
    """The usable photos of a listing, each content once. Photos in a `test` split are set aside."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.notes: list[str] = []
        self._wanted = [photo for photo in photos if photo.split != "test"]
        self._problems: dict[Photo, str] = {}
        if not self._wanted:
            raise InputError("Every photo is in the test split, which is never put in a gallery.")
        if tests := len(photos) - len(self._wanted):
            self.notes.append(f"{tests} photo(s) of the test split were left out, for edge-bench accuracy.")
        if len(self._wanted) > MOST_PHOTOS or len({photo.label for photo in self._wanted}) > MOST_CLASSES:
            raise InputError(f"A gallery holds at most {MOST_PHOTOS:,} photos in {MOST_CLASSES:,} classes.")
        surveyed = track(prefetch(self._survey, self._wanted), len(self._wanted), "Listing photos")
        self.originals = self._once_each(each for each in surveyed if each)
        self._check_losses()

    def store(
        self, writer: Writer, shapes: Sequence[Shape], bits: int | None, all_or_none: bool = False
    ) -> list[StoredPhoto]:
        """Stores a copy of each at working resolution. Afterwards, `originals` matches the result row for row."""

        def attempt(original: Original) -> StoredPhoto | None:
            try:
                return store_photo(writer, shapes, bits, original)
            except InputError as error:
                if all_or_none:
                    raise
                self._problems[original.photo] = str(error)
                return None

        stored = list(track(prefetch(attempt, self.originals), len(self.originals), "Reading photos"))
        self.originals = [original for original, photo in zip(self.originals, stored, strict=True) if photo]
        self._check_losses()
        return [photo for photo in stored if photo]

    def left_out(self) -> list[str]:
        """A sentence for each photo that could not be used. It gives the photo's name, and no path of this machine."""
        lost = ((photo, self._problems[photo]) for photo in self._wanted if photo in self._problems)
        return list(dict.fromkeys(problem.replace(as_text(photo.path), photo.name) for photo, problem in lost))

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
        kept = {original.photo.label for original in self.originals}
        lost = [photo for photo in self._wanted if photo in self._problems]
        if gone := [photo for photo in lost if photo.label not in kept]:
            raise InputError(f"The class {gone[0].label!r} has no usable photo. {self._problems[gone[0]]}")
        if 2 * len(lost) > len(self._wanted):
            raise InputError(f"{len(lost)} of {len(self._wanted)} photos cannot be used. {self._problems[lost[0]]}")


def store_photo(writer: Writer, shapes: Sequence[Shape], bits: int | None, original: Original) -> StoredPhoto:
    photo, canvas = original.photo, original.canvas(shapes, bits)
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
    )
