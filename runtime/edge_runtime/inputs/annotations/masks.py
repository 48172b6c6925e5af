"""From an image to its regions, whatever kind of file holds them."""

import filecmp
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.class_names import ClassNames
from edge_runtime.inputs.annotations.data_sets import Entry, is_data_set, read_data_set
from edge_runtime.inputs.annotations.drawing import Drawing
from edge_runtime.inputs.annotations.files import read_annotations
from edge_runtime.inputs.annotations.matching import Index
from edge_runtime.inputs.listing import list_with_masks, locate
from edge_runtime.inputs.names import as_text


class Masks:
    """One annotation file or folder, parsed once, when first needed. Threads may share it."""

    def __init__(self, path: Path, classes: ClassNames | None = None) -> None:
        self.path, self._classes = path, classes or ClassNames()
        self._lock = threading.Lock()
        self._by_photo: dict[Path, list[Drawing]] = {}
        self._loaded: tuple[list[Entry], Index[Entry]] | str | None = None

    def __call__(self, image: Path | None, size: Shape, label: str | None = None) -> list[Region]:
        """`size` is the upright image's, and `label` goes to regions whose class the file does not name."""
        return self.drawing(image).regions(size, label)

    def drawing(self, image: Path | None) -> Drawing:
        (entries, index), name = self.load(), as_text(self.path)
        if len(entries) == 1 and (image is None or not (entries[0][0].listed or is_data_set(self.path))):
            return entries[0][0]
        if len(entries) == 1 and entries[0][0].by_id and image and not image.stem[-1:].isdigit():
            return entries[0][0]  # A detector's results for one photo, whose name has no number to disagree.
        if image is None:
            raise InputError(f"{name} holds {len(entries)} images, and a frame has no file name to choose one by.")
        if len(exact := self._by_photo.get(image.absolute(), [])) == 1:
            return exact[0]
        like = [(each, photo if photo and os.path.isfile(photo) else None) for each, photo in index.like(image.name)]  # noqa: PTH113
        # Data sets repeat names from folder to folder, so a photo that is there to compare decides.
        found = [each for each, photo in like if photo and _is_same(photo, image)]
        if len(found) != 1:
            fitting = {id(each) for each in found or [each for each, photo in like if not photo]}
            found = [each for each, _ in index.find(str(image.absolute())) if id(each) in fitting]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{name} holds {len(found)} images called {as_text(image.name)}, and none fits best.")
        if other := next((photo for _, photo in like if photo), None):
            raise InputError(
                f"{name} does not hold {as_text(image)}, but another photo of that name: {as_text(other)}."
            )
        by_id = " It has only image ids, which must end the photos' names." * any(each.by_id for each, _ in entries[:1])
        raise InputError(f"{name} has nothing on {as_text(image.name)}.{by_id}")

    def load(self) -> tuple[list[Entry], Index[Entry]]:
        with self._lock:
            if self._loaded is None:
                try:
                    self._loaded = self._read()
                except InputError as error:  # Kept, or a large broken file would be parsed again for each photo.
                    self._loaded = str(error)
        if isinstance(self._loaded, str):
            raise InputError(self._loaded)
        return self._loaded

    def _read(self) -> tuple[list[Entry], Index[Entry]]:
        entries: list[Entry]
        if is_data_set(self.path):
            entries = read_data_set(self.path, without_photos=True)
        else:
            entries = [(each, locate(self.path, each.image)) for each in read_annotations(self.path, self._classes)]
        for each, photo in entries:
            if photo:
                self._by_photo.setdefault(photo.absolute(), []).append(each)
        named = [(_name(each, photo), (each, photo)) for each, photo in entries]
        return entries, Index(named, any(each.by_id for each, _ in entries))


def _name(drawing: Drawing, photo: Path | None) -> str:
    return drawing.image if drawing.listed else str(photo or drawing.file)


def _is_same(photo: Path, image: Path) -> bool:
    try:
        return photo.samefile(image) or filecmp.cmp(photo, image, shallow=False)
    except OSError:
        return False


class Shelf(dict[Path, Masks]):
    """The masks that a table names, so that its rows share each file."""

    def __init__(self) -> None:
        self._classes = ClassNames()

    def __missing__(self, path: Path) -> Masks:
        return self.setdefault(path, Masks(path, self._classes))


def masks_for(path: Path) -> Masks:
    """For --mask. InputError at once if it is missing or cannot be parsed."""
    masks = Masks(path)
    masks.load()
    return masks


def list_masked(paths: Sequence[Path]) -> list[list[tuple[Path, Masks | None]]]:
    """As `list_inputs`, each with what a table's mask column gives it."""
    shelf = Shelf()
    return [[(path, shelf[mask] if mask else None) for path, mask in source] for source in list_with_masks(paths)]
