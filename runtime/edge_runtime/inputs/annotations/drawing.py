"""What every format is read into: the marks on one image, painted once its size is known."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from edge_galleries.errors import InputError, one_line
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.painting import Piece, ShapeError, joined, without
from edge_runtime.inputs.names import as_line, as_text

MAX_REGIONS = 10_000
MAX_BOX_PIXELS = 1_000_000_000  # Of all one image's regions together, which take a byte a pixel.


@dataclass(frozen=True)
class Mark:
    """One instance, which is one region however many pieces it has."""

    place: str  # For messages, such as "shape 3".
    pieces: list[Piece]
    label: str = ""
    number: str = ""  # The class, where the file has no name for it.
    notes: dict[str, str] = field(default_factory=dict)
    erases: bool = False  # It cuts a hole in the marks before it.


@dataclass(frozen=True)
class Drawing:
    file: Path
    image: str  # As the file names it.
    marks: list[Mark] = field(default_factory=list)
    size: Shape | None = None  # As the file states it.
    listed: bool = False  # The file is of a kind that holds many images, so the name must match.
    by_id: bool = False  # `image` is only a number.

    def regions(self, size: Shape, label: str | None = None) -> list[Region]:
        """`label` goes to those whose class the file does not name."""
        name = f"{as_text(self.file)} ({as_text(self.image)})" if self.listed else as_text(self.file)
        if self.size:
            check_size(self.size, size, name)
        regions: list[Region] = []
        for mark, region in zip(self.marks, limited(self._painted(size, name), name), strict=True):
            if mark.erases:
                regions = [
                    replace(each, box=cut.box, mask=cut.mask) for each in regions if (cut := without(each, region))
                ]
            else:
                numbered = f"class {mark.number}" if mark.number else None
                regions.append(replace(region, label=mark.label or label or numbered, notes=dict(mark.notes)))
        return regions

    def _painted(self, size: Shape, name: str) -> Iterator[Region]:
        for mark in self.marks:
            with reading(name, mark.place):
                if not (parts := list(limited(filter(None, (piece(size) for piece in mark.pieces)), name))):
                    raise ShapeError(f"lies outside the image, which is {size[1]}×{size[0]} pixels")
            yield joined(parts)


def check_size(stated: Shape, size: Shape, name: str) -> None:
    if stated != tuple(size):
        turned = " Photos are turned upright by their EXIF orientation, and it must be too." * (stated == size[::-1])
        raise InputError(f"{name} is for {stated[1]}×{stated[0]} pixels, but the image is {size[1]}×{size[0]}.{turned}")


def limited(regions: Iterable[Region], name: str) -> Iterator[Region]:
    pixels = 0
    for count, region in enumerate(regions, 1):
        pixels += region.mask.size
        if count > MAX_REGIONS or pixels > MAX_BOX_PIXELS:
            limit = f"{MAX_REGIONS:,} to an image, whose boxes cover {MAX_BOX_PIXELS // 10**6:,} megapixels in all"
            raise InputError(f"{name} has too many regions: the limit is {limit}.")
        yield region


@contextmanager
def reading(file: Path | str, place: str) -> Iterator[None]:
    """Says where in a file something is wrong."""
    try:
        yield
    except ShapeError as error:
        raise InputError(f"{as_text(file)}, {place}, {error}.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{as_text(file)}, {place}, is not valid: {one_line(error, 200)}.") from None


def as_label(name: object) -> str:
    """As a table's label is read. A tool's tick boxes give the names of those that are ticked."""
    if isinstance(name, dict):
        name = [key for key, ticked in name.items() if ticked]
    if isinstance(name, list):
        name = ", ".join(map(str, name))
    return "" if name is None or name is False else "yes" if name is True else as_line(str(name))


def as_notes(attributes: Mapping[str, object]) -> dict[str, str]:
    """Under lower-case names, as a table's columns are, and without what was left empty or unticked."""
    return {as_label(key).lower(): text for key, value in attributes.items() if (text := as_label(value))}
