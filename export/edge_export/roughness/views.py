"""The windows that MTFE-Net learns from. The trunk is frozen, so each goes through it once, and is cached."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch

from edge_calibration.parts import THUMBNAIL
from edge_calibration.roughness.conditions import EXPOSURE_MARGIN, measure_window
from edge_export.graphs import weights_digest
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
_SOFTENED, _SOFTEST = 0.25, 0.9  # The share of varied windows, and the blur that the line's check may let through.
_DEFOCUS = (1.2, 4.0)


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
        """`statistics`, `texture` and `measures` for each window. The first `taken` are as the line cuts them."""
        share = 2 ** max(round(math.log2(_ALL_VIEWS / self.photos)), 1)  # So that a few more photos reuse the cache.
        area = len(window_boxes(original.size, self.side))
        taken, varied = min(share, _MOST_TAKEN, area), min(share, _MOST_VARIED, 12 + 4 * area)
        key = original.sha256, original.boxes, self.bits, self.side, taken, varied, self._weights
        return Entry("views", key).get(lambda: self._build(original, taken, varied))

    def windows(self, original: Original, count: int) -> list[np.ndarray]:
        return spread(cut_windows(original.pixels(self.bits), original.boxes[0], self.side)[1], count)

    @torch.no_grad()
    def _build(self, original: Original, taken: int, varied: int) -> Arrays:
        frame, random = original.pixels(self.bits), np.random.default_rng(int(original.sha256, 16))
        grey = grey_region(frame, original.boxes[0])
        windows = spread(cut_windows(frame, original.boxes[0], self.side)[1], taken)
        windows += [_turned(grey, self.side, random) for _ in range(varied)]
        measures = [measure_window(window) for window in windows]
        windows[taken:] = [_relit(window, random) for window in windows[taken:]]
        batches = torch.tensor(np.stack(windows)).split(max(_BATCH_PIXELS // self.side**2, 1))
        return {
            "statistics": torch.cat([self.trunk(batch.to(self.device)) for batch in batches]).cpu().numpy(),
            "texture": np.stack([texture_features(window) for window in windows]),
            "measures": np.stack(measures),
            "taken": np.array(taken),
            "thumbnail": cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA),
        }


def _turned(grey: np.ndarray, side: int, random: np.random.Generator) -> np.ndarray:
    """From anywhere, at any angle, mirrored or not. Half keep their own pixels, which interpolation would soften."""
    degrees = random.uniform(0, 90) * (random.random() < 0.5)
    reach = math.ceil(side * math.sqrt(2) * math.sin(math.radians(45 + degrees))) + 8 if degrees else side
    top, left = (random.integers(max(length - reach, 0) + 1) for length in grey.shape)
    window = grey[top : top + reach, left : left + reach]
    if degrees:
        centre = (np.array(window.shape[::-1]) - 1) / 2
        matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, 1)
        matrix[:, 2] += (side - 1) / 2 - centre
        how = int(random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4]))
        window = cv2.warpAffine(window, matrix, (side, side), flags=how, borderMode=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(np.rot90(window, int(random.integers(4)))[:: random.choice([1, -1])])


def _relit(window: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What the line's checks let through must not change a grade, so the network learns from it."""
    if random.random() < _SOFTENED:
        window = cv2.GaussianBlur(window, (0, 0), random.uniform(0.4, _SOFTEST))
    return cv2.convertScaleAbs(window, alpha=EXPOSURE_MARGIN ** random.uniform(-1, 1))


def defocused_measures(windows: list[np.ndarray]) -> np.ndarray:
    """(4 × windows, 7). A lens blurs the surface and not the sensor's noise, so that is put back, more or less."""
    random, measures = np.random.default_rng(0), []
    # The kernel has length 6 and passes little but noise; 0.6745 turns a median size into a deviation.
    noise = np.quantile([np.median(np.abs(cv2.Sobel(each, cv2.CV_32F, 2, 2))) / 6 / 0.6745 for each in windows], 0.1)
    for window in windows:
        for share in (0, 0.5, 1, 1):
            soft = cv2.GaussianBlur(window.astype(np.float32), (0, 0), math.exp(random.uniform(*np.log(_DEFOCUS))))
            noisy = soft + random.normal(0, share * noise, soft.shape)
            measures.append(measure_window(noisy.round().clip(0, 255).astype(np.uint8)))
    return np.array(measures)
