"""The vectors of stored photos: making them, with a cache, and reading them back."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edge_calibration.features import Features
from edge_galleries.arrays import Arrays, pack, unit, unpack
from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.manifest import StoredPhoto
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas
from edge_runtime.embedding import EMBEDDER, embed, features_of
from edge_runtime.engines.network import Network
from edge_runtime.progress import track

_CELL_SCALE = 400


def add_vectors(writer: Writer, network: Network, photos: Sequence[StoredPhoto]) -> list[StoredPhoto]:
    """The photos, each with a file of its vectors. `network` is the model in FP32."""
    return [
        replace(photo, vectors={EMBEDDER: writer.put("vectors", "npz", pack(_vectors(network, photo)))})
        for photo in track(photos, len(photos), "Embedding photos")
    ]


def stored_features(store: Store, photo: StoredPhoto) -> Features:
    return features_of(unpack(store.read(photo.vectors[EMBEDDER])), photo.layout, photo.colour)


def fresh_features(network: Network, photo: StoredPhoto) -> Features:
    """Those that `network` gives for the photo's stored copy."""
    return features_of(_vectors(network, photo), photo.layout, photo.colour)


def _vectors(network: Network, photo: StoredPhoto) -> Arrays:
    """Each photo is cached as it is done, so an interrupted export goes on from where it was."""

    def build() -> Arrays:
        given = embed(network, Canvas.stored(network.store, photo))
        if "cells" in given:  # There are hundreds, and a byte a value is enough for their direction.
            given["cells"] = np.rint(_CELL_SCALE * unit(given["cells"])).clip(-127, 127).astype(np.int8)
        return {**given, "vectors": given["vectors"].astype(np.float16)}

    # Engines agree in FP32. At other precisions their differences are what is being measured.
    device = None if network.variant.precision == "fp32" else network.identity()
    return Entry("vectors", network.variant.graphs[photo.layout.shape], device, photo.copy).get(build)
