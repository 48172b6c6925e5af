"""How far a camera's own small changes move a photo's vector.

On a plain surface the network sees little but sensor noise, so a gallery from one day lies far closer together
than tomorrow's frames will. No frame this near to a class is called unknown.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace as with_fields
from statistics import median_low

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

_MANY_CLASSES = 100  # Past this, one photo of each is tried, and not three.


def add_jitter(network: Network, photos: Sequence[StoredPhoto], division: Division) -> list[StoredPhoto]:
    """The photos, with each class's `jitter` on one of them. Those that are held out are not tried."""
    return _measured(network, photos, division.plan.held_out.reference.tolist())


def add_new_jitter(network: Network, kept: Sequence[StoredPhoto], added: Sequence[StoredPhoto]) -> list[StoredPhoto]:
    """`added`, with a `jitter` for each class that has none among the `kept` photos."""
    measured = {photo.label for photo in kept if photo.jitter}
    return _measured(network, added, (row for row, photo in enumerate(added) if photo.label not in measured))


def shaken_features(network: Network, photo: StoredPhoto) -> list[Features]:
    canvas = Canvas.stored(network.store, photo)
    return [canvas_features(network, with_fields(canvas, pixels=each)) for each in _shaken(canvas.pixels)]


def _measured(network: Network, photos: Sequence[StoredPhoto], rows: Iterable[int]) -> list[StoredPhoto]:
    """Noise moves a blank or damaged photo so far that its class would take in every stranger.

    So those of middling sharpness are tried, and the middle one of their jitters counts.
    """
    classes = defaultdict(list)
    for row in sorted(rows, key=lambda row: photos[row].sharpness):
        classes[photos[row].label].append(row)
    reach, found = int(len(classes) <= _MANY_CLASSES), {}
    for own in track(classes.values(), len(classes), "Trying camera noise"):
        middle = len(own) // 2
        tried = own[max(middle - reach, 0) : middle + reach + 1]
        found[own[middle]] = median_low(_jitter(network, photos[row]) for row in tried)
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
