"""How far a camera's own small changes move a photo's vector.

On a plain surface the network sees little but sensor noise, so a gallery from one day lies far closer together
than tomorrow's frames will. No frame this near to a class is called unknown.
"""

from collections.abc import Sequence
from dataclasses import replace as with_fields

import cv2
import numpy as np
from msgspec.structs import replace

from edge_calibration.features import Features
from edge_galleries.arrays import Arrays
from edge_galleries.cache import Entry
from edge_galleries.manifest import StoredPhoto
from edge_runtime.canvas import Canvas
from edge_runtime.embedding import canvas_features
from edge_runtime.engines.network import Network
from edge_runtime.gallery.fitting import Division
from edge_runtime.gallery.vectors import fresh_features
from edge_runtime.progress import track

_MANY_CLASSES = 100  # Past this, one photo of each is tried, and not two.


def add_jitter(network: Network, photos: Sequence[StoredPhoto], division: Division) -> list[StoredPhoto]:
    """The photos, with `jitter` measured on the first and last of each class that is not held out."""
    pool = division.plan.held_out.reference
    ends = [0] if len(division.names) > _MANY_CLASSES else [0, -1]
    rows = {int(row) for label in range(len(division.names)) for row in pool[division.labels[pool] == label][ends]}
    return _measured(network, photos, rows)


def add_new_jitter(network: Network, kept: Sequence[StoredPhoto], added: Sequence[StoredPhoto]) -> list[StoredPhoto]:
    """`added`, with `jitter` measured on the first and last of each class that has none among the `kept` photos."""
    measured = {photo.label for photo in kept if photo.jitter}
    wanted = [(photo.label, row) for row, photo in enumerate(added) if photo.label not in measured]
    lasts = dict(wanted)
    return _measured(
        network, added, {*dict(reversed(wanted)).values(), *(lasts.values() if len(lasts) <= _MANY_CLASSES else ())}
    )


def shaken_features(network: Network, photo: StoredPhoto) -> list[Features]:
    canvas = Canvas.stored(network.store, photo)
    return [canvas_features(network, with_fields(canvas, pixels=each)) for each in _shaken(canvas.pixels)]


def _measured(network: Network, photos: Sequence[StoredPhoto], rows: set[int]) -> list[StoredPhoto]:
    found = {row: _jitter(network, photos[row]) for row in track(sorted(rows), len(rows), "Trying camera noise")}
    return [replace(photo, jitter=found.get(row, 0.0)) for row, photo in enumerate(photos)]


def _jitter(network: Network, photo: StoredPhoto) -> float:
    def measure() -> Arrays:
        whole = fresh_features(network, photo).whole
        return {"jitter": np.array(max(0.0, *(1 - whole @ copy.whole for copy in shaken_features(network, photo))))}

    return float(Entry("jitter", network.variant.graphs[photo.layout.shape], photo.copy).get(measure)["jitter"])


def _shaken(pixels: np.ndarray) -> list[np.ndarray]:
    """Both are shifted. One is softer, darker and compressed, and the other brighter and noisier."""
    moved = np.pad(pixels[3:, 3:], ((0, 3), (0, 3), (0, 0)), "reflect")
    soft = cv2.convertScaleAbs(cv2.GaussianBlur(moved, (0, 0), 0.5), alpha=0.95)
    compressed = cv2.imdecode(cv2.imencode(".jpg", soft, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_COLOR)
    noise = 1.5 * np.random.default_rng(0).standard_normal((*pixels.shape[:2], 1))
    return [np.asarray(compressed), (1.05 * moved + noise).round().clip(0, 255).astype(np.uint8)]
