"""ONNX Runtime on an NVIDIA GPU. Left to itself it moves to the processor without a word, so every way is shut."""

from pathlib import Path

import numpy as np

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import Engine, EngineError, installed_version
from edge_runtime.engines.cuda_driver import driver
from edge_runtime.engines.cuda_stream import Stream

_PROVIDER = "CUDAExecutionProvider"
_INSTALL = "Install its CUDA libraries with: pip install 'surface-edge[gpu]'"


class Cuda(Engine):
    name = "cuda"
    gpu = True

    @classmethod
    def describe(cls) -> str:
        device = driver().describe()
        return f"ONNX Runtime {installed_version('onnxruntime-gpu')} on {device}"

    def __init__(self, graph: Path, weights: Path) -> None:
        import onnxruntime

        stream = Stream()
        onnxruntime.preload_dlls()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        settings = {"user_compute_stream": str(stream.handle), "enable_cuda_graph": "1", "use_tf32": "0"}
        session = onnxruntime.InferenceSession(graph, options, [(_PROVIDER, settings)], enable_fallback=False)
        if _PROVIDER not in session.get_providers():
            raise EngineError(f"ONNX Runtime cannot use the GPU. {_INSTALL}")
        binding = session.io_binding()
        for tensors, is_input in ((session.get_inputs(), True), (session.get_outputs(), False)):
            for tensor in tensors:
                dtype = np.dtype({"float": "float32"}.get(tensor.type[7:-1], tensor.type[7:-1]))
                address = stream.allocate(tensor.name, tensor.shape, dtype, is_input=is_input)
                bind = binding.bind_input if is_input else binding.bind_output
                bind(tensor.name, "cuda", 0, dtype.type, tensor.shape, address)
        self._binding, self._session, self._stream = binding, session, stream
        stream.warm_up(self._enqueue)

    def run(self, inputs: Arrays) -> Arrays:
        return self._stream.run(inputs, self._enqueue)

    def _enqueue(self) -> None:
        self._session.run_with_iobinding(self._binding)
