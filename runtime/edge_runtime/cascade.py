"""A cascade's first stage, ready to run: a small network that answers the frames that it is sure of."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from edge_calibration.cascade import FirstStage, Guesses
from edge_galleries.arrays import unpack
from edge_galleries.bundle import Bundle
from edge_galleries.cache import Entry
from edge_galleries.manifest import Recognition
from edge_galleries.settings import Screening
from edge_runtime.canvas import Canvas
from edge_runtime.engines.choice import AUTO, choose
from edge_runtime.engines.gate import DeviceGate
from edge_runtime.engines.network import Network
from edge_runtime.engines.untimed import load_like
from edge_runtime.gallery.first_stage import small_vector, stored_vectors
from edge_runtime.gallery.first_stage_gating import FirstStageExam
from edge_runtime.gallery.loading import SEARCH, class_numbers


class Screen:
    def __init__(self, network: Network, stage: FirstStage, screening: Screening) -> None:
        self.network, self.screening, self._stage = network, screening, stage

    @classmethod
    def load(
        cls, bundle: Bundle, gallery: Recognition, large: Network, engine: str, precision: str, before: "Screen | None"
    ) -> "Screen | None":
        """None if the gallery has no first stage, or it is at rest. It shares the engine of the one `before`."""
        if not ((cascade := gallery.cascade) and cascade.screening and cascade.arrays):
            return None
        model = bundle.manifest.models[cascade.model]
        if before and before.network.model == model:
            network = before.network
        else:  # On the embedder's engine where it can be, since two engines' threads would fight over the cores.
            load = partial(choose, bundle, model, gate=DeviceGate(bundle, FirstStageExam(gallery, cascade.screening)))
            network = load_like(large, model, engine, precision if precision == "fp32" else AUTO, load)
        # Among the indexes, of which a station keeps only the latest.
        entry = Entry(SEARCH, [photo.vectors[cascade.model] for photo in gallery.photos])
        wholes = entry.get(partial(stored_vectors, bundle, gallery.photos))["wholes"]
        labels = class_numbers(gallery.photos, gallery.labels)
        stage = FirstStage(unpack(bundle.read(cascade.arrays)), wholes, labels, gallery.settings.colour)
        return cls(network, stage, cascade.screening)

    def pass_all_on(self) -> None:
        """For timing the gallery's own photos, of which it would be far surer than of any frame."""
        self.screening = replace(self.screening, least_margin=np.inf)

    def embed(self, canvases: list[Canvas]) -> np.ndarray:
        return np.array([small_vector(self.network, canvas) for canvas in canvases])

    def guess(self, canvases: list[Canvas], vectors: np.ndarray) -> Guesses:
        return self._stage.guess(vectors, np.array([canvas.colour() for canvas in canvases]), self.screening)
