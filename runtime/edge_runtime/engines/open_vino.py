"""OpenVINO on the processor."""

from pathlib import Path

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import Engine, installed_version


class OpenVino(Engine):
    name = "openvino"

    @classmethod
    def describe(cls) -> str:
        return f"OpenVINO {installed_version('openvino')}"

    def __init__(self, graph: Path, weights: Path) -> None:
        import openvino

        core = openvino.Core()
        model = core.read_model(graph, weights) if graph.suffix == ".xml" else core.read_model(graph)
        # Without the hint it runs in bf16 where it can, which is not the precision that passed the gate.
        options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        compiled = core.compile_model(model, "CPU", options)
        self._request = compiled.create_infer_request()
        self._outputs = [output.any_name for output in compiled.outputs]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._request.infer(inputs).to_tuple(), strict=True))
