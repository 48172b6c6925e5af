"""Synthetic images for an engine's self-test. They are not gallery photos, so a removed photo leaves no trace."""

import cv2
import numpy as np

from edge_galleries.manifest import Shape


def probe_images(shape: Shape) -> np.ndarray:
    """(3, 1, height, width, 3) uint8 BGR: brown planks, the same with red and blue exchanged, and green pebbles."""
    random = np.random.default_rng(0)
    height, width = shape

    def noise(rows: int, columns: int) -> np.ndarray:
        return cv2.resize(random.standard_normal((rows, columns)), (width, height), interpolation=cv2.INTER_CUBIC)

    joints = np.arange(height)[:, None] * 5 % height < 15
    planks = (1 + 0.15 * noise(60, 4) + 0.08 * noise(120, 40) - 0.6 * joints)[..., None] * (40, 95, 180)
    pebbles = np.full((height, width, 3), 40.0)
    for x, y, size, turn, tint in random.random((300, 5)):
        axes = (0.06 + 0.1 * size) * min(shape), 0.08 * min(shape)
        colour = 40 + 100 * tint, 90 + 140 * size, 60 + 60 * turn
        cv2.ellipse(pebbles, ((x * width, y * height), axes, 180 * turn), colour, -1)
    pebbles = cv2.GaussianBlur(pebbles, (0, 0), 0.8) * (1 + 0.06 * noise(90, 90))[..., None]
    return np.stack([planks, planks[..., ::-1], pebbles]).clip(0, 255).astype(np.uint8)[:, None]
