"""Gathering what a fit showed into a report."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from edge_calibration.findings import slip_through, suspects
from edge_calibration.metrics import Accuracy
from edge_calibration.report import Report, SuspectPhoto, VariantRow
from edge_calibration.scorecard import score
from edge_calibration.validation import LEAST_QUERIES, Validation
from edge_galleries.bundle import Bundle
from edge_galleries.manifest import Recognition
from edge_runtime.anomaly.fitting import mark_notes
from edge_runtime.canvas import Canvas
from edge_runtime.gallery.fitting import Division
from edge_runtime.gallery.intake import Intake
from edge_runtime.gallery.strays import stray_notes
from edge_runtime.machine import processor_name

_NAMES_SHOWN = 10


def build_report(
    bundle: Bundle,
    recognition: Recognition,
    division: Division,
    validation: Validation,
    variants: list[VariantRow],
    intake: Intake,
    notes: Sequence[str] = (),
) -> Report:
    trials = [trial for trial in (validation.choosing, validation.held_out) if trial]
    answers = [validation.answers(trial) for trial in trials]
    rows = np.concatenate([np.zeros(0, int), *(trial.rows for trial in trials)])
    labels, held_out = division.labels[rows], None
    if validation.held_out and len(division.names) > 1:
        parts = len(np.unique(division.parts.groups[validation.held_out.rows]))
        held_out = score(answers[-1], validation.held_out.labels, division.names, parts)
    doubtful = []
    for suspect in suspects(answers, labels, rows) if trials else ():
        photo = recognition.photos[suspect.row]
        jpeg = cv2.imencode(".jpg", Canvas.stored(bundle, photo).tiles()[0][0])[1].tobytes()
        doubtful.append(SuspectPhoto(photo.name, suspect, jpeg))
    return Report(
        manifest=bundle.manifest,
        processor=processor_name(),
        held_out=held_out,
        cross_validated=Accuracy.of(answers[0].scores, trials[0].labels).macro if validation.choosing else None,
        variants=variants,
        slips=slip_through(answers, labels, recognition.settings.unknown_threshold) if trials else [],
        suspects=doubtful,
        notes=[
            *notes,
            *_alarms(recognition, division, validation),
            *stray_notes(recognition.photos, validation.gallery, rows, answers),
            *intake.notes,
            *_notes(bundle, recognition, division, validation),
        ],
        left_out=intake.left_out(),
    )


def _alarms(recognition: Recognition, division: Division, validation: Validation) -> Iterator[str]:
    """How the anomaly threshold did on the held-out photos, which had no part in setting it."""
    if not (setting := recognition.settings.anomaly):
        return
    said = f"Defects are found with a threshold set for {100 * setting.false_alarms:g}% false alarms."
    if trial := validation.held_out:
        over = np.asarray(validation.answers(trial).anomaly) > 1
        good = np.isin(division.names, recognition.good)[trial.labels]
        kinds = ((good, "good"), (~good, "defective"))
        counts = [f"{over[rows].sum()} of {rows.sum()} {kind}" for rows, kind in kinds if rows.any()]
        said += f" Of the held-out photos, {' and '.join(counts)} ones are over it."
    yield said
    yield from mark_notes(recognition.photos, validation.gallery)
    parts = len(np.unique(division.parts.groups[np.isin(division.names, recognition.good)[division.labels]]))
    if parts * setting.false_alarms < 1:
        needed = round(1 / setting.false_alarms)
        yield f"With {parts} good part(s), that threshold is an estimate. It takes {needed} to measure it."


def _notes(bundle: Bundle, recognition: Recognition, division: Division, validation: Validation) -> Iterator[str]:
    """What could not be validated, and what makes the figures optimistic."""
    names, labels, parts = division.names, division.labels, division.parts
    if bits := bundle.manifest.view.bit_depth:
        yield f"16-bit photos were read as {bits}-bit. --bit-depth overrides this."
    if parts.inferred:
        yield f"{parts.inferred} near-duplicate photo(s) were kept with their like in validation."
    if parts.alike:
        yield (
            f"All photos of {_listed(names, parts.alike)} are near-duplicates, which leaves one group. They were "
            "validated photo by photo, so the accuracy is optimistic. Add photos of other parts."
        )
    if len(names) == 1:
        yield "With one class there is no accuracy to validate: a frame is either that class or unknown."
    counts = np.bincount(np.unique(np.stack([labels, parts.groups]), axis=1)[0])
    if len(single := np.flatnonzero(counts == 1)):
        yield f"Not validated, with only one photo or part: {_listed(names, single)}."
    stated = np.isin(np.arange(len(names)), labels[division.plan.held_out.queries])
    if len(names) > 1 and len(unstated := np.flatnonzero(~stated & (counts > 1))):
        yield f"Not in the validated accuracy, with no photo that could be held out: {_listed(names, unstated)}."
    if len(division.plan.queries) < LEAST_QUERIES:
        yield "There are too few photos to validate the confidence, so it is not calibrated."
    if validation.settings.unknown_rate and not validation.threshold_measured:
        yield "There are too few distinct photos to validate the unknown threshold, so it is a default."
    learned = np.array([photo.learned for photo in recognition.photos])
    if learned[division.plan.queries].any():
        yield (
            "The embedder was trained on every part in the gallery, so the accuracy and the confidence are optimistic, "
            "and more known frames will be unknown. Add photos that it has not seen."
        )
    elif learned.any():
        yield f"Validation asked about none of the {learned.sum()} photo(s) taken as the embedder's training set."


def _listed(names: Sequence[str], numbers: Sequence[int] | np.ndarray) -> str:
    more = f" and {len(numbers) - _NAMES_SHOWN} more" if len(numbers) > _NAMES_SHOWN else ""
    return ", ".join(repr(names[number]) for number in numbers[:_NAMES_SHOWN]) + more
