"""A tool's own file or folder: which files are annotations, and which photo each is for."""

import os
import re
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.inputs.annotations.class_names import NAME_FILES, YAML_SUFFIXES, ClassNames
from edge_runtime.inputs.annotations.drawing import Drawing
from edge_runtime.inputs.annotations.files import FORMATS, read_annotations, read_json, refuse_xml
from edge_runtime.inputs.annotations.mask_images import MaskImage
from edge_runtime.inputs.annotations.matching import Index, stem_of
from edge_runtime.inputs.folders import PHOTO_SUFFIXES, find_files
from edge_runtime.inputs.layouts import IMAGE_FOLDERS, MASK_FOLDERS
from edge_runtime.inputs.listing import locate
from edge_runtime.inputs.names import as_text

Entry = tuple[Drawing, Path | None]  # With the photo that it was drawn on, where that is known.

_MASK_NAME = re.compile(r".+[ _.-]mask", re.IGNORECASE)
_VOC_EXTRAS = {"SegmentationObject", "ImageSets"}  # Its masks of instances would pass for the photos.
_NOT_LABELS = re.compile(r"(readme|licen[cs]e).*|train|val|test", re.IGNORECASE)


def is_data_set(path: Path) -> bool:
    """A folder, or a file that stands for the one that it lies in."""
    return os.path.isdir(path) or path.suffix.lower() in YAML_SUFFIXES or path.name.lower() in NAME_FILES  # noqa: PTH112


def top_of(path: Path) -> Path:
    """Where the photos are sought. Those of annotations, labels or labels/train lie beside it."""
    folder = _folder(path)
    inner = (folder, folder.parent) if is_data_set(path) else (folder,)
    return next((each.parent for each in inner if MASK_FOLDERS.fullmatch(each.name)), folder)


def read_data_set(path: Path, without_photos: bool = False) -> list[Entry]:
    """Where it may come `without_photos`, the images in a folder with no annotations are masks, whatever its name."""
    top, folder = top_of(path), _folder(path)
    drawings = [] if is_data_set(path) else read_annotations(folder / path.name, ClassNames())
    files = find_files(top, PHOTO_SUFFIXES | {".json", ".txt", ".xml"})
    files = [file for file in files if not _VOC_EXTRAS.intersection(file.relative_to(top).parts)]
    images = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
    if is_data_set(path):
        classes = ClassNames(None if path.is_dir() else path)
        drawings = _in_folder([file for file in files if file.is_relative_to(folder)], images, top, classes)
        if without_photos and not drawings:
            drawings = [each for file in images if file.parent == folder for each in read_annotations(file, classes)]
    if not drawings:
        for file in files:
            if file.suffix.lower() == ".xml":
                refuse_xml(file)
        raise InputError(f"{as_text(path)} holds no annotations; it needs {FORMATS}.")
    # Photos may lie beside their JSON in a folder called annotations, but nowhere else among masks.
    own = {each.file for each in drawings}
    beside = {each.file.parent for each in drawings if not isinstance(each, MaskImage)}
    photos = [file for file in images if file not in own and (file.parent in beside or not _is_mask(file, top))]
    index = Index([(file.relative_to(top).as_posix(), file) for file in photos], drawings[0].by_id)
    mirrored = {name for file in own for name in _places(file, top)}
    entries = [(each, _photo_of(each, top, index, mirrored)) for each in drawings]
    if drawings[0].file.suffix.lower() == ".txt":  # YOLO needs no file for a photo with nothing on it.
        labelled = {photo for _, photo in entries if photo}
        folders = {photo.parent for photo in labelled}
        entries += [
            (Drawing(file, file.name), file) for file in photos if file.parent in folders and file not in labelled
        ]
    return entries


def _folder(path: Path) -> Path:
    return Path(os.path.abspath(path if os.path.isdir(path) else path.parent))  # noqa: PTH100, PTH112


def _in_folder(files: list[Path], images: list[Path], top: Path, classes: ClassNames) -> list[Drawing]:
    """One kind only, because a tool's masks and YOLO labels are mostly exports of the JSON beside them."""
    if documents := [each for file in files if file.suffix.lower() == ".json" for each in read_json(file) or ()]:
        return documents
    stems = {stem_of(file.name) for file in images}
    texts = [file for file in files if file.suffix.lower() == ".txt" and file.name.lower() not in NAME_FILES]
    labels = [
        file
        for file in texts
        if stem_of(file.name) in stems or ((_is_mask(file, top) or not stems) and not _NOT_LABELS.fullmatch(file.stem))
    ]
    masks = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES and _is_mask(file, top)]
    # Some sets keep each mask as a PNG beside the JPEG of the same name.
    jpegs = {file.with_suffix("") for file in images if file.suffix.lower() in (".jpg", ".jpeg")}
    twins = [file for file in files if file.suffix.lower() == ".png" and file.with_suffix("") in jpegs]
    return [each for file in labels or masks or twins for each in read_annotations(file, classes)]


def _is_mask(file: Path, top: Path) -> bool:
    return bool(_MASK_NAME.fullmatch(file.stem)) or any(map(MASK_FOLDERS.fullmatch, file.relative_to(top).parts[:-1]))


def _places(file: Path, top: Path) -> set[str]:
    """The folders that tell one photo from another of its name, such as train or crack."""
    folders = file.relative_to(top).parts[:-1]
    return {name for name in folders if not (MASK_FOLDERS.fullmatch(name) or IMAGE_FOLDERS.fullmatch(name))}


def _photo_of(drawing: Drawing, top: Path, photos: Index[Path], mirrored: set[str]) -> Path | None:
    named = locate(drawing.file, drawing.image)
    if named.suffix.lower() in PHOTO_SUFFIXES and os.path.isfile(named):  # noqa: PTH113
        return named
    # Tools record a path on the machine where they ran, so the folders round the annotation count as well.
    places = _places(drawing.file, top)
    near = [*places, *(re.split("[_.-]", drawing.file.stem) if drawing.listed else ())]
    for name in (drawing.image,) if drawing.listed else (drawing.image, drawing.file.name):
        found = [photo for photo in photos.find(name, near) if not (_places(photo, top) & mirrored) - places]
        if len(found) > 1:
            both = " or ".join(as_text(photo) for photo in found[:2])
            raise InputError(
                f"{as_text(drawing.file)} could be for {both}; list the photos in a table with a mask column."
            )
        if found:
            return found[0]
    return None
