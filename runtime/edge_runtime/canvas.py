"""The one preprocessing: a frame at working resolution. Gallery photos and live frames both go through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge_calibration.colour import measure_colour
from edge_galleries.bundle import Store
from edge_galleries.manifest import Box, Layout, Shape, StoredPhoto
from edge_runtime.inputs.images import ImageFile
from edge_runtime.shapes import canvas_shape, layout_for, tile_corners
from edge_runtime.view import cut
from edge_runtime.windows import window_grid


@dataclass(frozen=True)
class Canvas:
    pixels: np.ndarray  # (height, width, 3) uint8 BGR
    layout: Layout
    size: Shape  # Of the frame, or the part of one, that it was made from.
    origin: tuple[int, int] = (0, 0)  # That part's x and y.

    @classmethod
    def of(
        cls, frame: np.ndarray, shapes: Sequence[Shape], size: Shape | None = None, box: Box | None = None
    ) -> "Canvas":
        """From all of an 8-bit grey or BGR frame, or from `box`. The frame had `size`, if it has been shrunk."""
        size = size or (frame.shape[0], frame.shape[1])
        x, y, width, height = box = box or (0, 0, size[1], size[0])
        layout = layout_for((height, width), shapes)
        pixels = resize(cut(frame, box, size), canvas_shape((height, width), layout))
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels
        return cls(pixels, layout, (height, width), (x, y))

    @classmethod
    def stored(cls, store: Store, photo: StoredPhoto) -> "Canvas":
        pixels = cv2.imdecode(np.frombuffer(store.read(photo.copy), np.uint8), cv2.IMREAD_COLOR)
        return cls(np.asarray(pixels), photo.layout, photo.size, photo.origin)

    @property
    def box(self) -> Box:
        return *self.origin, self.size[1], self.size[0]

    def tiles(self) -> list[np.ndarray]:
        """Each is an embedder's input: (1, height, width, 3) uint8."""
        (height, width), corners = self.layout.tile, tile_corners(self.pixels.shape[:2], self.layout)
        return [np.ascontiguousarray(self.pixels[None, y : y + height, x : x + width]) for y, x in corners]

    def window_box(self, window: int, in_frame: bool = False) -> Box:
        """Where a window, counted through all tiles, lies on the canvas, or in the frame's own pixels."""
        boxes, own = window_grid(self.layout.tile).boxes, self.pixels.shape[:2]
        tile, number = divmod(window, len(boxes))
        corners = boxes[number].reshape(2, 2) * self.layout.tile[::-1] + tile_corners(own, self.layout)[tile][::-1]
        corners = corners / own[::-1] * self.size[::-1] + self.origin if in_frame else corners
        left, top, right, bottom = corners.round().astype(int).ravel().tolist()
        return left, top, max(right - left, 1), max(bottom - top, 1)

    def grey(self) -> np.ndarray:
        return self._grey

    @cached_property
    def _grey(self) -> np.ndarray:
        return cv2.cvtColor(self.pixels, cv2.COLOR_BGR2GRAY)

    def colour(self) -> tuple[float, float, float]:
        return measure_colour(*cv2.mean(self.pixels)[:3])

    def exposure(self) -> float:
        """The mean grey level, from 0 to 255."""
        return cv2.mean(self.grey())[0]

    def sharpness(self, step: int = 1) -> float:
        """The standard deviation of the Laplacian of every `step`th pixel, in grey levels."""
        return cv2.meanStdDev(cv2.Laplacian(self.grey()[::step, ::step], cv2.CV_16S))[1].item()


def decode_for(file: ImageFile, shapes: Sequence[Shape], box: Box | None = None) -> np.ndarray:
    """The file's frame, already shrunk where its decoder can do the halvings that `resize` would do to `box`."""
    size = (box[3], box[2]) if box else file.size
    height, width = canvas_shape(size, layout_for(size, shapes))
    return file.decode(min(size[0] / height, size[1] / width) / 2)


def resize(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Averages where it shrinks, so that fine texture does not alias, and interpolates where it enlarges."""
    height, width = shape
    # Halving is many times faster than any other ratio. The last step stays wide enough to average well.
    while image.shape[0] >= 4 * height and image.shape[1] >= 4 * width:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    shrunk = min(width, image.shape[1]), min(height, image.shape[0])
    # At these ratios, interpolating to twice the size and halving averages alike, in a third of the time.
    # Beyond them it skips pixels, and a hairline's contrast would depend on where it lies.
    if all(1.8 <= each <= 2.5 for each in (image.shape[0] / height, image.shape[1] / width)):
        image = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    image = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
    return image if shrunk == (width, height) else cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC)
