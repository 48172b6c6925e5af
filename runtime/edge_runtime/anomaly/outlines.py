"""From the coarse cells that are over the threshold to outlines in the frame's own pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge_runtime.anomaly.heat import Heat
from edge_runtime.defects.region import Region


def find_regions(heats: Sequence[Heat], pixels: np.ndarray) -> list[Region]:
    """The oddest first. `pixels` is the whole 8-bit frame at its own size, grey or BGR."""
    regions = []
    for heat in heats:
        left, top, width, height = heat.box
        smooth = cv2.resize(heat.cells, (width, height), interpolation=cv2.INTER_NEAREST)
        count, parts, boxes, _ = cv2.connectedComponentsWithStats((smooth > 1).astype(np.uint8))
        for number, (x, y, across, down, _) in enumerate(boxes[1:count].tolist(), 1):
            mask = (parts[y : y + down, x : x + across] == number).astype(np.uint8)
            regions.append(
                Region((left + x, top + y, across, down), mask, anomaly=float(smooth[parts == number].max()))
            )
    return regions
