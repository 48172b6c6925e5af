"""The windows that MTFE-Net learns from. The trunk is frozen, so each goes through it once, and is cached."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch

from edge_calibration.parts import THUMBNAIL
from edge_calibration.roughness.conditions import EXPOSURE_MARGIN
from edge_calibration.roughness.measures import lay, measure_window
from edge_export.graphs import weights_digest
from edge_export.roughness.changes import softened, turned
from edge_export.roughness.network import Trunk
from edge_galleries.arrays import Arrays
from edge_galleries.cache import Entry
from edge_runtime.gallery.intake import Original
from edge_runtime.roughness.texture import texture_features
from edge_runtime.roughness.windows import cut_windows, grey_region, window_boxes
from edge_runtime.sampling import spread

_ALL_VIEWS = 4000  # About as many varied windows in all, and at most as many as taken.
_MOST_TAKEN, _MOST_VARIED = 16, 128
_BATCH_PIXELS = 2**17  # Larger batches are slower on a processor, since they leave its cache.


@dataclass
class Viewer:
    trunk: Trunk
    side: int
    bits: int | None
    photos: int
    device: torch.device
    _weights: str = field(init=False)

    def __post_init__(self) -> None:
        self._weights = weights_digest(self.trunk)
        self.trunk.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def views(self, original: Original) -> Arrays:
        """`statistics`, `texture` and `measures` for each window.

        The first `taken` are as the line cuts them. The rest are turned and lit at random, and those after the first
        `sharp` are slightly blurred too.
        """
        share = 2 ** max(round(math.log2(_ALL_VIEWS / self.photos)), 1)  # So that a few more photos reuse the cache.
        area = len(window_boxes(original.size, self.side))
        taken, varied = min(share, _MOST_TAKEN, area), min(share, _MOST_VARIED, 8 + 4 * area)
        key = original.sha256, original.boxes, self.bits, self.side, taken, varied, self._weights
        return Entry("views", key).get(lambda: self._build(original, taken, varied))

    def windows(self, original: Original, count: int) -> list[np.ndarray]:
        return spread(cut_windows(original.pixels(self.bits), original.boxes[0], self.side)[1], count)

    @torch.no_grad()
    def _build(self, original: Original, taken: int, varied: int) -> Arrays:
        frame, random = original.pixels(self.bits), np.random.default_rng(int(original.sha256, 16))
        grey = grey_region(frame, original.boxes[0])
        windows = spread(cut_windows(frame, original.boxes[0], self.side)[1], taken)
        windows += [turned(grey, self.side, random) for _ in range(varied)]
        windows += [softened(turned(grey, self.side, random), random) for _ in range(-(-varied // 3))]
        measures = [measure_window(window) for window in windows]
        windows[taken:] = [
            cv2.convertScaleAbs(each, alpha=EXPOSURE_MARGIN ** random.uniform(-1, 1)) for each in windows[taken:]
        ]
        batches = torch.tensor(np.stack(windows)).split(max(_BATCH_PIXELS // self.side**2, 1))
        return {
            "statistics": torch.cat([self.trunk(batch.to(self.device)) for batch in batches]).cpu().numpy(),
            "texture": np.stack([texture_features(window) for window in windows]),
            "measures": np.stack(measures),
            "taken": np.array(taken),
            "sharp": np.array(taken + varied),
            "lay": np.array(lay(grey)),
            "thumbnail": cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA),
        }
