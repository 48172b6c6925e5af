"""OpenVINO on the processor."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from edge_galleries.arrays import Arrays
from edge_galleries.cache import Entry
from edge_runtime.engines.contract import Engine, installed_version
from edge_runtime.machine import processor_key

# Without the hint it runs in bf16 where it can, which is not the precision that passed the gate.
_OPTIONS = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}


class OpenVino(Engine):
    name = "openvino"

    @classmethod
    def describe(cls) -> str:
        return f"OpenVINO {installed_version('openvino')}"

    def __init__(self, graph: Path, weights: Path) -> None:
        import openvino

        core = openvino.Core()
        compiled = _compile_ir(core, graph, weights) if graph.suffix == ".xml" else _compile(core, graph)
        self._request = compiled.create_infer_request()
        self._outputs = [output.any_name for output in compiled.outputs]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._request.infer(inputs, share_inputs=True).to_tuple(), strict=True))


def _compile(core: Any, *files: Path) -> Any:
    return core.compile_model(core.read_model(*files), "CPU", _OPTIONS)


def _compile_ir(core: Any, graph: Path, weights: Path) -> Any:
    """An INT8 graph takes most of a start to compile, so it is cached. OpenVINO's own cache has no checksum."""
    device = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    entry = Entry("openvino", graph.name, weights.name, OpenVino.describe(), device, processor_key())
    if cached := entry.read():
        with contextlib.suppress(RuntimeError):
            return core.import_model(io.BytesIO(cached["compiled"].data), "CPU", _OPTIONS)
    compiled = _compile(core, graph, weights)
    entry.write({"compiled": np.frombuffer(compiled.export_model().getbuffer(), np.uint8)})
    return compiled
