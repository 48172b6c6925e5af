"""What this machine can run, and how to mend what it cannot."""

import platform
from collections.abc import Iterator
from pathlib import Path

from edge_galleries.bundle import Bundle, open_bundle
from edge_galleries.cache import forget
from edge_galleries.manifest import DefectStore, Model, Recognition
from edge_runtime.engines.choice import ENGINES, TIMINGS, Gate, candidates, why_missing
from edge_runtime.engines.contract import EngineError, installed_version
from edge_runtime.engines.gate import GATES, DeviceGate
from edge_runtime.engines.gpu import gpu_name
from edge_runtime.gallery.first_stage_gating import FirstStageExam
from edge_runtime.gallery.gating import GalleryExam
from edge_runtime.machine import processor_name
from edge_runtime.roughness.gating import WindowExam


def check_machine() -> Iterator[str]:
    yield f"surface-edge {installed_version('surface-edge')}, Python {platform.python_version()}"
    yield f"Processor: {processor_name()}"
    yield f"GPU: {gpu_name() or 'none found'}"
    for name, engine in ENGINES.items():
        missing = why_missing(engine)
        yield f"Engine {name}: " + (f"not usable. {missing}" if missing else engine.describe())


def check_bundle(root: Path, engine: str) -> Iterator[str]:
    """Runs the self-test on every shape of every variant and engine, and the gate where it is needed.

    Earlier timings and verdicts are forgotten, so that the next start chooses afresh.
    """
    bundle = open_bundle(root)
    forget(TIMINGS, GATES)
    for part in bundle.manifest.parts:
        gate: Gate | None
        if isinstance(part, DefectStore):
            gate = _defects_gate(bundle, part)
            yield f"Bundle {bundle.version}: {part.count} defect(s), which need {'the' if gate else 'no'} embedder"
        else:
            exam = GalleryExam.stored(bundle, part) if isinstance(part, Recognition) else WindowExam(bundle, part)
            gate = DeviceGate(bundle, exam)
        if gate and (model := bundle.manifest.model_of(part)):
            yield f"Bundle {bundle.version}: {model.name}, {model.patches}"
            yield from _check_model(bundle, model, engine, gate)
        if isinstance(part, Recognition) and (cascade := part.cascade) and cascade.screening:
            small = bundle.manifest.models[cascade.model]
            yield f"Bundle {bundle.version}: {small.name}, the first stage"
            yield from _check_model(bundle, small, engine, DeviceGate(bundle, FirstStageExam(part, cascade.screening)))


def _check_model(bundle: Bundle, model: Model, engine: str, gate: Gate) -> Iterator[str]:
    for network in candidates(bundle, model, engine):
        try:
            gate(network)
            agreement = f"cosine {1 - network.probe_error:.5f} to the trained model"
            yield f"  {network} passed its self-test: {agreement}, {network.milliseconds():.1f} ms"
        except EngineError as error:
            yield f"  {error}"
        network.unload()


def _defects_gate(bundle: Bundle, defects: DefectStore) -> Gate | None:
    from edge_runtime.defects.gating import LooksExam
    from edge_runtime.defects.past import Past

    if not defects.settings.looks:
        return None
    exam = LooksExam(bundle, Past(bundle, defects))
    return exam.require if bundle.manifest.recognition else DeviceGate(bundle, exam)
