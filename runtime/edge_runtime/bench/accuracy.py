"""How often a bundle is right on labelled photos, as they are and disturbed."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_calibration.metrics import Accuracy
from edge_calibration.recogniser import Answers, Evidence, weigh
from edge_calibration.scorecard import Scorecard, score
from edge_galleries.errors import InputError
from edge_runtime.bench.perturbations import PERTURBATIONS
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.embedding import canvas_features
from edge_runtime.inputs.images import ImageFile, read_file
from edge_runtime.inputs.listing import Photo, list_photos
from edge_runtime.inspector import Inspector
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Disturbed(Accuracy):
    unknown_rate: float


@dataclass(frozen=True)
class Foreign:
    """Photos of classes that the bundle lacks. They should be unknown, and count in no other figure."""

    labels: list[str]
    photos: int
    unknown_rate: float


@dataclass(frozen=True)
class AccuracyFigures(Scorecard):
    bundle: str
    engine: str
    perturbations: dict[str, Disturbed]
    foreign: Foreign | None
    in_gallery: int  # Photos that are in the gallery, or of a part that is. They make the figures optimistic.
    not_inspected: list[str]


def measure_accuracy(inspector: Inspector, photos: Path, perturb: bool = True) -> AccuracyFigures:
    """Where the photos have a test split, only that is used."""
    listed = list_photos(photos)
    if tests := [photo for photo in listed if photo.split == "test"]:
        log.info("Using the %d photo(s) of the test split.", len(tests))
        listed = tests
    numbers = {label: number for number, label in enumerate(inspector.labels)}
    if not any(photo.label in numbers for photo in listed):
        raise InputError(f"No label in {photos} is one of the bundle's, which start with {inspector.labels[0]!r}.")
    changes = PERTURBATIONS if perturb else {}
    recognition, shapes = inspector.bundle.manifest.recognition, inspector.network.model.shapes
    depth = inspector.new_depth(peers=[photo.path for photo in listed])

    def prepare(photo: Photo) -> tuple[str, list[Canvas]] | InputError:
        try:
            data = read_file(photo.path)
            file = ImageFile(data, str(photo.path))
            frame = depth.to_8_bits(decode_for(file, shapes))
        except InputError as error:
            return error
        views = [
            Canvas.of(each, shapes, file.size) for each in (frame, *(change(frame) for change in changes.values()))
        ]
        return hashlib.sha256(data).hexdigest(), views

    stored = {photo.sha256 for photo in recognition.photos}
    parts = {(photo.label, photo.group) for photo in recognition.photos if photo.group}
    read, evidence, failures, in_gallery = [], [], [], 0
    for prepared, photo in zip(track(prefetch(prepare, listed), len(listed), "Inspecting"), listed, strict=True):
        if isinstance(prepared, InputError):
            failures.append(str(prepared))
            continue
        read.append(photo)
        in_gallery += prepared[0] in stored or (photo.label, photo.group) in parts
        features = [canvas_features(inspector.network, view) for view in prepared[1]]
        evidence.append([inspector.recognise([each]).evidence for each in features])
    known = [row for row, photo in enumerate(read) if photo.label in numbers]
    if not known:
        raise InputError(f"No photo of the bundle's classes could be read. {failures[0]}")
    if in_gallery:
        log.warning("%d photo(s), or their parts, are in the gallery, so these figures are optimistic.", in_gallery)

    def answers(rows: list[int], view: int = 0) -> Answers:
        joined = Evidence.join([evidence[row][view] for row in rows])
        return weigh(joined, recognition.settings, inspector.recogniser.class_sizes)

    labels = np.array([numbers[read[row].label] for row in known])
    disturbed = {name: answers(known, view) for view, name in enumerate(changes, 1)}
    others = [row for row, photo in enumerate(read) if photo.label not in numbers]
    foreign_labels = sorted({read[row].label for row in others})
    return AccuracyFigures(
        **vars(score(answers(known), labels, inspector.labels, len({read[row].group or row for row in known}))),
        bundle=inspector.bundle.version,
        engine=str(inspector.network),
        perturbations={
            name: Disturbed(**vars(Accuracy.of(each.scores, labels)), unknown_rate=float(each.unknown.mean()))
            for name, each in disturbed.items()
        },
        foreign=Foreign(foreign_labels, len(others), float(answers(others).unknown.mean())) if others else None,
        in_gallery=in_gallery,
        not_inspected=failures,
    )
