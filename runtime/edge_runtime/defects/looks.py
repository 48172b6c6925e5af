"""The embedder's view of a region."""

from collections.abc import Iterable

import cv2
import numpy as np

from edge_galleries.arrays import unit
from edge_runtime.canvas import resize
from edge_runtime.defects.features import surroundings
from edge_runtime.defects.region import Region
from edge_runtime.engines.contract import finite
from edge_runtime.engines.network import Network

MOST_SIDE = 224
# A defect is known partly by what lies round it, and a speck that fills the model's input is only a blur.
_CONTEXT, _LEAST_SIDE = 2, 128

Crop = tuple[np.ndarray, np.ndarray]  # uint8 pixels, grey or BGR, and a mask of 0 and 1 of the same size


def crop_of(pixels: np.ndarray, region: Region) -> Crop:
    """The region with its surroundings, at most MOST_SIDE pixels a side. It is all that `looks_of` needs."""
    side = max(_CONTEXT * max(region.box[2:]), _LEAST_SIDE)
    window, inside = surroundings(pixels, region, *(round((side - own) / 2) for own in region.box[2:]))
    if (scale := MOST_SIDE / max(inside.shape)) >= 1:
        return window.copy(), inside
    height, width = (max(round(own * scale), 1) for own in inside.shape)
    cover = cv2.resize(inside.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    return resize(window, (height, width)), (cover >= min(cover.max(), 1) / 4).astype(np.uint8)


def looks_of(network: Network, crops: Iterable[Crop]) -> np.ndarray:
    """(crops, channels) float16, unit length: the mean of the feature map under each mask. One network call each."""
    return np.array([_look(network, *crop) for crop in crops], np.float16)


def _look(network: Network, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    image = resize(pixels, network.model.shapes[0])
    image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image
    outputs = network.run(0, {"image": image[None]})
    # A user's own ONNX file may have no feature map. Its whole-image vector is then a map of one cell.
    cells = outputs["feature_map"][0] if "feature_map" in outputs else outputs["embedding"][None]
    cover = cv2.resize(mask.astype(np.float32), cells.shape[1::-1], interpolation=cv2.INTER_AREA)
    return unit(finite(np.tensordot(cover, cells, 2), network))
