"""One defect's pixels, whether somebody drew them or they were found."""

from dataclasses import dataclass, field

import numpy as np

from edge_galleries.manifest import Box


@dataclass(frozen=True, eq=False)
class Region:
    box: Box  # In the frame's own pixels, tight round the mask.
    mask: np.ndarray  # (box height, box width) uint8, 1 inside and 0 outside
    label: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    anomaly: float | None = None  # Of a region that was found: its highest score, where 1 is the threshold.
