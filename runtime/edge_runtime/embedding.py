"""From a canvas to the vectors that recognition works on."""

import numpy as np

from edge_calibration.features import Features
from edge_galleries.manifest import Layout
from edge_runtime.canvas import Canvas
from edge_runtime.engines.contract import WrongAnswersError
from edge_runtime.engines.network import Network
from edge_runtime.windows import window_grid

EMBEDDER = "embedder"  # Its name among a bundle's models.


def embed(network: Network, canvas: Canvas) -> np.ndarray:
    """(tiles, 1 + windows, dim) float32, unit length, each tile's whole-image vector first."""
    outputs = [network.run(canvas.layout.shape, {"image": tile}) for tile in canvas.tiles()]
    vectors = np.stack([np.concatenate([each["embedding"], each["windows"][0]]) for each in outputs])
    if not np.isfinite(vectors).all():
        raise WrongAnswersError(f"{network} gave values that are not numbers.")
    return vectors


def features_of(vectors: np.ndarray, layout: Layout, colour: tuple[float, float, float]) -> Features:
    return Features.of(vectors, window_grid(layout.tile).scales, colour)


def canvas_features(network: Network, canvas: Canvas) -> Features:
    return features_of(embed(network, canvas), canvas.layout, canvas.colour())
