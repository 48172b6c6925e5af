"""Building each lower precision, and keeping those that pass the self-test and the accuracy gate."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from edge_calibration.gate import MOST_DRIFT
from edge_calibration.metrics import Accuracy
from edge_calibration.report import VariantRow
from edge_export.models import FP32_TOLERANCE, cached_files
from edge_export.variants.recipes import RECIPES, Recipe
from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError, one_line
from edge_galleries.manifest import Graph, Model, Precision, Variant
from edge_galleries.writer import Writer
from edge_runtime.engines.choice import ENGINES, why_missing
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.gate import Exam
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime

log = logging.getLogger(__name__)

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
    exam: Exam
    inputs: Sequence[Sequence[Arrays]]  # For each shape.
    accuracy: Callable[[Network], Accuracy | None] | None = None  # For the report.
    recipes: Sequence[Recipe] = RECIPES

    def add(self, asked: Precision | None, insist: bool = True) -> tuple[Model, list[VariantRow]]:
        """The model with each variant that passed, and a row of the report for each that was tried."""
        variants, rows = [self.fp32.variant], [self._row(self.fp32, "kept")]
        self.fp32.unload()
        dropped = False
        for recipe in self.recipes:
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
        enough = any(variant.drift is not None or not dropped for variant in variants[1:])
        if insist and asked not in (None, "fp32") and not enough:
            reasons = " ".join(f"{row.name}: {row.outcome}." for row in rows[1:])
            raise InputError(f"No {asked} variant is as good as FP32, so nothing was exported. {reasons}")
        return replace(self.fp32.model, variants=tuple(variants), asked=asked), rows

    def _build(self, recipe: Recipe) -> Variant | str:
        """The variant, or why it cannot be made."""
        sources = self.fp32.variant.graphs

        def build() -> list[bytes]:
            return recipe.build([(self.writer.root / graph.file, self.inputs[n]) for n, graph in enumerate(sources)])

        images = [[hashlib.sha256(each["image"].tobytes()).hexdigest() for each in shape] for shape in self.inputs]
        key = recipe.name, recipe.version(), sources, images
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
            verdict = self.exam.verdict(network)
        except EngineError as error:
            return None, VariantRow(variant.name, ", ".join(variant.engines), f"dropped: {str(error).rstrip('.')}")
        if verdict.failure:
            return None, self._row(network, f"dropped: {verdict.failure}")
        return replace(variant, drift=verdict.drift), self._row(network, "kept")

    def _row(self, network: Network, outcome: str, measured: bool = True) -> VariantRow:
        variant = network.variant
        files = {name for graph in variant.graphs for name in (graph.file, graph.weights)}
        accuracy = self.accuracy(network) if measured and self.accuracy else None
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
