"""ONNX Runtime on the processor."""

from pathlib import Path

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import Engine, installed_version
from edge_runtime.machine import usable_cores


class OnnxRuntime(Engine):
    name = "onnxruntime"
    # Threads that spin between frames starve decoding and search.
    switches: tuple[str, ...] = ("session.force_spinning_stop",)

    @classmethod
    def describe(cls) -> str:
        return f"ONNX Runtime {installed_version('onnxruntime', 'onnxruntime-gpu')}"

    def __init__(self, graph: Path, weights: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Left to itself it counts the host's cores, and not those that a container may use.
        options.intra_op_num_threads = usable_cores()
        for switch in self.switches:
            options.add_session_config_entry(switch, "1")
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))
