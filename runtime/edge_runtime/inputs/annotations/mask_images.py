"""Masks saved as images or given as arrays. They know no instances, so each connected part of a class is a region."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.class_names import ClassNames, Colour, Names
from edge_runtime.inputs.annotations.drawing import MAX_REGIONS, Drawing, check_size, limited
from edge_runtime.inputs.annotations.levels import LEAST_SOFT, Levels, find_levels
from edge_runtime.inputs.annotations.mask_files import MaskPixels, decode_mask
from edge_runtime.inputs.annotations.painting import ShapeError
from edge_runtime.inputs.images import read_file
from edge_runtime.inputs.names import as_text

_SPECK = 4  # Pixels.
_REACH = 8  # Of JPEG's ripples, which stay within a block.
_MOSTLY = 2 / 3  # Of both a mask and its border. Real defects seldom cover over half of both.


@dataclass(frozen=True)
class MaskImage(Drawing):
    """Holds no pixels, so a data set's masks are in memory one at a time."""

    classes: ClassNames = field(default_factory=ClassNames)

    def regions(self, size: Shape, label: str | None = None) -> list[Region]:
        name = as_text(self.file)
        return _regions(decode_mask(read_file(self.file), name, size), name, self.classes.beside(self.file), label)


def mask_regions(mask: np.ndarray | bytes, size: Shape) -> list[Region]:
    """From an image file's bytes, or booleans, whole numbers or probabilities: (height, width), BGR or BGRA."""
    if isinstance(mask, bytes):
        return _regions(decode_mask(mask, "The mask", size), "The mask", Names(), None)
    if not isinstance(mask, np.ndarray) or mask.dtype.kind not in "buif":
        raise InputError("The mask must be a file, or a numpy array of booleans or numbers.")
    if mask.ndim < 2 or mask.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"The mask has shape {mask.shape}; give (height, width), or 1, 3 or 4 channels last.")
    check_size((mask.shape[0], mask.shape[1]), size, "The mask")
    if not 0 <= mask.min() <= (peak := mask.max().item()) < 2**31:
        raise InputError("The mask holds values that are negative, huge or not numbers; use 0 for no defect.")
    if mask.dtype.kind == "b" or (mask.dtype.kind == "f" and peak < 2):  # Resizing takes probabilities a little past 1.
        if (marked := mask > 0.5).shape[2:] in ((), (1,)):  # True can only mean a defect, however much it covers.
            ones = MaskPixels(marked.view(np.uint8))
            return [replace(region, label=None) for region in _regions(ones, "The mask", Names(), None)]
        mask, peak = marked * np.uint8(255), 255
    mask = np.atleast_3d(mask.astype(np.uint8 if peak < 2**8 else np.uint16 if peak < 2**16 else np.uint32, copy=False))
    pixels = MaskPixels(mask[..., :3], mask[..., 3] if mask.shape[2] == 4 else None)
    return _regions(pixels, "The mask", Names(), None)


def _regions(mask: MaskPixels, name: str, names: Names, label: str | None) -> list[Region]:
    try:
        pixels = _on_black(mask)
        if not len(rows := _near(np.asarray(pixels.any(axis=(1, 2))))):
            return []
        # Most of a mask is blank, so all else is done on the rows and columns that are not, pushed together.
        crop = pixels[rows]
        columns = _near(crop.any(axis=0).any(axis=1))
        crop = crop.take(columns, axis=1)
        blank = int((np.ptp(rows) + 1) * (np.ptp(columns) + 1)) - len(rows) * len(columns)
        levels = find_levels(crop, mask.lossy, blank)
        if mask.palette is not None and (len(levels.values) > 4 or levels.sure is not None):
            # Its entries may be the steps of a soft edge.
            colours = mask.palette[crop[..., 0]] * (crop > 0)
            if colours.any() and (shown := find_levels(colours, False, blank)).sure is not None:
                levels, mask = shown, replace(mask, palette=None)
        if len(levels.values) > MAX_REGIONS:
            raise ShapeError(f"has more than {MAX_REGIONS:,} different values, which is the limit")
        if not _explained(levels, mask, names):
            if levels.numbers.shape == pixels.shape[:2] and levels.numbers.all() and len(levels.values) > 1:
                levels = _without_ground(levels)
            elif mask.palette is not None or levels.values.max() > LEAST_SOFT:  # Class numbers are never inverted.
                _refuse_inverted(levels.numbers, np.ix_(rows, columns), (pixels.shape[0], pixels.shape[1]))
    except ShapeError as error:
        raise InputError(f"{name} {error}.") from None
    found = limited(_labelled(levels, _classes(levels, columns, rows), mask, names, label), name)
    return sorted(found, key=lambda region: (region.box[1], region.box[0]))


def _labelled(
    levels: Levels,
    classes: Iterator[tuple[Colour, Iterator[Region]]],
    mask: MaskPixels,
    names: Names,
    label: str | None,
) -> Iterator[Region]:
    several, explained = len(levels.values) > 1, _explained(levels, mask, names)
    for value, parts in classes:
        own, number = _class_of(value, levels.rippled, mask, names)
        if own.lower() == "background" and names.coloured:  # CVAT lets it have any colour, and it may fill a mask.
            continue
        if not several and len(value) == 1 and (levels.sure is not None or value[0] in (255, 65535)):
            own, number = own if names.coloured else "", ""  # Plain white is no class.
        # Any binary mask has some value or colour, so a lone one says less than a label beside it.
        chosen = ((own or label) if several or explained else (label or own)) or (f"class {number}" if number else None)
        for part in parts:
            yield replace(part, label=chosen, notes={"class": number} if several and label and not own else {})


def _explained(levels: Levels, mask: MaskPixels, names: Names) -> bool:
    """Whether a file names the background's colour and all of this mask's, so that nothing needs to be guessed."""
    if "background" not in map(str.lower, names.coloured.values()):
        return False
    values = (_steady(tuple(each), levels.rippled, names) for each in levels.values.tolist())
    return all(_colour_of(each, mask) in names.coloured for each in values)


def _on_black(mask: MaskPixels) -> np.ndarray:
    """(height, width, 1) for greys and (height, width, 3) RGB for colours, with 0 for what is transparent."""
    pixels, alpha = np.atleast_3d(mask.values), mask.alpha
    if pixels.shape[2] == 3:
        painted = pixels[pixels.any(axis=(1, 2))]
        first, *others = np.moveaxis(painted, 2, 0)
        tinted = any((np.maximum(first, each) - np.minimum(first, each) > 16 * mask.lossy).any() for each in others)
        pixels = pixels[..., ::-1] if tinted else pixels[..., 1:2]
    if alpha is None or alpha.min() == alpha.max() > 0:
        return pixels
    inside = find_levels(alpha[..., None], False).numbers > 0 if alpha.any() else alpha > 0
    # Black ink, or a piece cut from the photo, has no classes in its colours.
    colours = pixels[inside]
    if len(np.unique(colours[:: 1 + len(colours) // 10_000], axis=0)) > 32 or not colours.any():
        return inside[..., None] * np.uint8(255)
    if not colours.any(axis=1).all() and np.mean(inside) < 0.5:  # Black is one of the inks, and not the background.
        pixels = np.maximum(pixels, 1)
    return pixels * inside[..., None]


def _near(painted: np.ndarray) -> np.ndarray:
    """The numbers of the rows, or columns, that are within reach of a painted one."""
    return np.flatnonzero(cv2.dilate(painted.view(np.uint8)[None], np.ones((1, 2 * _REACH + 1), np.uint8)))


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _without_ground(levels: Levels) -> Levels:
    """Where nothing is black, the background is the class that fills most of the border."""
    numbers, ground = levels.numbers, np.bincount(_border(levels.numbers)).argmax()
    renumbered = np.where(numbers == ground, 0, numbers - (numbers > ground))
    return replace(levels, numbers=renumbered, values=np.delete(levels.values, ground - 1, axis=0))


def _refuse_inverted(numbers: np.ndarray, places: tuple[np.ndarray, ...], size: Shape) -> None:
    """A mask that was drawn in black on white. `numbers` are of those `places` in it, and the rest is black."""
    if not 0.5 < (share := np.count_nonzero(numbers) / math.prod(size)) < 1:
        return
    marked = np.zeros(size, bool)
    marked[places] = numbers > 0
    if (border := _border(marked).mean()) == 1 or min(border, share) > _MOSTLY:
        raise ShapeError(
            "marks most of its border and of the image; a mask's background must be black, so invert it, or save it "
            "as a grey image of 0 and 1 if the defect is really that large"
        )


def _classes(levels: Levels, columns: np.ndarray, rows: np.ndarray) -> Iterator[tuple[Colour, Iterator[Region]]]:
    """Each class is split within its own box, so that a mask of many numbered instances is read once."""
    count, (height, width) = len(levels.values), levels.numbers.shape
    low, high = np.zeros((2, count + 1), np.int64), np.tile([[height - 1], [width - 1]], count + 1)
    if count > 8:
        low, high, where = high, low, np.nonzero(levels.numbers)
        for axis, places in enumerate(where):
            np.minimum.at(low[axis], levels.numbers[where], places)
            np.maximum.at(high[axis], levels.numbers[where], places)
    for number, value in enumerate(levels.values.tolist(), 1):
        (y, x), (last_y, last_x) = low[:, number].tolist(), high[:, number].tolist()
        if y <= last_y and x <= last_x:
            box = np.s_[y : last_y + 1, x : last_x + 1]
            sure = None if levels.sure is None else levels.sure[box]
            yield tuple(value), _parts(levels.numbers[box], number, sure, columns[x:], rows[y:])


def _parts(
    numbers: np.ndarray, number: int, sure: np.ndarray | None, columns: np.ndarray, rows: np.ndarray
) -> Iterator[Region]:
    _, parts, stats, _ = cv2.connectedComponentsWithStats((numbers == number).view(np.uint8))
    alone = (
        stats[1:, cv2.CC_STAT_AREA].sum() == np.count_nonzero(numbers)
        and stats[1:, cv2.CC_STAT_AREA].max(initial=0) <= _SPECK
    )
    for part, (x, y, width, height, area) in enumerate(stats[1:].tolist(), 1):
        mask = parts[y : y + height, x : x + width] == part
        if sure is not None and area <= _SPECK:
            around = numbers[max(y - _REACH, 0) : y + height + _REACH, max(x - _REACH, 0) : x + width + _REACH]
            beside_more = np.count_nonzero(around) > area and not alone
            if beside_more or not sure[y : y + height, x : x + width][mask].any():
                continue
        yield Region((int(columns[x]), int(rows[y]), width, height), mask.view(np.uint8))


def _class_of(value: Colour, rippled: bool, mask: MaskPixels, names: Names) -> tuple[str, str]:
    """Its name if a file gives one, and its number or colour."""
    value = _steady(value, rippled, names)
    own = names.coloured.get(_colour_of(value, mask)) or names.in_mask(value)
    return own, str(value[0]) if len(value) == 1 else "#" + "".join(f"{each:02x}" for each in value)


def _steady(value: Colour, rippled: bool, names: Names) -> Colour:
    """So that the same class has the same value in every JPEG."""
    if not rippled:
        return value
    like = (each for each in names.coloured if np.abs(np.subtract(each, value)).max() <= 32)
    return next(like, tuple(min(round(each / 32) * 32, 255) for each in value))


def _colour_of(value: Colour, mask: MaskPixels) -> Colour:
    """Red, green and blue."""
    if mask.palette is not None:
        return tuple(mask.palette[value[0]].tolist())
    return value if len(value) > 1 else value * 3
