"""How unlike the good photos each part of a frame is."""

from dataclasses import dataclass

import numpy as np

from edge_galleries.manifest import Box
from edge_runtime.canvas import Canvas
from edge_runtime.shapes import tile_corners


@dataclass(frozen=True)
class Heat:
    """A frame has one for each tile that the embedder saw. They may overlap."""

    box: Box  # In the frame's own pixels.
    cells: np.ndarray  # (rows, columns) float32, where 1 is the threshold


def heats_of(canvas: Canvas, distances: np.ndarray, anomaly: float) -> list[Heat]:
    """From the (tiles, rows, columns) distances of a canvas. The hottest cell gets the canvas's own score."""
    scaled = (anomaly * (distances / max(distances.max(), 1e-9))).astype(np.float32)
    own, heats = canvas.pixels.shape[:2], []
    for corner, cells in zip(tile_corners(own, canvas.layout), scaled, strict=True):
        corners = np.array([corner, np.add(corner, canvas.layout.tile)]) / own * canvas.size + canvas.origin[::-1]
        top, left, bottom, right = corners.round().astype(int).ravel().tolist()
        heats.append(Heat((left, top, max(right - left, 1), max(bottom - top, 1)), cells))
    return heats
