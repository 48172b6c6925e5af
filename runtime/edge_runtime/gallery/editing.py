"""Adding to a gallery and removing from it, with nothing but the bundle. Each change is a new version."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from edge_galleries.bundle import Bundle, read_manifest
from edge_galleries.defect_chunks import read_defects
from edge_galleries.errors import InputError
from edge_galleries.manifest import Addition, Manifest, Recognition, Removal, StoredPhoto
from edge_galleries.writer import Writer, writing
from edge_runtime.gallery.amending import draft_over, embedded, refitted, with_depth, without
from edge_runtime.gallery.capture_store import checked_name
from edge_runtime.gallery.contents import NotHeldError, held_photos, of_class
from edge_runtime.gallery.effects import Change, class_effects, lookalikes
from edge_runtime.gallery.intake import Intake, Original, store_photo
from edge_runtime.gallery.picking import Picker, in_classes, new_photos
from edge_runtime.gallery.scrubbing import scrub_report
from edge_runtime.gallery.wording import listed
from edge_runtime.inputs.depth import BitDepth, gallery_depth
from edge_runtime.inputs.images import check_frame, is_16_bit, read_file
from edge_runtime.inputs.listing import Photo
from edge_runtime.inputs.names import as_text
from edge_runtime.view import region_box

PathLike = str | os.PathLike[str]
_KEPT = "photos", "orig"  # The folder and suffix of a taught photo's own file, whatever its format.


def add(root: PathLike, *paths: PathLike, label: str | None = None, bit_depth: int | None = None) -> Change:
    """Images, folders and tables. A photo that cannot be used is left out and named; InputError if all are."""
    label = None if label is None else checked_name(label, "--label")
    if not given_paths(paths):
        raise InputError("Give the images, folders or tables to add.")
    with editing(root) as (writer, manifest):
        classes = _gallery_of(manifest, root).labels
        photos = [photo for path in paths for photo in new_photos(Path(path), label, classes)]
        return _add(writer, manifest, photos, bit_depth)


def teach(root: PathLike, pixels: np.ndarray, label: str, name: str, bits: int | None = None) -> Change:
    """Adds a whole frame, as OpenCV gives it. `bits` is the depth of a 16-bit one."""
    label, pixels = checked_name(label, "The label"), check_frame(pixels)
    with editing(root) as (writer, manifest):
        # In 8 bits, which is all that any model sees, so that nobody need be told its depth later.
        pixels = BitDepth(bits, at_least=manifest.view.bit_depth).to_8_bits(pixels)
        kept = writer.put(*_KEPT, cv2.imencode(".png", pixels)[1].tobytes())
        return _add(writer, manifest, [Photo(writer.root / kept, as_text(name) or "frame", label)], None)


def remove(root: PathLike, *photos: PathLike, label: str | None = None) -> Change:
    """Photos by their files, folders, tables, names or hashes; or without any, the whole class `label`."""
    if not (given := given_paths(photos)) and label is None:
        raise InputError("Give the photos to remove, or a whole class with --label.")
    with editing(root) as (writer, manifest):
        if not manifest.additions:  # Photos that wait for a gallery can be removed without one.
            _gallery_of(manifest, root)
        chosen = held_photos(manifest) if label is None else of_class(held_photos(manifest), label)
        picker = Picker(chosen, f"the class {label!r}" if label else "the bundle")
        if given:
            chosen = list(dict.fromkeys(photo for each in given for photo in picker.pick(each)))
        gone = {photo.sha256 for photo in chosen}
        # A class is logged as such, so that it stays away when a later base has more photos of it.
        # A taught photo is logged too, since the centre or the export's folder may have a copy by now.
        removals = [Removal(each.sha256) if given or each.taught else Removal.of_class(each.label) for each in chosen]
        edits = [edit for edit in manifest.edits if not (isinstance(edit, Addition) and edit.sha256 in gone)]
        draft, effects, notes = draft_over(manifest), [], picker.notes
        if (before := manifest.recognition) and not all(photo.waiting for photo in chosen):
            if not (kept := without(before.photos, gone)):
                raise InputError("That would leave the gallery empty. Add another class first, or export a new bundle.")
            draft, refit = refitted(writer, manifest, before, kept)
            effects = class_effects(writer, before, refit.recognition)
            notes += scrub_report(
                writer.root, {each.name for each in chosen}, refit.recognition.labels != before.labels
            )
        stored = read_defects(writer, manifest.defect_chunks)
        if left := sum(each.sha256 in gone if given else each.label == chosen[0].label for each in stored):
            notes.append(f"The store keeps its {left} defect(s) of these. To remove them too, repeat with --defects.")
        edits += [removal for removal in dict.fromkeys(removals) if removal not in manifest.edits]
        bundle = writer.commit(replace(draft, edits=tuple(edits)))
        return Change(bundle.version, removed=[photo.name for photo in chosen], classes=effects, notes=notes)


@contextlib.contextmanager
def editing(root: PathLike) -> Iterator[tuple[Writer, Manifest]]:
    read_manifest(Path(root))  # Where there is no bundle, `writing` would start one.
    with writing(Path(root)) as writer:
        yield writer, writer.previous or read_manifest(writer.root)


def given_paths(paths: Sequence[PathLike]) -> list[str]:
    given = [os.fspath(path) for path in paths]
    if not all(map(str.strip, given)):  # As from a shell's unset variable. pathlib takes it for the current folder.
        raise InputError("A PATH is empty.")
    return given


def _gallery_of(manifest: Manifest, root: PathLike) -> Recognition:
    if not manifest.recognition:
        raise NotHeldError(
            f"The bundle {as_text(Path(root))} has no gallery to change. For its defects, give --defects."
            if manifest.defects
            else f"The bundle {as_text(Path(root))} only grades roughness, and has no gallery to change. Export it "
            "with --gallery too."
        )
    return manifest.recognition


def _add(writer: Writer, manifest: Manifest, photos: list[Photo], bit_depth: int | None) -> Change:
    before = _gallery_of(manifest, writer.root)
    photos = in_classes(photos, {photo.label for photo in held_photos(manifest)})
    intake, model = Intake(photos, manifest.view, adding=True), manifest.models[before.model]
    known = {photo.sha256: photo for photo in before.photos}
    twins = [(each, known[each.sha256]) for each in intake.originals if each.sha256 in known]
    intake.originals = _at_depth([each for each in intake.originals if each.sha256 not in known], manifest, bit_depth)
    stored = intake.each(lambda original: store_photo(writer, model.shapes, None, original), "Reading photos")
    new, copies = [], _by_copies(before.photos)
    for original, tiles in zip(intake.originals, stored, strict=True):
        # Saved again in another format, or with other metadata, it is still the same photo.
        if (twin := copies.setdefault(tuple(tile.copy for tile in tiles), tiles[0])) is tiles[0]:
            new.append((original, tiles))
        else:
            twins.append((original, twin))
    repeats = [each.photo.name for each, twin in twins if each.photo.label == twin.label]
    notes = [*intake.notes, *([f"Already in the bundle: {listed(repeats)}."] if repeats else [])]
    left_out = intake.left_out() + [
        f"{each.photo.name} is in the bundle as {twin.label!r}, named {twin.name}. To make it {each.photo.label!r}, "
        "remove it first."
        for each, twin in twins
        if each.photo.label != twin.label
    ]
    if not new and not repeats:
        raise InputError(left_out[0] + (f" Nor can {len(left_out) - 1} more be added." if left_out[1:] else ""))
    if not new:
        return Change(manifest.id[:8], notes=notes, left_out=left_out)

    additions = {original.sha256: _addition(writer, manifest, original) for original, _ in new}
    every = embedded(writer, model, before.photos, [tile for _, tiles in new for tile in tiles])
    draft, refit = refitted(writer, manifest, before, every)
    # One that waited in the log is now taught afresh.
    edits = [edit for edit in manifest.edits if not (isinstance(edit, Addition) and edit.sha256 in additions)]
    draft = replace(draft, view=with_depth(draft.view, [each for each, _ in new]), edits=(*edits, *additions.values()))
    effects = class_effects(writer, before, refit.recognition)
    odd = lookalikes(Bundle(writer.root, manifest), before, refit, every[len(before.photos) :])
    added = [addition.name for addition in additions.values()]
    return Change(writer.commit(draft).version, added, [], effects, odd, notes, left_out)


def depth_of(paths: Sequence[Path], manifest: Manifest, stated: int | None) -> int | None:
    """That of new photos, or None if none has 16 bits."""
    own = manifest.view.bit_depth
    try:
        return gallery_depth(paths, own if stated is None else stated)
    except InputError as error:
        raise InputError(
            f"{error} That is the depth of the bundle's photos." if stated is None else str(error)
        ) from None


def _at_depth(originals: list[Original], manifest: Manifest, stated: int | None) -> list[Original]:
    bits = depth_of([each.photo.path for each in originals], manifest, stated)
    return [dataclasses.replace(each, bits=bits if is_16_bit(each.photo.path) else None) for each in originals]


def _by_copies(photos: Sequence[StoredPhoto]) -> dict[tuple[str, ...], StoredPhoto]:
    tiles: dict[str, list[StoredPhoto]] = {}
    for photo in photos:
        tiles.setdefault(photo.sha256, []).append(photo)
    return {tuple(tile.copy for tile in each): each[0] for each in tiles.values()}


def _addition(writer: Writer, manifest: Manifest, original: Original) -> Addition:
    photo, box = original.photo, region_box(manifest.view, original.frame)
    kept = writer.put(*_KEPT, read_file(photo.path))
    addition = Addition(kept, photo.name, photo.label, photo.group, photo.split, photo.notes, box, original.bits)
    if addition.sha256 != original.sha256:
        raise InputError(f"{as_text(photo.path)} changed while it was read. Add it when it has been written.")
    return addition
