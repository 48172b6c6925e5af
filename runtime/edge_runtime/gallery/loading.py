"""A bundle's gallery in memory."""

import logging
from operator import itemgetter

from edge_calibration.features import Gallery
from edge_calibration.recogniser import Recogniser, build_search
from edge_galleries.arrays import Arrays, unpack
from edge_galleries.bundle import Bundle, Store
from edge_galleries.cache import Entry
from edge_galleries.manifest import Recognition
from edge_runtime.engines.contract import installed_version
from edge_runtime.gallery.fitting import class_numbers
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.machine import one_blas_thread

log = logging.getLogger(__name__)


def load_gallery(store: Store, recognition: Recognition) -> Gallery:
    return Gallery(
        [stored_features(store, photo) for photo in recognition.photos],
        class_numbers(recognition.photos, recognition.labels),
        *itemgetter("groups", "alike", "jitter")(unpack(store.read(recognition.arrays))),
    )


def load_recogniser(bundle: Bundle, recognition: Recognition) -> Recogniser:
    """The patch indexes are built on first use, and cached outside the bundle."""
    fitted = unpack(bundle.read(recognition.arrays))

    def build() -> Arrays:
        log.info("Building the patch indexes, once for this bundle and machine.")
        with one_blas_thread():
            return build_search(load_gallery(bundle, recognition), fitted)

    search = Entry("search", bundle.manifest.id, installed_version("hnswlib")).get(build)
    return Recogniser(recognition.settings, class_numbers(recognition.photos, recognition.labels), fitted, search)
