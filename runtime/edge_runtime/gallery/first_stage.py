"""A cascade's share of a gallery: the small network's vectors of its photos, and the classifier fitted to them."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edge_calibration.cascade import fit_first_stage
from edge_calibration.features import Features, Gallery
from edge_calibration.recogniser import Answers
from edge_calibration.screening import choose_screening
from edge_calibration.splits import Fold
from edge_galleries.arrays import Arrays, pack, unit, unpack
from edge_galleries.bundle import Store
from edge_galleries.manifest import Cascade, Recognition, StoredPhoto
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas, resize
from edge_runtime.engines.contract import finite
from edge_runtime.engines.network import Network
from edge_runtime.gallery.loading import class_numbers
from edge_runtime.progress import track

SMALL = "small"  # Its name among a bundle's models.
MOST_PHOTOS = 20_000  # A station holds a vector of each, and an edit holds several copies.


def small_vector(network: Network, canvas: Canvas) -> np.ndarray:
    """(dim,) float32, unit length. The small network has a shape of its own for each of the embedder's."""
    number = canvas.layout.shape
    tiles = (resize(tile[0], network.model.shapes[number])[None] for tile in canvas.tiles())
    vector = np.sum([network.run(number, {"image": tile})["embedding"][0] for tile in tiles], axis=0)
    return unit(finite(vector, network))


def add_small_vectors(writer: Writer, network: Network, photos: Sequence[StoredPhoto]) -> list[StoredPhoto]:
    def with_vector(photo: StoredPhoto) -> StoredPhoto:
        vector = small_vector(network, Canvas.stored(writer, photo)).astype(np.float16)
        return replace(photo, vectors={**photo.vectors, SMALL: writer.put("vectors", "npz", pack({"vector": vector}))})

    if not (lacking := [row for row, photo in enumerate(photos) if SMALL not in photo.vectors]):
        return list(photos)
    done = {row: with_vector(photos[row]) for row in track(lacking, len(lacking), "Embedding for the first stage")}
    return [done.get(row, photo) for row, photo in enumerate(photos)]


def stored_vectors(store: Store, photos: Sequence[StoredPhoto]) -> Arrays:
    return {"wholes": np.array([unpack(store.read(photo.vectors[SMALL]))["vector"] for photo in photos], np.float32)}


def small_gallery(store: Store, recognition: Recognition) -> Gallery:
    """With the small network's vectors, and no windows."""
    photos, fitted, none = recognition.photos, unpack(store.read(recognition.arrays)), np.empty(0)
    pairs = zip(stored_vectors(store, photos)["wholes"], photos, strict=True)
    features = [Features(whole, none, none, np.array(photo.colour)) for whole, photo in pairs]
    return Gallery(features, class_numbers(photos, recognition.labels), fitted["groups"], fitted["alike"])


def with_cascade(writer: Writer, recognition: Recognition, folds: Sequence[Fold], large: Answers | None) -> Recognition:
    """With its first stage fitted, or at rest where it would not pay. `large` answers for the folds' queries."""
    cascade, settings = Cascade(SMALL), recognition.settings
    if large and len(recognition.photos) <= MOST_PHOTOS:
        small = small_gallery(writer, recognition)
        screening, settings = choose_screening(small, folds, large, settings)
        if screening:
            cascade = Cascade(SMALL, screening, writer.put("arrays", "npz", pack(fit_first_stage(small))))
    return replace(recognition, cascade=cascade, settings=settings)
