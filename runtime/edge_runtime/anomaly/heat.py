"""How unlike the good photos each part of a frame is."""

from dataclasses import dataclass

import numpy as np

from edge_galleries.manifest import Box


@dataclass(frozen=True)
class Heat:
    """A frame has one for each tile that the embedder saw. They may overlap."""

    box: Box  # In the frame's own pixels.
    cells: np.ndarray  # (rows, columns) float32, where 1 is the threshold
