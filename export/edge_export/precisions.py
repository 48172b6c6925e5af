"""Building each lower precision, and keeping those that pass the self-test and the accuracy gate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from edge_calibration.gate import MOST_DRIFT
from edge_calibration.metrics import Accuracy
from edge_calibration.report import VariantRow
from edge_calibration.splits import sample_rows
from edge_calibration.validation import Validation
from edge_export.models import FP32_TOLERANCE, cached_files
from edge_export.variants.recipes import RECIPES, Recipe
from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError, one_line
from edge_galleries.manifest import Graph, Model, Precision, StoredPhoto, Variant
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas
from edge_runtime.engines.choice import ENGINES, why_missing
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.engines.probes import Probes
from edge_runtime.gallery.fitting import Division
from edge_runtime.gallery.gating import gate_network
from edge_runtime.gallery.vectors import fresh_features

log = logging.getLogger(__name__)

# Inputs for each shape. In crops mode one input is already some fifty images.
_CALIBRATION_INPUTS = {"pooled": 48, "crops": 3}
# Probes are unlike any photo, so a sound variant may differ on them by more than the gate allows on the gallery.
_MOST_PROBE_ERROR = 3 * MOST_DRIFT
_LEAST_TOLERANCE = 20 * FP32_TOLERANCE


class _Rehearsal(OnnxRuntime):
    """Rounds as a GPU would. The processor's own INT8 kernels saturate without VNNI."""

    switches = (*OnnxRuntime.switches, "session.disable_quant_qdq")


@dataclass(frozen=True)
class Precisions:
    """What the variants of one FP32 network are calibrated on and measured against."""

    writer: Writer
    fp32: Network
    photos: Sequence[StoredPhoto]
    division: Division
    validation: Validation

    def add(self, asked: Precision | None) -> tuple[Model, list[VariantRow]]:
        """The model with each variant that passed, and a row of the report for each that was tried."""
        variants, rows = [self.fp32.variant], [self._row(self.fp32, "kept")]
        self.fp32.unload()
        dropped = False
        for recipe in RECIPES:
            unasked = asked is None and not (recipe.slow_on_crops and self.fp32.model.patches == "crops")
            if (unasked or asked == recipe.precision) and recipe.version():
                log.info("Making the %s variant.", recipe.name)
                built = self._build(recipe)
                if isinstance(built, str):
                    rows.append(VariantRow(recipe.name, ", ".join(recipe.engines), f"not made: {built}"))
                    continue
                variant, row = self._prove(built, asked, rows[0].milliseconds or 0)
                variants += [variant] if variant else []
                dropped |= variant is None
                rows.append(row)
        # A variant that only a GPU can gate is enough, unless one that could be gated here has failed.
        if asked not in (None, "fp32") and not any(
            variant.drift is not None or not dropped for variant in variants[1:]
        ):
            reasons = " ".join(f"{row.name}: {row.outcome}." for row in rows[1:])
            raise InputError(f"No {asked} variant is as good as FP32, so nothing was exported. {reasons}")
        return replace(self.fp32.model, variants=tuple(variants), asked=asked), rows

    def _build(self, recipe: Recipe) -> Variant | str:
        """The variant, or why it cannot be made."""
        sources, samples = self.fp32.variant.graphs, self._calibration_photos

        def build() -> list[bytes]:
            inputs = [self._inputs(shape, each) for shape, each in enumerate(samples)]
            return recipe.build([(self.writer.root / graph.file, inputs[n]) for n, graph in enumerate(sources)])

        key = recipe.name, recipe.version(), sources, [[photo.copy for photo in each] for each in samples]
        try:
            files = cached_files(key, build)
        except (OSError, InputError):
            raise
        except Exception as error:  # A quantiser that cannot handle this architecture must not cost the export.
            return one_line(str(error).replace(str(self.writer.root), "bundle"), 200).rstrip(".")
        if not files:
            return "it would gain nothing on this architecture"
        graphs = tuple(
            Graph(
                self.writer.put("models", recipe.suffix, graph),
                self.writer.put("models", "bin", weights) if weights else source.weights,
            )
            for graph, weights, source in zip(files[::2], files[1::2], sources, strict=True)
        )
        return Variant(recipe.name, recipe.precision, recipe.engines, graphs, _MOST_PROBE_ERROR)

    def _prove(self, variant: Variant, asked: Precision | None, fp32_ms: float) -> tuple[Variant | None, VariantRow]:
        """A variant for a GPU that is not here is rehearsed on the processor, and its own device gates it."""
        engines = [ENGINES[name] for name in variant.engines if why_missing(ENGINES[name]) is None]
        if not engines and asked == variant.precision == "fp16":
            variant, engines = replace(variant, engines=(*variant.engines, OnnxRuntime.name)), [OnnxRuntime]
        network = Network(self.writer, self.fp32.model, variant, engines[0] if engines else _Rehearsal)
        try:
            network.load_all()
            variant = replace(variant, tolerance=2 * network.probe_error + _LEAST_TOLERANCE)
            if not engines:
                return variant, self._row(network, "carried; a GPU gates it on first use", measured=False)
            if not asked and network.milliseconds() > fp32_ms:
                outcome = "carried; it is slower than FP32 here, so a device that would use it gates it"
                return variant, self._row(network, outcome, measured=False)
            verdict = gate_network(network, self.photos, self.validation)
        except EngineError as error:
            return None, VariantRow(variant.name, ", ".join(variant.engines), f"dropped: {str(error).rstrip('.')}")
        if verdict.failure:
            return None, self._row(network, f"dropped: {verdict.failure}")
        return replace(variant, drift=verdict.drift), self._row(network, "kept")

    def _row(self, network: Network, outcome: str, measured: bool = True) -> VariantRow:
        variant, trial = network.variant, self.validation.held_out
        files = {name for graph in variant.graphs for name in (graph.file, graph.weights)}
        accuracy = None
        if measured and trial:
            answers = self.validation.answers(trial, lambda row: fresh_features(network, self.photos[row]))
            accuracy = Accuracy.of(answers.scores, trial.labels)
        milliseconds = network.milliseconds() if measured else None
        return VariantRow(
            variant.name,
            network.engine.name if measured else ", ".join(variant.engines),
            outcome,
            agreement=1 - network.probe_error,
            accuracy=accuracy,
            megabytes=sum((self.writer.root / name).stat().st_size for name in files) / 1e6,
            milliseconds=milliseconds,
        )

    @cached_property
    def _calibration_photos(self) -> list[list[StoredPhoto]]:
        """For each shape. Held-out photos are not among them."""
        model, pool = self.fp32.model, self.division.plan.held_out.reference
        shapes = np.array([self.photos[row].layout.shape for row in pool])
        count, samples = _CALIBRATION_INPUTS[model.patches], []
        for rows in (pool[shapes == shape] for shape in range(len(model.shapes))):
            if len(rows):  # Asking for five times as many lets every photo be of another class.
                rows = rows[sample_rows(self.division.labels[rows], self.division.parts.groups[rows], 5 * count)]
            samples.append([self.photos[row] for row in np.random.default_rng(0).permutation(rows)[:count]])
        return samples

    def _inputs(self, shape: int, photos: Sequence[StoredPhoto]) -> list[Arrays]:
        """The probes are among them, or a grey gallery's ranges would clip their colours."""
        probes = Probes.from_bytes(self.writer.read(self.fp32.model.probes[shape])).images
        return [
            {"image": image} for image in (*(Canvas.stored(self.writer, each).tiles()[0] for each in photos), *probes)
        ]
