"""Putting a gallery and its embedder into a bundle."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from edge_calibration.metrics import Accuracy
from edge_calibration.report import Report
from edge_calibration.splits import sample_rows
from edge_export.cascade import add_cascade, wants_cascade
from edge_export.graphs import Source
from edge_export.models import store_model
from edge_export.precisions import Precisions
from edge_export.working_size import choose_working_size, working_sizes
from edge_galleries.arrays import Arrays
from edge_galleries.bundle import Bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import Edit, Manifest, Patches, Precision, StoredPhoto, View
from edge_galleries.settings import AnomalySetting
from edge_galleries.writer import Writer
from edge_runtime.anomaly.fitting import good_labels
from edge_runtime.canvas import Canvas
from edge_runtime.embedding import EMBEDDER
from edge_runtime.engines.choice import choose
from edge_runtime.engines.network import Network
from edge_runtime.gallery.accuracy import with_both_stages
from edge_runtime.gallery.amending import with_depth
from edge_runtime.gallery.fitting import Division, divide, fit_gallery
from edge_runtime.gallery.gating import GalleryExam
from edge_runtime.gallery.intake import Intake
from edge_runtime.gallery.jitter import add_jitter, shaken_features
from edge_runtime.gallery.replay import plan_replay
from edge_runtime.gallery.reporting import build_report
from edge_runtime.gallery.vectors import add_vectors, fresh_features
from edge_runtime.inputs.depth import gallery_depth
from edge_runtime.inputs.listing import Photo

# For each shape. In crops mode one input is already some fifty images.
_CALIBRATION_INPUTS = {"pooled": 48, "crops": 3}


def export_gallery(
    writer: Writer,
    source: Source,
    listed: Sequence[Photo],
    view: View,
    patches: Patches | None,
    precision: Precision | None,
    unknown_rate: float,
    edits: Sequence[Edit],
    good: Sequence[str] = (),
    false_alarms: float = AnomalySetting().false_alarms,
    cascade: bool | None = None,
) -> tuple[Report, list[str]]:
    """A report whose manifest is a draft, and what became of the edits. `view.bit_depth` is the user's --bit-depth."""
    intake = Intake(listed, view)
    bits = gallery_depth([original.photo.path for original in intake.originals], view.bit_depth)
    # Before anything is chosen, so that the settings, the gate and the report are of the gallery that will run.
    replay = plan_replay(writer, edits, {each.sha256: each.photo for each in intake.originals}, intake.view)
    intake.amend(replay.gone, replay.originals)
    if good := good_labels(good, [original.photo.label for original in intake.originals]):
        if patches == "crops":
            raise InputError("--good finds defects in the feature map, so it cannot go with --patches crops.")
        source = source.with_cells()
    options = working_sizes(source, [original.size for original in intake.originals], patches)
    photos = intake.store(writer, options[0].shapes, bits)
    division = divide(writer, _marked(photos, source))
    size = choose_working_size(writer, source, options, intake.originals, photos, division, bits)
    if size != options[0]:
        photos = intake.store(writer, size.shapes, bits, all_or_none=True)

    fp32 = choose(writer, store_model(writer, source, size.patches, size.shapes))
    photos = add_jitter(fp32, add_vectors(writer, fp32, _marked(photos, source)), division)
    anomaly = AnomalySetting(false_alarms) if good else None
    recognition, validation, check = fit_gallery(
        writer, photos, division, unknown_rate, good, anomaly, lambda row: shaken_features(fp32, photos[row])
    )

    def accuracy(network: Network) -> Accuracy | None:
        if not (trial := validation.held_out):
            return None
        answers = validation.answers(trial, lambda row: fresh_features(network, photos[row]))
        return Accuracy.of(answers.scores, trial.labels)

    inputs = [_calibration_inputs(fp32, shape, photos, division) for shape in range(len(size.shapes))]
    model, variants = Precisions(writer, fp32, GalleryExam(photos, lambda: validation), inputs, accuracy).add(precision)
    view = with_depth(replace(intake.view, bit_depth=bits), replay.originals)
    draft = Manifest(view=view, models={EMBEDDER: model}, recognition=recognition, edits=tuple(replay.edits))
    notes = list(_notes(photos, source))
    report = build_report(Bundle(writer.root, draft), recognition, division, validation, variants, intake, notes)
    if wants_cascade(writer, source, model, cascade):
        report = add_cascade(writer, report, validation, division.plan, inputs, precision, asked=bool(cascade))
        assert report.manifest.recognition
        recognition = with_both_stages(writer, report.manifest.recognition, check)
        report = dataclasses.replace(report, manifest=replace(report.manifest, recognition=recognition))
    return report, [*replay.done, *replay.warnings]


def _calibration_inputs(fp32: Network, shape: int, photos: Sequence[StoredPhoto], division: Division) -> list[Arrays]:
    """Held-out photos are not among them. The probes are, or a grey gallery's ranges would clip their colours."""
    pool, count = division.plan.held_out.reference, _CALIBRATION_INPUTS[fp32.model.patches]
    rows = pool[np.array([photos[row].layout.shape for row in pool]) == shape]
    if len(rows):  # Asking for five times as many lets every photo be of another class.
        rows = rows[sample_rows(division.labels[rows], division.parts.groups[rows], 5 * count)]
    canvases = (Canvas.stored(fp32.store, photos[row]) for row in np.random.default_rng(0).permutation(rows)[:count])
    return [*({"image": canvas.tiles()[0]} for canvas in canvases), *fp32.probes(shape).inputs]


def _marked(photos: list[StoredPhoto], source: Source) -> list[StoredPhoto]:
    """Marks those that the embedder learned. Where its checkpoint does not say, that is all but the val split."""
    if source.trained_on is not None:
        return [
            replace(photo, learned=photo.sha256 in source.trained_on, tuned=photo.sha256 in source.tuned_on)
            for photo in photos
        ]
    is_split = any(photo.split == "val" for photo in photos)
    return [replace(photo, learned=is_split and photo.split != "val") for photo in photos]


def _notes(photos: list[StoredPhoto], source: Source) -> Iterator[str]:
    yield from source.assumptions
    if source.trained_on is None and not any(photo.split == "val" for photo in photos):
        yield (
            "If the checkpoint was trained on these photos, the accuracy and the confidence are optimistic, and more "
            "known frames will be unknown. Put photos that it has not seen in a val split."
        )
