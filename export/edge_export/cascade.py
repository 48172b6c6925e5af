"""Putting a small network in front of the embedder, where validation shows that it costs next to nothing."""

import dataclasses
from collections.abc import Sequence

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from edge_calibration.report import Report
from edge_calibration.scorecard import score
from edge_calibration.screening import LEAST_QUERIES, cross_guess
from edge_calibration.splits import Plan
from edge_calibration.validation import Validation
from edge_export.checkpoints import load_embedder
from edge_export.embedder import TorchEmbedder
from edge_export.graphs import Source, as_run, blank_image, to_onnx, weights_digest
from edge_export.models import store_graphs
from edge_export.modules import Normalise
from edge_export.onnx_files import pack_onnx
from edge_export.precisions import Precisions
from edge_export.probe_images import probe_images
from edge_export.variants.recipes import RECIPES
from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError
from edge_galleries.manifest import Model, Precision, Recognition
from edge_galleries.settings import Screening
from edge_galleries.writer import Writer
from edge_runtime.canvas import resize
from edge_runtime.engines.choice import choose
from edge_runtime.engines.probes import Probes
from edge_runtime.gallery.first_stage import MOST_PHOTOS, SMALL, add_small_vectors, small_gallery, with_cascade
from edge_runtime.gallery.first_stage_gating import FirstStageExam
from edge_runtime.shapes import shape_with_area

SMALL_MODEL = "mobilenetv3_large_100.ra_in1k"
_SIDE, _STRIDE = 224, 32  # The size that it was trained at. Even a smaller canvas is better enlarged to it.
# A GPU runs so small a network in FP32 as soon as it can be started.
_RECIPES = [recipe for recipe in RECIPES if "openvino" in recipe.engines]
_OUTPUTS = ("embedding",)
# An embedder with fewer bytes of weights is not much slower. Timing it would give two machines two bundles.
_LEAST_WEIGHTS = 60e6


class _Small(nn.Module):
    def __init__(self, embedder: TorchEmbedder) -> None:
        super().__init__()
        self.normalise, self.features = Normalise(embedder.mean, embedder.std), embedder.backbone

    def forward(self, image: Tensor) -> tuple[Tensor]:
        cells = self.features.forward_features(self.normalise(image))  # type: ignore[operator]
        # The root makes a pattern that covers the surface count for more than one strong spot.
        return (functional.normalize((cells * torch.rsqrt(cells.abs() + 1e-4)).mean(dim=(2, 3)), dim=-1),)


def wants_cascade(writer: Writer, source: Source, large: Model, asked: bool | None) -> bool:
    """`asked` is --cascade or --no-cascade. Whoever brings a file has not asked for a download, and must say so."""
    is_slow = (writer.root / large.variants[0].graphs[0].weights).stat().st_size > _LEAST_WEIGHTS
    return source.published and (is_slow or large.patches == "crops") if asked is None else asked


def add_cascade(
    writer: Writer,
    report: Report,
    validation: Validation,
    plan: Plan,
    inputs: Sequence[Sequence[Arrays]],
    precision: Precision | None,
    asked: bool,
) -> Report:
    """The report and its draft, with a first stage or with why there is none. The embedder calibrated on `inputs`."""
    draft, gallery = report.manifest, report.manifest.recognition
    assert gallery
    if reason := _ruled_out(gallery, plan):
        return _without(report, reason) if asked else report
    try:
        fp32 = choose(writer, _store_small(writer, draft.models[gallery.model]))
    except InputError as error:
        return _without(report, str(error))
    assert validation.choosing
    gallery = replace(gallery, photos=tuple(add_small_vectors(writer, fp32, gallery.photos)))
    gallery = with_cascade(writer, gallery, plan.folds, validation.answers(validation.choosing))
    if not (gallery.cascade and (screening := gallery.cascade.screening)):
        return _without(report, "In validation, a small network could safely answer too few of the photos.")
    pairs = zip(inputs, fp32.model.shapes, strict=True)
    resized = [[{"image": resize(each["image"][0], shape)[None]} for each in own] for own, shape in pairs]
    precisions = Precisions(writer, fp32, FirstStageExam(gallery, screening), resized, recipes=_RECIPES)
    model, rows = precisions.add("fp32" if precision == "fp32" else None)
    note = f"A first stage, {model.name}, answers {screening.share:.0%} of the cross-validation photos by itself."
    report = dataclasses.replace(
        report,
        manifest=replace(draft, models={**draft.models, SMALL: model}, recognition=gallery),
        variants=[*report.variants, *(dataclasses.replace(row, name=f"first stage, {row.name}") for row in rows)],
        notes=[*report.notes, note],
    )
    return _scored(writer, report, gallery, screening, validation, plan)


def _ruled_out(gallery: Recognition, plan: Plan) -> str | None:
    if gallery.good:
        return "Finding defects takes the large model on every frame."
    if len(plan.queries) < LEAST_QUERIES or len(gallery.labels) < 2:
        return f"It takes two classes and {LEAST_QUERIES} cross-validation photos to show that one is safe."
    return f"One serves at most {MOST_PHOTOS:,} photos." if len(gallery.photos) > MOST_PHOTOS else None


def _without(report: Report, reason: str) -> Report:
    return dataclasses.replace(report, notes=[*report.notes, f"The bundle has no first stage. {reason}"])


def _store_small(writer: Writer, large: Model) -> Model:
    embedder = load_embedder(SMALL_MODEL)
    module = _Small(embedder).eval()
    shapes = tuple(shape_with_area(width / height, _SIDE, _STRIDE) for height, width in large.shapes)

    def build() -> list[bytes]:
        graphs, weights = pack_onnx([to_onnx(module, blank_image(shape), _OUTPUTS) for shape in shapes])
        inputs = ([{"image": image} for image in probe_images(shape)] for shape in shapes)
        return [
            weights,
            *graphs,
            *(Probes.record(each, as_run(module, _OUTPUTS), _OUTPUTS).to_bytes() for each in inputs),
        ]

    bare = Model(embedder.name, "pooled", embedder.mean, embedder.std, shapes, (), ())
    return store_graphs(writer, bare, (weights_digest(module, SMALL), shapes), build)


def _scored(
    writer: Writer, report: Report, gallery: Recognition, screening: Screening, validation: Validation, plan: Plan
) -> Report:
    """The accuracy that the export states is that of both stages together."""
    if not (report.held_out and (trial := validation.held_out)):
        return report
    small = small_gallery(writer, gallery)
    guesses = cross_guess(small, [plan.held_out], gallery.settings, screening, small.wholes)
    parts = len(set(small.groups[trial.rows]))
    large = dataclasses.replace(validation, settings=gallery.settings).answers(trial)
    card = score(guesses.over(large), trial.labels, gallery.labels, parts)
    return dataclasses.replace(report, held_out=card)
