"""ONNX Runtime on an NVIDIA GPU. Left to itself it moves to the processor without a word, so every way is shut."""

import contextlib
import io
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import Engine, EngineError, installed_version
from edge_runtime.engines.cuda_driver import driver
from edge_runtime.engines.cuda_stream import Stream
from edge_runtime.engines.onnx_runtime import open_session

_PROVIDER = "CUDAExecutionProvider"


class Cuda(Engine):
    name = "cuda"
    gpu = True

    @classmethod
    def describe(cls) -> str:
        device = driver().describe()
        try:
            version = installed_version("onnxruntime-gpu")
        except EngineError:
            # Installing it as well would overwrite the files of the wheel that is there.
            raise EngineError(
                "This ONNX Runtime has no CUDA provider. Use the tensorrt engine, or uninstall onnxruntime and then"
                " install a build of onnxruntime-gpu for this computer."
            ) from None
        if missing := _missing_libraries():
            raise EngineError(
                f'ONNX Runtime has no CUDA libraries ({missing}). In the project\'s folder, run: pip install ".[gpu]"'
            )
        if (needed := _cuda_needed()) > driver().newest_cuda[0]:
            raise EngineError(f"ONNX Runtime {version} needs CUDA {needed}. Update the NVIDIA driver of {device}.")
        return f"ONNX Runtime {version} on {device}"

    def __init__(self, graph: Path, weights: Path) -> None:
        self.describe()
        stream = Stream()
        session = _open(graph, stream)
        self._binding = session.io_binding()
        # The stream comes last so that it is freed last: the session uses it to the end.
        self._session, self._stream = session, stream
        for tensors, is_input in ((session.get_inputs(), True), (session.get_outputs(), False)):
            bind = self._binding.bind_input if is_input else self._binding.bind_output
            for tensor in tensors:
                dtype = _numpy_type(tensor.type)
                address = stream.allocate(tensor.name, tensor.shape, dtype, is_input=is_input)
                bind(tensor.name, "cuda", 0, dtype, tensor.shape, address)
        # ONNX Runtime captures its own CUDA graph in this run.
        stream.warm_up(self._enqueue)

    def run(self, inputs: Arrays) -> Arrays:
        return self._stream.run(inputs, self._enqueue)

    def _enqueue(self) -> None:
        try:
            self._session.run_with_iobinding(self._binding)
        except Exception as error:  # Its errors share no base class.
            raise EngineError(f"ONNX Runtime failed on the GPU: {_reason(error)}") from error


def _open(graph: Path, stream: Stream, *, cuda_graph: bool = True) -> Any:
    # On our stream, so that its work falls between our copies.
    settings = {"user_compute_stream": stream.handle, "enable_cuda_graph": int(cuda_graph), "use_tf32": 0}
    try:
        session = open_session(graph, {"session.disable_cpu_ep_fallback": "1"}, (_PROVIDER, settings), threads=1)
    except Exception as error:
        if cuda_graph and "control flow" in str(error):  # It cannot capture a Scan or a Loop.
            return _open(graph, stream, cuda_graph=False)
        raise _refusal(_reason(error)) from error
    if _PROVIDER not in session.get_providers():
        raise _refusal("its CUDA provider did not start.")
    return session


@cache
def _missing_libraries() -> str | None:
    """Loads the CUDA libraries that pip or the system installed. ONNX Runtime reports a failure only by printing it."""
    import onnxruntime

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()
    return next((line for line in printed.getvalue().splitlines() if line.startswith("Failed to load")), None)


def _cuda_needed() -> int:
    import onnxruntime

    return int((onnxruntime.cuda_version or "0").split(".")[0])


def _refusal(reason: str) -> EngineError:
    return EngineError(f"ONNX Runtime cannot run the whole graph on the GPU: {reason}")


def _reason(error: Exception) -> str:
    """A CUDA failure comes after several hundred characters of C++ signatures."""
    text = " ".join(str(error).split())
    return text[max(text.find("CUDA failure"), 0) :].split(" ; ")[0]


def _numpy_type(onnx_type: str) -> type:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return np.dtype("float32" if name == "float" else name).type
