"""Making a bundle's edits again over a new base, after a sync or in an export."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from edge_galleries.bundle import Store
from edge_galleries.errors import InputError
from edge_galleries.manifest import Addition, Box, Edit, Manifest, Removal, StoredPhoto, View
from edge_galleries.writer import Writer
from edge_runtime.defects.replay import plan_defects
from edge_runtime.defects.stocking import restocked
from edge_runtime.gallery.amending import draft_over, embedded, refitted, with_depth, without
from edge_runtime.gallery.first_stage import SMALL
from edge_runtime.gallery.intake import Original, store_photo
from edge_runtime.gallery.wording import label_key, listed
from edge_runtime.inputs.images import ImageFile
from edge_runtime.inputs.listing import Photo
from edge_runtime.prefetch import prefetch
from edge_runtime.view import region_box, tile_boxes

log = logging.getLogger(__name__)

Labelled = Photo | StoredPhoto
_WAITS = "It waits in the edit log, and edge-gallery taught writes it out."


@dataclass
class Replay:
    """What a log means for one base."""

    edits: list[Edit] = field(default_factory=list)  # The log from now on.
    gone: set[str] = field(default_factory=set)  # The hashes of the base's photos to take out.
    originals: list[Original] = field(default_factory=list)  # The photos to put in.
    done: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def replay(writer: Writer, edited: Manifest, base: Manifest) -> Manifest:
    """A draft of `base` with the edits of `edited`, or `base` itself if none is left. It needs the files of both."""
    gallery = base.recognition
    held = {photo.sha256: photo for photo in gallery.photos} if gallery else {}
    plan = plan_replay(writer, edited.edits, held, base.view)
    draft = base.as_base()
    if gallery and (plan.gone or plan.originals):
        model, known = base.models[gallery.model], _reusable(writer, edited, base)
        reused = [replace(tile, label=each.photo.label) for each in plan.originals for tile in known[each.sha256]]
        unseen = [each for each in plan.originals if not known[each.sha256]]
        new = [tile for tiles in prefetch(partial(store_photo, writer, model.shapes, None), unseen) for tile in tiles]
        photos = embedded(writer, model, [*without(gallery.photos, plan.gone), *reused], new)
        draft = refitted(writer, draft, gallery, photos)[0]
    defects = plan_defects(writer, edited.edits, base.defect_chunks, alone=not (gallery or base.roughness))
    if tuple(defects.chunks) != base.defect_chunks:
        draft = restocked(writer, draft, defects.chunks)
    for line in (*plan.done, *defects.done):
        log.info("%s", line)
    for line in (*plan.warnings, *defects.warnings):
        log.warning("%s", line)
    if not (edits := (*plan.edits, *defects.edits)):
        return base
    return replace(draft_over(draft), view=defects.view(with_depth(base.view, plan.originals)), edits=edits)


def plan_replay(store: Store, edits: Sequence[Edit], held: Mapping[str, Labelled], view: View) -> Replay:
    """`held` is the base's photos by their hashes, and is empty if it has no gallery. Defects are planned apart."""
    additions = [edit for edit in edits if isinstance(edit, Addition)]
    removals = [edit for edit in edits if isinstance(edit, Removal)]
    logged = len(additions) + len(removals)
    if held:  # A removal is spent once the base has nothing that it would take out for good.
        taught = {addition.sha256: label_key(addition.label) for addition in additions}
        others = (_removals_of(sha, photo) for sha, photo in held.items() if taught.get(sha) != label_key(photo.label))
        wanted = set().union(*others)
        removals = [removal for removal in removals if removal in wanted]
    standing = set(removals)
    plan = Replay([*removals], {sha for sha, photo in held.items() if _removals_of(sha, photo) & standing})
    kept = {sha: photo for sha, photo in held.items() if sha not in plan.gone}
    spelling = {label_key(photo.label): photo.label for photo in kept.values()}
    for addition in additions:
        if not (twin := kept.get(addition.sha256)):
            label = spelling.get(label_key(addition.label), addition.label)
            _plan_addition(plan, store, replace(addition, label=label), view if held else None)
        elif label_key(twin.label) != label_key(addition.label):
            plan.warnings.append(
                f"{addition.name} was taught as {addition.label!r}, and the new base has it as {twin.label!r}, which "
                "now counts."
            )
    if held and not kept and not plan.originals:
        plan.gone = set()
        plan.warnings.append("The removals were not replayed, because they would leave no photo. They wait in the log.")
    plan.done += _by_class("removed from", (photo for sha, photo in held.items() if sha in plan.gone))
    plan.done += _by_class("added to", (each.photo for each in plan.originals))
    if spent := logged - len(removals) - sum(addition.sha256 not in kept for addition in additions):
        plan.done.append(f"{spent} edit(s) are in the new base, and have left the log.")
    return plan


def _removals_of(sha256: str, photo: Labelled) -> set[Removal]:
    return {Removal(sha256), Removal.of_class(photo.label)}


def _plan_addition(plan: Replay, store: Store, addition: Addition, view: View | None) -> None:
    what = f"{addition.name} ({addition.label!r})"
    try:
        size = ImageFile(store.read(addition.original), addition.name).size
    except InputError:  # A version cannot name a file that is not there.
        plan.warnings.append(f"{what} is lost, because its file in the bundle is damaged. Add it again.")
        return
    plan.edits.append(addition)
    try:
        if view is None:
            raise InputError("the new base has no gallery.")
        if not _covers(addition.box, box := region_box(view, size, "it")):
            raise InputError(f"its label is for the region {list(addition.box)}, and the new base sees {list(box)}.")
        boxes = tuple(tile_boxes(view, size, "it"))
    except InputError as error:
        plan.warnings.append(f"{what} was not replayed: {error} {_WAITS}")
        return
    path = store.root / addition.original
    photo = Photo(path, addition.name, addition.label, addition.group, addition.split, addition.notes)
    plan.originals.append(Original(photo, addition.sha256, size, boxes, addition.bits))


def _covers(outer: Box, inner: Box) -> bool:
    """Nobody said what lay outside the region that a photo was taught through."""
    return all(outer[n] <= inner[n] and inner[n] + inner[n + 2] <= outer[n] + outer[n + 2] for n in (0, 1))


def _by_class(verb: str, photos: Iterable[Labelled]) -> Iterator[str]:
    names = defaultdict(list)
    for photo in photos:
        names[photo.label].append(photo.name)
    for label, each in names.items():
        yield f"Replayed: {len(each)} photo(s) {verb} {label!r}: {listed(each)}."


def _reusable(store: Store, edited: Manifest, base: Manifest) -> defaultdict[str, list[StoredPhoto]]:
    """The tiles of each photo of `edited`, if `base` would store and embed them just so, and they are sound."""

    def sight(manifest: Manifest) -> object:
        model = manifest.recognition and manifest.models[manifest.recognition.model]
        small = manifest.models.get(SMALL)
        return model and (model.shapes, model.variants[0].graphs, small, manifest.view.region, manifest.view.tiles)

    tiles = defaultdict(list)
    for photo in edited.recognition.photos if edited.recognition and sight(edited) == sight(base) else ():
        tiles[photo.sha256].append(photo)
    damaged = store.lacking(edited.files() | base.files())
    for each in tiles.values():
        if any(damaged & {tile.copy, *tile.vectors.values()} for tile in each):
            each.clear()
    return tiles
