"""From a canvas to the vectors that recognition works on."""

import numpy as np

from edge_calibration.features import Features
from edge_galleries.arrays import Arrays
from edge_galleries.manifest import Layout
from edge_runtime.canvas import Canvas
from edge_runtime.engines.contract import finite
from edge_runtime.engines.network import Network
from edge_runtime.windows import window_grid

EMBEDDER = "embedder"  # Its name among a bundle's models.


def embed(network: Network, canvas: Canvas) -> Arrays:
    """`vectors`: (tiles, 1 + windows, dim) float32, unit length, each tile's whole-image vector first.

    A model that finds defects also gives `cells`: (tiles, rows, columns, cell dim) float32.
    """
    outputs = [network.run(canvas.layout.shape, {"image": tile}) for tile in canvas.tiles()]
    given = {"vectors": np.array([np.concatenate([each["embedding"], each["windows"][0]]) for each in outputs])}
    if "cells" in outputs[0]:
        given["cells"] = np.concatenate([each["cells"] for each in outputs])
    return {name: finite(each, network) for name, each in given.items()}


def features_of(given: Arrays, layout: Layout, colour: tuple[float, float, float]) -> Features:
    return Features.of(given["vectors"], window_grid(layout.tile).scales, colour, given.get("cells"))


def canvas_features(network: Network, canvas: Canvas) -> Features:
    return features_of(embed(network, canvas), canvas.layout, canvas.colour())
