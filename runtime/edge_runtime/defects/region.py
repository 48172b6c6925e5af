"""One defect's pixels, whether somebody drew them or they were found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from edge_galleries.manifest import Box


@dataclass(frozen=True, eq=False)
class Region:
    box: Box  # In the frame's own pixels, tight round the mask.
    mask: np.ndarray  # (box height, box width) uint8, 1 inside and 0 outside
    label: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    anomaly: float | None = None  # Of a region that was found: its highest score, where 1 is the threshold.

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def contours(self) -> Sequence[np.ndarray]:
        """Round the outside of each piece, in the mask's own pixels."""
        return cv2.findContours(self.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def tight_box(mask: np.ndarray) -> Box:
    """Round all that is not zero, or all zeros. OpenCV 4.8's boundingRect cuts columns off a narrow mask."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return 0, 0, 0, 0
    return int(columns[0]), int(rows[0]), int(columns[-1] - columns[0] + 1), int(rows[-1] - rows[0] + 1)
