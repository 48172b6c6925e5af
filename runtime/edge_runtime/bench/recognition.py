"""How often a bundle names the right surface, on photos as they are and disturbed."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.cascade import Guesses
from edge_calibration.metrics import Accuracy
from edge_calibration.recogniser import Answers, Evidence, weigh
from edge_calibration.scorecard import Scorecard, score
from edge_galleries.errors import InputError
from edge_runtime.bench.perturbations import PERTURBATIONS
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.inputs.images import ImageFile, read_file
from edge_runtime.inputs.listing import Photo
from edge_runtime.inspector import Inspector
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track
from edge_runtime.recognition import Surfaces
from edge_runtime.view import cut, tile_boxes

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
class RecognitionFigures(Scorecard):
    engine: str
    perturbations: dict[str, Disturbed]
    foreign: Foreign | None
    in_gallery: int  # Photos that are in the gallery, or of a part that is. They make the figures optimistic.
    first_stage: float | None  # The share of the photos that a cascade's first stage answered.


def measure_recognition(
    inspector: Inspector, surfaces: Surfaces, listed: Sequence[Photo], perturb: bool, failures: list[str]
) -> RecognitionFigures | None:
    """Each tile counts as a photo. None if no label is the bundle's. Adds to `failures` the photos not inspected."""
    numbers = {label: number for number, label in enumerate(inspector.labels)}
    if not any(photo.label in numbers for photo in listed):
        return None
    listed, changes = [photo for photo in listed if photo.label], PERTURBATIONS if perturb else {}
    recognition, shapes = surfaces.gallery, surfaces.network.model.shapes
    depth = inspector.new_depth(peers=[photo.path for photo in listed])

    def prepare(photo: Photo) -> tuple[str, list[list[Canvas]]] | InputError:
        try:
            data = read_file(photo.path)
            file = ImageFile(data, str(photo.path))
            boxes = tile_boxes(inspector.view, file.size, photo.name)
            frame = depth.to_8_bits(decode_for(file, shapes, boxes[0]))
        except InputError as error:
            return error
        tiles = [
            [Canvas.of(each, shapes, (box[3], box[2])) for each in (tile, *(way(tile) for way in changes.values()))]
            for box, tile in ((box, cut(frame, box, file.size)) for box in boxes)
        ]
        return hashlib.sha256(data).hexdigest(), tiles

    stored = {photo.sha256 for photo in recognition.photos}
    parts = {(photo.label, photo.group) for photo in recognition.photos if photo.group}
    read, evidence, guessed, in_gallery = [], [], [], 0
    for prepared, photo in zip(track(prefetch(prepare, listed), len(listed), "Inspecting"), listed, strict=True):
        if isinstance(prepared, InputError):
            failures.append(str(prepared))
            continue
        in_gallery += prepared[0] in stored or (photo.label, photo.group) in parts
        for views in prepared[1]:
            given = [surfaces.recognise([each]) for each in surfaces.embed(views)]
            guesses = surfaces.guess(views)
            try:
                surfaces.check_quality(views[:1], guesses if guesses and guesses.sure[0] else given[0])
            except InputError as error:
                failures.append(f"{photo.name}: {error}")
                continue
            read.append(photo)
            evidence.append([each.evidence for each in given])
            guessed += [guesses] if guesses else []
    known = [row for row, photo in enumerate(read) if photo.label in numbers]
    if not known:
        return None
    if in_gallery:
        log.warning("%d photo(s), or their parts, are in the gallery, so these figures are optimistic.", in_gallery)

    def answers(rows: list[int], view: int = 0) -> Answers:
        joined = Evidence.join([evidence[row][view] for row in rows])
        large = weigh(joined, recognition.settings, surfaces.recogniser.class_sizes)
        return Guesses.join([guessed[row] for row in rows], slice(view, view + 1)).over(large) if guessed else large

    labels = np.array([numbers[read[row].label] for row in known])
    disturbed = {name: answers(known, view) for view, name in enumerate(changes, 1)}
    others = [row for row, photo in enumerate(read) if photo.label not in numbers]
    foreign_labels = sorted({read[row].label for row in others})
    count = len({read[row].group or read[row] for row in known})
    return RecognitionFigures(
        **vars(score(answers(known), labels, inspector.labels, count)),
        engine=str(surfaces.network),
        perturbations={
            name: Disturbed(**vars(Accuracy.of(each.scores, labels)), unknown_rate=float(each.unknown.mean()))
            for name, each in disturbed.items()
        },
        foreign=Foreign(foreign_labels, len(others), float(answers(others).unknown.mean())) if others else None,
        in_gallery=in_gallery,
        first_stage=float(np.mean([guessed[row].sure[0] for row in known])) if guessed else None,
    )
