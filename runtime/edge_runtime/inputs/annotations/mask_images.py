"""Masks saved as images."""

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region


def mask_regions(mask: np.ndarray, size: Shape, name: str = "The mask") -> list[Region]:
    if mask.shape[:2] != size:
        raise InputError(f"{name} is {mask.shape[1]}×{mask.shape[0]} pixels, but the image is {size[1]}×{size[0]}.")
    grey = mask.max(axis=2) if mask.ndim == 3 else mask
    _, numbers, stats, _ = cv2.connectedComponentsWithStats((grey > grey.max() / 2).astype(np.uint8))
    return [
        Region((x, y, w, h), (numbers[y : y + h, x : x + w] == number).astype(np.uint8))
        for number, (x, y, w, h, _) in enumerate(stats[1:].tolist(), 1)
    ]
