"""Fitting a gallery for an export, and refitting it after an edit."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import cv2
import numpy as np

from edge_calibration.features import Gallery, rows_by
from edge_calibration.findings import suspects
from edge_calibration.parts import THUMBNAIL, Parts, find_parts
from edge_calibration.recogniser import fit_arrays
from edge_calibration.refitting import revalidate
from edge_calibration.splits import Plan, plan_validation, queries_of
from edge_calibration.validation import Validation, validate
from edge_galleries.arrays import Arrays, pack, unpack
from edge_galleries.bundle import Store
from edge_galleries.manifest import Recognition, StoredPhoto
from edge_galleries.settings import AnomalySetting, Settings
from edge_galleries.writer import Writer
from edge_runtime.anomaly.fitting import Shake, mark_notes, read_gallery
from edge_runtime.canvas import Canvas
from edge_runtime.embedding import EMBEDDER
from edge_runtime.gallery.accuracy import CrossCheck, class_accuracy, folds_for, with_both_stages
from edge_runtime.gallery.first_stage import with_cascade
from edge_runtime.gallery.loading import class_numbers
from edge_runtime.gallery.strays import stray_notes
from edge_runtime.inputs.names import natural_key
from edge_runtime.machine import one_blas_thread

log = logging.getLogger(__name__)

Identity = tuple[str, str, tuple[int, int], str | None]


@dataclass(frozen=True)
class Division:
    """A gallery's classes, its physical parts, and the folds that keep those parts whole."""

    names: tuple[str, ...]
    labels: np.ndarray  # (photos,) index into `names`
    parts: Parts
    plan: Plan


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


def divide(store: Store, photos: Sequence[StoredPhoto]) -> Division:
    names, labels = _classes(photos)
    parts = _parts(store, photos, labels, [photo.group for photo in photos])
    return Division(names, labels, parts, plan_for(photos, labels, parts.groups))


def plan_for(photos: Sequence[StoredPhoto], labels: np.ndarray, groups: np.ndarray) -> Plan:
    marked, learned, tuned = np.array([(photo.split == "val", photo.learned, photo.tuned) for photo in photos]).T
    return plan_validation(labels, groups, marked, learned, tuned)


def fit_gallery(
    writer: Writer,
    photos: Sequence[StoredPhoto],
    division: Division,
    unknown_rate: float,
    good: Sequence[str] = (),
    anomaly: AnomalySetting | None = None,
    shake: Shake | None = None,
) -> tuple[Recognition, Validation, CrossCheck]:
    """Chooses every setting by validation, and then fits on all the photos, which must have their vectors."""
    bare = _bare(photos, division.labels, division.parts.groups, division.parts.alike)
    gallery = read_gallery(writer, photos, bare, good, anomaly, shake)
    log.info("Choosing the settings by cross-validation.")
    with one_blas_thread():
        validation = validate(gallery, division.plan, unknown_rate)
        check = CrossCheck.run(photos, gallery, validation.settings)
        return _store(writer, photos, gallery, validation.settings, check, good, turnover=0), validation, check


def refit_gallery(writer: Writer, photos: Sequence[StoredPhoto], before: Recognition) -> Refit:
    """Brings all that was fitted up to date with `photos`, from their stored vectors."""
    fitted, (names, labels) = unpack(writer.read(before.arrays)), _classes(photos)
    old, new = set(map(_identity, before.photos)), set(map(_identity, photos))
    # The settings are chosen again once as many photos or classes have come and gone as the gallery holds.
    turnover = float(fitted.get("turnover", 0)) + max(_change(old, new), _change(set(before.labels), set(names)))
    choose = turnover >= 1
    if choose:
        log.info("The gallery has changed so much that its settings are chosen again.")
    bare = _bare(photos, labels, *_regroup(writer, photos, before, fitted, {each[0] for each in old ^ new}))
    gallery = read_gallery(writer, photos, bare, before.good, before.settings.anomaly)
    folds = folds_for(photos, gallery, urgent=[_identity(photo) not in old for photo in photos])
    with one_blas_thread():
        settings, answers = revalidate(gallery, folds, before.settings, choose=choose)
        check, rows = CrossCheck(folds, answers), queries_of(folds)
        recognition = _store(writer, photos, gallery, settings, check, before.good, 0 if choose else turnover)
        if before.cascade:
            recognition = with_both_stages(writer, with_cascade(writer, recognition, folds, answers), check)
    added = {each[1] for each in new - old}
    for note in (
        *mark_notes(photos, gallery, added),
        *stray_notes(photos, gallery, rows, [answers] if answers else [], added),
    ):
        log.warning("%s", note)
    right = class_accuracy(writer, recognition)
    marks = ([right[row] for row in own if right[row] is not None] for own in rows_by(labels))
    return Refit(
        recognition,
        {name: each.count(True) / len(each) if each else None for name, each in zip(names, marks, strict=True)},
        [
            Lookalike(photos[each.row], names[each.looks_like], each.score, each.own_score)
            for each in (suspects([answers], labels[rows], rows, len(rows)) if answers else ())
        ],
    )


def _classes(photos: Sequence[StoredPhoto]) -> tuple[tuple[str, ...], np.ndarray]:
    # Names that sort alike, as 01 and 1 do, must not fall in a set's order.
    names = tuple(sorted(sorted({photo.label for photo in photos}), key=natural_key))
    return names, class_numbers(photos, names)


def _identity(photo: StoredPhoto) -> Identity:
    return photo.label, photo.sha256, photo.origin, photo.group


def _change(old: set[Any], new: set[Any]) -> float:
    return len(old ^ new) / min(len(old), len(new))


def _parts(store: Store, photos: Sequence[StoredPhoto], labels: np.ndarray, stated: Sequence[Hashable]) -> Parts:
    def thumbnail(row: int) -> np.ndarray:
        return cv2.resize(Canvas.stored(store, photos[row]).grey(), THUMBNAIL, interpolation=cv2.INTER_AREA)

    return find_parts(labels, stated, thumbnail, [photo.sha256 for photo in photos])


def _regroup(
    store: Store, photos: Sequence[StoredPhoto], before: Recognition, fitted: Arrays, changed: set[str]
) -> tuple[np.ndarray, list[int]]:
    """The groups and `alike` classes that `divide` would find. It reads the photos of the `changed` classes alone."""
    names, labels = _classes(photos)
    known = dict(zip(map(_identity, before.photos), fitted["groups"].tolist(), strict=True))
    stated = [
        each.group if each.group is not None or each.label in changed else known[_identity(each)] for each in photos
    ]
    parts, alike = _parts(store, photos, labels, stated), set(compress(before.labels, fitted["alike"])) - changed
    return parts.groups, [*parts.alike, *(number for number, name in enumerate(names) if name in alike)]


def _bare(photos: Sequence[StoredPhoto], labels: np.ndarray, groups: np.ndarray, alike: list[int]) -> Gallery:
    """The gallery without its features."""
    jitter = np.zeros(labels.max() + 1)
    np.maximum.at(jitter, labels, [photo.jitter for photo in photos])
    # A class may have lost the photos that this was measured on.
    jitter[jitter == 0] = np.median(jitter[jitter > 0]) if jitter.any() else 0
    return Gallery([], labels, groups, np.isin(np.arange(len(jitter)), alike), jitter)


def _store(
    writer: Writer,
    photos: Sequence[StoredPhoto],
    gallery: Gallery,
    settings: Settings,
    check: CrossCheck,
    good: Sequence[str],
    turnover: float,
) -> Recognition:
    known = {"groups": gallery.groups, "alike": gallery.alike, "jitter": gallery.jitter}
    arrays = pack(
        {**fit_arrays(gallery, settings), **known, "right": check.marks(gallery.labels), "turnover": turnover}
    )
    names = _classes(photos)[0]
    # A label stays good without photos, since removing and adding is how a class's photos are replaced.
    return Recognition(EMBEDDER, names, tuple(photos), settings, writer.put("arrays", "npz", arrays), tuple(good))
