"""A bundle's gallery in memory."""

import logging
from operator import itemgetter

from edge_calibration.features import Gallery
from edge_calibration.recogniser import Recogniser, build_search
from edge_galleries.arrays import Arrays, unpack
from edge_galleries.bundle import Bundle
from edge_galleries.cache import Entry
from edge_runtime.engines.contract import installed_version
from edge_runtime.gallery.fitting import class_numbers
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.machine import one_blas_thread

log = logging.getLogger(__name__)


def load_gallery(bundle: Bundle) -> Gallery:
    recognition = bundle.manifest.recognition
    return Gallery(
        [stored_features(bundle, photo) for photo in recognition.photos],
        class_numbers(recognition.photos, recognition.labels),
        *itemgetter("groups", "alike", "jitter")(unpack(bundle.read(recognition.arrays))),
    )


def load_recogniser(bundle: Bundle) -> Recogniser:
    """The patch indexes are built on first use, and cached outside the bundle."""
    recognition = bundle.manifest.recognition
    fitted = unpack(bundle.read(recognition.arrays))

    def build() -> Arrays:
        log.info("Building the patch indexes, once for this bundle and machine.")
        with one_blas_thread():
            return build_search(load_gallery(bundle), fitted)

    search = Entry("search", bundle.manifest.id, installed_version("hnswlib")).get(build)
    return Recogniser(recognition.settings, class_numbers(recognition.photos, recognition.labels), fitted, search)
