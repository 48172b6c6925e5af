"""Fitting a gallery: the one function behind every export and edit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_calibration.features import Gallery
from edge_calibration.parts import THUMBNAIL, Parts, find_parts
from edge_calibration.recogniser import fit_arrays
from edge_calibration.splits import Plan, plan_validation
from edge_calibration.validation import Trial, Validation, validate
from edge_galleries.arrays import pack
from edge_galleries.bundle import Store
from edge_galleries.manifest import Recognition, StoredPhoto
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas
from edge_runtime.embedding import EMBEDDER
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.inputs.names import natural_key
from edge_runtime.machine import one_blas_thread

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Division:
    """A gallery's classes, its physical parts, and the folds that keep those parts whole."""

    names: tuple[str, ...]
    labels: np.ndarray  # (photos,) index into `names`
    parts: Parts
    plan: Plan


def divide(store: Store, photos: Sequence[StoredPhoto]) -> Division:
    names = tuple(sorted({photo.label for photo in photos}, key=natural_key))
    labels = class_numbers(photos, names)

    def thumbnail(row: int) -> np.ndarray:
        return cv2.resize(Canvas.stored(store, photos[row]).grey(), THUMBNAIL, interpolation=cv2.INTER_AREA)

    parts = find_parts(labels, [photo.group for photo in photos], thumbnail, [photo.sha256 for photo in photos])
    return Division(names, labels, parts, plan_for(photos, labels, parts.groups))


def class_numbers(photos: Sequence[StoredPhoto], names: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[photo.label] for photo in photos])


def plan_for(photos: Sequence[StoredPhoto], labels: np.ndarray, groups: np.ndarray) -> Plan:
    marked, learned, tuned = np.array([(photo.split == "val", photo.learned, photo.tuned) for photo in photos]).T
    return plan_validation(labels, groups, marked, learned, tuned)


def fit_gallery(
    writer: Writer, photos: Sequence[StoredPhoto], division: Division, unknown_rate: float
) -> tuple[Recognition, Validation]:
    """Chooses every setting by validation, and then fits on all the photos, which must have their vectors."""
    log.info("Choosing the settings by cross-validation.")
    features = [stored_features(writer, photo) for photo in photos]
    alike, jitter = np.isin(np.arange(len(division.names)), division.parts.alike), np.zeros(len(division.names))
    np.maximum.at(jitter, division.labels, [photo.jitter for photo in photos])
    gallery = Gallery(features, division.labels, division.parts.groups, alike, jitter)
    with one_blas_thread():
        validation = validate(gallery, division.plan, unknown_rate)
        arrays = pack(
            {**fit_arrays(gallery, validation.settings), "groups": gallery.groups, "alike": alike, "jitter": jitter}
        )
    recognition = Recognition(
        EMBEDDER, division.names, tuple(photos), validation.settings, writer.put("arrays", "npz", arrays)
    )
    return recognition, validation


@dataclass(frozen=True)
class Lookalike:
    """A photo that the rest of the gallery puts in another class."""

    photo: StoredPhoto
    looks_like: str
    score: float
    own_score: float


@dataclass(frozen=True)
class Refit:
    recognition: Recognition
    accuracy: dict[str, float | None]  # By label. None where no photo of the class could be asked about.
    lookalikes: list[Lookalike]  # The clearest first.


def refit_gallery(writer: Writer, photos: Sequence[StoredPhoto], before: Recognition) -> Refit:
    """Brings all that was fitted up to date with `photos`, from their stored vectors."""
    recognition = fit_gallery(writer, photos, divide(writer, photos), before.settings.unknown_rate)[0]
    right = class_accuracy(writer, recognition)
    asked = {
        name: [each for each, photo in zip(right, photos, strict=True) if photo.label == name and each is not None]
        for name in recognition.labels
    }
    return Refit(recognition, {name: float(np.mean(each)) if each else None for name, each in asked.items()}, [])


def class_accuracy(store: Store, recognition: Recognition) -> list[bool | None]:
    """For each of its photos, whether cross-validation gives the right label. None where it was not asked about."""
    photos, division = recognition.photos, divide(store, recognition.photos)
    right: dict[int, bool] = {}
    if division.plan.folds and len(division.names) > 1:
        gallery = Gallery([stored_features(store, photo) for photo in photos], division.labels, division.parts.groups)
        trial = Trial(gallery, division.plan.folds, recognition.settings)
        scores = trial.weigh(trial.evidence(gallery.features.__getitem__), recognition.settings).scores
        right = dict(zip(trial.rows.tolist(), (scores.argmax(axis=1) == trial.labels).tolist(), strict=True))
    return [right.get(row) for row in range(len(photos))]
