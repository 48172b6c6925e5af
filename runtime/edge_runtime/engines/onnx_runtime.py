"""ONNX Runtime on the processor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import Engine, installed_version
from edge_runtime.machine import usable_cores


def open_session(
    graph: Path | bytes,
    entries: Mapping[str, str] | None = None,
    provider: str | tuple[str, dict[str, Any]] = "CPUExecutionProvider",
    threads: int | None = None,
) -> Any:
    """A session on that provider and no other. `entries` are ONNX Runtime's session configuration."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors reach the user through the exception.
    # Left to itself it counts the host's cores, and not those that a container may use.
    options.intra_op_num_threads = threads or usable_cores()
    for name, value in (entries or {}).items():
        options.add_session_config_entry(name, value)
    session = onnxruntime.InferenceSession(graph, options, [provider], enable_fallback=False)
    session.disable_fallback()  # Older versions ignore the argument above.
    return session


class OnnxRuntime(Engine):
    name = "onnxruntime"
    # Threads that spin between frames starve decoding and search.
    switches: tuple[str, ...] = ("session.force_spinning_stop",)

    @classmethod
    def describe(cls) -> str:
        return f"ONNX Runtime {installed_version('onnxruntime', 'onnxruntime-gpu')}"

    def __init__(self, graph: Path, weights: Path) -> None:
        self._session = open_session(graph, dict.fromkeys(self.switches, "1"))
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))
