"""The two steps that every edit and every replay share: embedding new photos, and fitting the gallery again."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from edge_galleries.errors import InputError
from edge_galleries.manifest import FORMAT, Cascade, Manifest, Model, Recognition, StoredPhoto, View
from edge_galleries.writer import Writer
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.gallery.first_stage import add_small_vectors
from edge_runtime.gallery.fitting import Refit, refit_gallery
from edge_runtime.gallery.intake import MOST_CLASSES, MOST_PHOTOS, Original
from edge_runtime.gallery.jitter import add_new_jitter
from edge_runtime.gallery.vectors import add_vectors

log = logging.getLogger(__name__)


def embedded(
    writer: Writer, model: Model, kept: Sequence[StoredPhoto], new: Sequence[StoredPhoto]
) -> list[StoredPhoto]:
    """`kept`, and then `new` with their vectors."""
    if not new:
        return list(kept)
    if len(kept) + len(new) > MOST_PHOTOS or len({photo.label for photo in (*kept, *new)}) > MOST_CLASSES:
        raise InputError(f"A gallery holds at most {MOST_PHOTOS:,} photos or tiles in {MOST_CLASSES:,} classes.")
    # Engines agree in FP32. This one loads soonest, and leaves a GPU to the line that may be running on it.
    network = Network(writer, model, model.variants[0], OnnxRuntime)
    return [*kept, *add_new_jitter(network, kept, add_vectors(writer, network, new))]


def without(photos: Sequence[StoredPhoto], gone: set[str]) -> list[StoredPhoto]:
    """A class's jitter goes to a photo that stays, unless it has another: older versions took two, of any photos."""
    jitters = {photo.label: photo.jitter for photo in photos if photo.sha256 in gone and photo.jitter}
    kept = [photo for photo in photos if photo.sha256 not in gone]
    measured = {photo.label for photo in kept if photo.jitter}
    return [
        photo if photo.label in measured else replace(photo, jitter=jitters.pop(photo.label, 0.0)) for photo in kept
    ]


def refitted(
    writer: Writer, manifest: Manifest, before: Recognition, photos: Sequence[StoredPhoto]
) -> tuple[Manifest, Refit]:
    """A draft with these photos. `before` is the manifest's gallery."""
    if before.cascade:
        small = manifest.models[before.cascade.model]
        photos = add_small_vectors(writer, Network(writer, small, small.variants[0], OnnxRuntime), photos)
    refit = refit_gallery(writer, photos, before)
    if before.cascade and before.cascade.screening and refit.recognition.cascade == Cascade(before.cascade.model):
        log.warning("The first stage is no longer safe, so every frame now takes the large model, and longer.")
    return replace(draft_over(manifest), recognition=refit.recognition), refit


def draft_over(manifest: Manifest) -> Manifest:
    return replace(manifest, format=FORMAT, base=manifest.base or manifest.id)


def with_depth(view: View, originals: Sequence[Original]) -> View:
    """The first 16-bit photos of a gallery settle its depth, for later photos and for frames."""
    return replace(view, bit_depth=view.bit_depth or max((each.bits or 0 for each in originals), default=0) or None)
