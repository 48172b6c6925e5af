"""Putting a small network in front of the embedder, where validation shows that it costs next to nothing."""

import dataclasses

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from edge_calibration.cascade import FirstStage, fit_first_stage
from edge_calibration.features import colours_of
from edge_calibration.report import Report, VariantRow
from edge_calibration.scorecard import score
from edge_calibration.screening import LEAST_QUERIES
from edge_calibration.splits import Plan
from edge_calibration.validation import Validation
from edge_export.checkpoints import load_embedder
from edge_export.embedder import TorchEmbedder
from edge_export.graphs import Source, as_run, blank_image, to_onnx, weights_digest
from edge_export.models import store_graphs
from edge_export.modules import Normalise
from edge_export.onnx_files import pack_onnx
from edge_export.probe_images import probe_images
from edge_galleries.errors import InputError
from edge_galleries.manifest import Model, Recognition
from edge_galleries.settings import Screening
from edge_galleries.writer import Writer
from edge_runtime.engines.choice import choose
from edge_runtime.engines.probes import Probes
from edge_runtime.gallery.first_stage import MOST_PHOTOS, SMALL, add_small_vectors, small_gallery, with_cascade
from edge_runtime.shapes import shape_with_area

SMALL_MODEL = "mobilenetv3_large_100.ra_in1k"
_SIDE, _STRIDE = 224, 32  # The size that it was trained at. Even a smaller canvas is better enlarged to it.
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


def add_cascade(
    writer: Writer, report: Report, source: Source, validation: Validation, plan: Plan, asked: bool | None
) -> Report:
    """The report and its draft, with a first stage or with the reason why there is none. `asked` is --cascade."""
    draft, gallery = report.manifest, report.manifest.recognition
    assert gallery
    large = draft.models[gallery.model]
    if asked is False:
        return report
    if reason := _ruled_out(gallery, plan):
        return _without(report, reason) if asked else report
    is_slow = (
        large.patches == "crops" or (writer.root / large.variants[0].graphs[0].weights).stat().st_size > _LEAST_WEIGHTS
    )
    # Whoever brings a file has not asked for a download.
    if not asked and not (source.published and is_slow):
        return report
    try:
        network = choose(writer, _store_small(writer, large))
    except InputError as error:
        return _without(report, str(error))
    assert validation.choosing
    gallery = replace(gallery, photos=tuple(add_small_vectors(writer, network, gallery.photos)))
    gallery = with_cascade(writer, gallery, validation.gallery, plan.folds, validation.answers(validation.choosing))
    if not (gallery.cascade and (screening := gallery.cascade.screening)):
        return _without(report, "In validation, a small network could safely answer too few of the photos.")
    outcome = f"answers {screening.share:.0%} of the cross-validation photos, and passes the rest on"
    row = VariantRow(f"first stage ({SMALL_MODEL})", network.engine.name, outcome, milliseconds=network.milliseconds())
    draft = replace(draft, models={**draft.models, SMALL: network.model}, recognition=gallery)
    report = dataclasses.replace(report, manifest=draft, variants=[*report.variants, row])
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
    """In FP32 alone, so that every device passes the same frames on."""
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
    small = small_gallery(writer, gallery.photos, validation.gallery)
    reference, queries = small[plan.held_out.reference], small[trial.rows]
    stage = FirstStage(fit_first_stage(reference), reference.wholes, reference.labels, gallery.settings.colour)
    answers = stage.guess(queries.wholes, colours_of(queries.features), screening).over(validation.answers(trial))
    return dataclasses.replace(report, held_out=score(answers, trial.labels, gallery.labels, len(set(queries.groups))))
