"""Which of a gallery's photos cross-validation gets right, on folds that let two versions be compared."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edge_calibration.features import Gallery
from edge_calibration.recogniser import Answers
from edge_calibration.refitting import cross_validate
from edge_calibration.screening import cross_guess
from edge_calibration.splits import Fold, queries_of, steady_folds
from edge_galleries.arrays import Arrays, pack, unpack
from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.manifest import Recognition, StoredPhoto
from edge_galleries.settings import Settings
from edge_galleries.writer import Writer
from edge_runtime.gallery.first_stage import small_gallery
from edge_runtime.gallery.loading import load_gallery
from edge_runtime.machine import one_blas_thread

_UNASKED = -1  # Beside 0 for wrong and 1 for right.


@dataclass(frozen=True)
class CrossCheck:
    folds: Sequence[Fold]
    answers: Answers | None  # The embedder's, for the folds' queries.

    @classmethod
    def run(cls, photos: Sequence[StoredPhoto], gallery: Gallery, settings: Settings) -> "CrossCheck":
        folds = folds_for(photos, gallery) if gallery.labels.any() else []
        return cls(folds, cross_validate(gallery, folds, settings) if folds else None)

    def marks(self, labels: np.ndarray) -> np.ndarray:
        """(photos,) as a bundle stores them."""
        right, rows = np.full(len(labels), _UNASKED, np.int8), queries_of(self.folds)
        if self.answers and labels.any():  # One class cannot be wrong.
            right[rows] = self.answers.scores.argmax(axis=1) == labels[rows]
        return right


def folds_for(photos: Sequence[StoredPhoto], gallery: Gallery, urgent: Sequence[bool] | None = None) -> list[Fold]:
    lots, learned = np.array([(zlib.crc32(photo.sha256.encode()), photo.learned) for photo in photos]).T
    return steady_folds(gallery.labels, gallery.groups, lots, learned > 0, np.array(urgent or [False] * len(photos)))


def with_both_stages(writer: Writer, recognition: Recognition, check: CrossCheck) -> Recognition:
    """With the marks of what a station answers, where a first stage takes some frames from the embedder."""
    if not (check.answers and recognition.cascade and (screening := recognition.cascade.screening)):
        return recognition
    small = small_gallery(writer, recognition)
    guesses = cross_guess(small, check.folds, recognition.settings, screening, small.wholes)
    right = CrossCheck(check.folds, guesses.over(check.answers)).marks(small.labels)
    arrays = pack({**unpack(writer.read(recognition.arrays)), "right": right})
    return replace(recognition, arrays=writer.put("arrays", "npz", arrays))


def class_accuracy(store: Store, recognition: Recognition) -> list[bool | None]:
    """For each of its photos, whether cross-validation gives the right label. None where it was not asked about."""

    def measure() -> Arrays:
        with one_blas_thread():
            gallery = load_gallery(store, recognition)
            return {"right": CrossCheck.run(recognition.photos, gallery, recognition.settings).marks(gallery.labels)}

    if "right" not in (arrays := unpack(store.read(recognition.arrays))):  # Format 1 did not store it.
        arrays = Entry("accuracy", recognition).get(measure)
    return [None if mark == _UNASKED else bool(mark) for mark in arrays["right"].tolist()]
