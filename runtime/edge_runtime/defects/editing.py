"""Adding to a store of defects and removing from it, with nothing but the bundle. Each change is a new version."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from edge_galleries.bundle import read_manifest
from edge_galleries.defect_chunks import StoredDefect, read_defects
from edge_galleries.errors import InputError
from edge_galleries.manifest import DefectAddition, DefectRemoval, class_hash
from edge_runtime.defects.intake import DefectIntake
from edge_runtime.defects.replay import changed_additions, changed_chunks
from edge_runtime.defects.stocking import restocked
from edge_runtime.gallery import editing as gallery
from edge_runtime.gallery.amending import draft_over
from edge_runtime.gallery.capture_store import checked_name
from edge_runtime.gallery.contents import Held, NotHeldError, of_class
from edge_runtime.gallery.editing import PathLike, depth_of, editing, given_paths
from edge_runtime.gallery.effects import Change
from edge_runtime.gallery.picking import Picker
from edge_runtime.gallery.scrubbing import scrub_report
from edge_runtime.inputs.annotations import list_annotated
from edge_runtime.inputs.names import as_text, natural_key


def add(root: PathLike, *paths: PathLike, label: str | None = None, bit_depth: int | None = None) -> Change:
    """Annotated photos. One that cannot be used is left out and named; InputError if there is no defect to add."""
    label = None if label is None else checked_name(label, "--label")
    if not given_paths(paths):
        raise InputError("Give the annotated photos to add.")
    with editing(root) as (writer, manifest):
        listed = [each for path in paths for each in list_annotated(Path(path), label or "")]
        chunks = manifest.defect_chunks
        bits = depth_of([each.photo.path for each in listed], manifest, bit_depth)
        intake = DefectIntake(writer, bits, read_defects(writer, chunks), label)
        additions, left_out = intake.teach(listed), intake.left_out
        if not additions and not intake.repeats:
            more = f" Nor can {len(left_out) - 1} more be added." if left_out[1:] else ""
            raise InputError(left_out[0] + more if left_out else "No region is marked, so there is no defect to add.")
        change = Change(manifest.id[:8], notes=intake.notes, left_out=left_out, kind="defect")
        if not additions:
            return change
        draft = restocked(writer, draft_over(manifest), [*chunks, *(each.chunk for each in additions)])
        view = replace(draft.view, bit_depth=draft.view.bit_depth or bits)
        bundle = writer.commit(replace(draft, view=view, edits=(*manifest.edits, *additions)))
        notes = [*_counts(intake.held, [*intake.held, *intake.new]), *change.notes]
        return dataclasses.replace(change, version=bundle.version, added=_names(intake.new), notes=notes)


def remove(root: PathLike, *defects: PathLike, label: str | None = None) -> Change:
    """Defects by their ids, or all those of a photo; or without any, the whole class `label`."""
    if not (given := given_paths(defects)) and label is None:
        raise InputError("Give the ids or the photos of the defects to remove, or a whole class with --label.")
    with editing(root) as (writer, manifest):
        if not (held := read_defects(writer, manifest.defect_chunks)):
            raise InputError(f"The bundle {as_text(Path(root))} holds no defects.")
        pool = held if label is None else of_class(held, label, "class of defects")
        keys, notes = _pick(pool, given, label) if given else ([class_hash(pool[0].label)], [])
        wanted = set(keys)
        gone = {each.id: each for each in pool if not given or not wanted.isdisjoint((each.id, each.sha256))}
        kept = [each for each in held if each.id not in gone]
        if not kept and len(manifest.parts) == 1:
            raise InputError("That would leave the bundle empty. Add other defects first, or export a new bundle.")

        def unless_gone(defect: StoredDefect) -> StoredDefect | None:
            return None if defect.id in gone else defect

        draft = restocked(writer, draft_over(manifest), changed_chunks(writer, manifest.defect_chunks, unless_gone))
        edits = [edit for edit in manifest.edits if not isinstance(edit, DefectAddition)]
        # A taught defect is logged too, since the centre or the export's table may have a copy by now.
        logged = {edit.key for edit in edits if isinstance(edit, DefectRemoval)}
        removals = [DefectRemoval(key) for key in keys if key not in logged]
        additions = changed_additions(writer, manifest.defect_additions, unless_gone)
        lost_class = len({each.label for each in kept}) < len({each.label for each in held})
        notes += scrub_report(writer.root, {each.name for each in gone.values()}, lost_class)
        bundle = writer.commit(replace(draft, edits=(*edits, *removals, *additions)))
        return Change(bundle.version, [], _names([*gone.values()]), notes=[*_counts(held, kept), *notes], kind="defect")


def remove_either(root: PathLike, *paths: PathLike, label: str | None = None) -> Change:
    """From the gallery, or from the store of defects where the gallery has no such photo or class."""
    try:
        return gallery.remove(root, *paths, label=label)
    except NotHeldError as in_gallery:
        if not (manifest := read_manifest(Path(root))).defects:
            raise
        try:
            return remove(root, *paths, label=label)
        except NotHeldError as in_store:
            raise InputError(f"{in_gallery} {in_store}" if manifest.recognition else str(in_store)) from None


def _pick(pool: Sequence[StoredDefect], given: Sequence[str], label: str | None) -> tuple[list[str], list[str]]:
    """The ids and the photos' hashes that the user means, and any notes. Within a class, they are all ids."""
    photos = {each.sha256: Held(each.sha256, each.name, each.label, each.group, taught=False) for each in pool}
    where = f"the defects of the class {label!r}" if label else "the bundle's defects"
    picker, ids = Picker(list(photos.values()), where, "--defects "), {each.id for each in pool}
    keys = [text.lower() for text in given if text.lower() in ids]
    hashes = dict.fromkeys(photo.sha256 for text in given if text.lower() not in ids for photo in picker.pick(text))
    keys += [each.id for each in pool if each.sha256 in hashes] if label else hashes
    return list(dict.fromkeys(keys)), picker.notes


def _names(defects: Sequence[StoredDefect]) -> list[str]:
    return [f"{defect.id} ({defect.name})" for defect in defects]


def _counts(before: Sequence[StoredDefect], after: Sequence[StoredDefect]) -> list[str]:
    old, new = (Counter(defect.label for defect in each) for each in (before, after))
    moved = sorted((label for label in old | new if old[label] != new[label]), key=natural_key)
    return [f"{label}: {old[label]} -> {new[label]} defect(s)" for label in moved]
