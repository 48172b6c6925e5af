"""A bundle's gallery in memory."""

import contextlib
import logging
import os
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np

from edge_calibration.cells import CellIndex
from edge_calibration.features import SCALES, Features, Gallery
from edge_calibration.patches import gallery_patches
from edge_calibration.projection import Projection
from edge_calibration.recogniser import Recogniser, fitted_projection
from edge_calibration.votes import INDEXERS, Index, PatchVotes
from edge_galleries.arrays import Arrays, unpack
from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.manifest import Recognition, StoredPhoto
from edge_galleries.patch_index import PatchIndex
from edge_runtime.anomaly.fitting import read_gallery
from edge_runtime.engines.contract import installed_version
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.machine import one_blas_thread

log = logging.getLogger(__name__)

SEARCH = "search"  # The kind of cache entry.
# Each version has its own indexes. Beyond those last used, the cache keeps no more than this.
_KEPT_BYTES = 2**30
_KEPT_FILES = 3 * (2 + 2 * len(SCALES))  # Those of three versions.
_GRAPH = ".hnsw"

Search = tuple[list[Index], Arrays]  # For each scale, an index and its `origins`; and the `wholes`.


def class_numbers(photos: Sequence[StoredPhoto], names: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[photo.label] for photo in photos])


def load_gallery(store: Store, recognition: Recognition) -> Gallery:
    known = itemgetter("groups", "alike", "jitter")(unpack(store.read(recognition.arrays)))
    bare = Gallery([], class_numbers(recognition.photos, recognition.labels), *known)
    return read_gallery(store, recognition.photos, bare, recognition.good, recognition.settings.anomaly)


def load_recogniser(store: Store, recognition: Recognition) -> Recogniser:
    """The patch indexes are built on first use, and cached outside the bundle."""
    fitted, labels = unpack(store.read(recognition.arrays)), class_numbers(recognition.photos, recognition.labels)
    projection = fitted_projection(fitted, "window")
    # By content, so that a version that returns under a new number finds its indexes.
    files, settings = [(photo.vectors, photo.label) for photo in recognition.photos], recognition.settings
    entry = Entry(SEARCH, recognition.arrays, settings.votes, settings.index, files, installed_version("hnswlib"))
    if not (search := _read(entry, projection)):
        log.info("Building the patch indexes, once for this bundle and machine.")
        with one_blas_thread():
            search = _build(store, recognition, projection, labels)
        _write(entry, search)
    indexes, arrays = search
    votes = PatchVotes(projection, indexes, [arrays[f"origins{scale}"] for scale in range(len(SCALES))], labels)
    return Recogniser(settings, labels, fitted, votes, arrays["wholes"])


def _build(store: Store, recognition: Recognition, projection: Projection, labels: np.ndarray) -> Search:
    """It runs beside live inspection, so it holds the unprojected windows of one photo at a time."""
    wholes = np.empty((len(labels), len(projection.centre)), np.float32)

    def read(row: int) -> Features:
        features = stored_features(store, recognition.photos[row])
        wholes[row] = features.whole
        return features

    patches = gallery_patches(projection, read, labels, recognition.settings.votes.merge)
    arrays = {f"origins{scale}": each.origins for scale, each in enumerate(patches)}
    # The largest first, and each scale's vectors are let go once its index holds them.
    indexes = [INDEXERS[recognition.settings.index](patches.pop().vectors) for _ in SCALES]
    return indexes[::-1], {**arrays, "wholes": wholes}


def _scale_entries(entry: Entry) -> list[Entry]:
    """Each index has its own, since an entry is in memory twice while it is read or written."""
    return [Entry(SEARCH, entry.path.name, scale) for scale in range(len(SCALES))]


def _read(entry: Entry, projection: Projection) -> Search | None:
    indexes: list[Index] = []
    for each in _scale_entries(entry)[::-1]:
        if (arrays := each.read()) is None:
            return None
        if "checksum" not in arrays:
            indexes.append(CellIndex(**arrays))
            continue
        graph = each.path.with_suffix(_GRAPH)
        try:
            indexes.append(PatchIndex.load(graph, projection.matrix.shape[1], int(arrays["checksum"])))
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(graph)
    return (indexes[::-1], arrays) if (arrays := entry.read()) else None


def _write(entry: Entry, search: Search) -> None:
    indexes, arrays = search
    try:
        for index, each in zip(indexes, _scale_entries(entry), strict=True):
            if isinstance(index, CellIndex):
                each.write(vars(index))
            else:
                each.write({"checksum": np.array(index.save(each.path.with_suffix(_GRAPH)))})
        entry.write(arrays)
        _forget_oldest(entry.path.parent)
    except OSError as error:
        log.debug("Not cached: %s", error)


def _forget_oldest(folder: Path) -> None:
    files, total = [(path, path.stat()) for path in folder.iterdir()], 0
    for number, (path, status) in enumerate(sorted(files, key=lambda file: -file[1].st_mtime_ns)):
        total += status.st_size
        if total > _KEPT_BYTES and number >= _KEPT_FILES:
            path.unlink()
