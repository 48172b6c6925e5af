"""The paper's disturbances, and rotation, on 8-bit frames."""

from collections.abc import Callable

import cv2
import numpy as np

from edge_runtime.canvas import resize
from edge_runtime.windows import SHORT_SIDE

_LONGEST_TURNED = 32_000  # warpAffine's limit.


def darken(frame: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(frame, alpha=0.7)


def add_noise(frame: np.ndarray) -> np.ndarray:
    frame = _at_paper_size(frame)
    noise = np.random.default_rng(int(frame.sum())).standard_normal(frame.shape, np.float32)
    return (frame + 0.05 * 255 * noise).round().clip(0, 255).astype(np.uint8)


def blur(frame: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(_at_paper_size(frame), (0, 0), 1.5)


def turn(degrees: float) -> Callable[[np.ndarray], np.ndarray]:
    """As a part turns under a fixed camera: the frame keeps its shape, and mirrored surface fills the corners."""

    def turned(frame: np.ndarray) -> np.ndarray:
        frame = frame[:_LONGEST_TURNED, :_LONGEST_TURNED]
        height, width = frame.shape[:2]
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
        return cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)

    return turned


def _at_paper_size(frame: np.ndarray) -> np.ndarray:
    """At a camera's own resolution, noise and blur would be averaged away before the network saw them."""
    zoom = min(1, SHORT_SIDE / min(frame.shape[:2]))
    return resize(frame, (round(frame.shape[0] * zoom), round(frame.shape[1] * zoom)))


PERTURBATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "brightness_0.7": darken,
    "noise_0.05": add_noise,
    "blur_1.5": blur,
    "rotation_45": turn(45),
    "rotation_90": turn(90),
}
