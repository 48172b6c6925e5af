"""The paper's grid of multi-scale windows. Stored vectors follow its order, so it is part of the bundle format."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from edge_calibration.features import SCALES
from edge_galleries.manifest import Shape

SHORT_SIDE = 256


@dataclass(frozen=True)
class WindowGrid:
    boxes: np.ndarray  # (windows, 4): left, top, right and bottom, as fractions of a tile
    scales: np.ndarray  # (windows,) index into SCALES


@cache
def window_grid(shape: Shape) -> WindowGrid:
    """38 windows on a square and 53 on 4:3: the short side counts as 256, and a last window is flush with the edge."""
    height, width = (round(side * SHORT_SIDE / min(shape)) for side in shape)
    windows = np.array(
        [
            (left, top, left + size, top + size, scale)
            for scale, (size, stride) in enumerate(SCALES)
            for top in (*range(0, height - size, stride), height - size)
            for left in (*range(0, width - size, stride), width - size)
        ]
    )
    return WindowGrid(windows[:, :4] / (width, height, width, height), windows[:, 4])
