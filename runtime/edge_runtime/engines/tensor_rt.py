"""TensorRT on an NVIDIA GPU, with the copies and the network replayed as one CUDA graph."""

from pathlib import Path

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import Engine
from edge_runtime.engines.cuda_driver import driver
from edge_runtime.engines.cuda_stream import Stream
from edge_runtime.engines.tensor_rt_plans import failure, load_engine, runtime, tensorrt


class TensorRt(Engine):
    name = "tensorrt"
    gpu = True

    @classmethod
    def describe(cls) -> str:
        device = driver().describe()
        runtime()  # Fails where the driver is too old for this TensorRT.
        return f"TensorRT {tensorrt().__version__} on {device}"

    def __init__(self, graph: Path, weights: Path) -> None:
        versions_and_gpu = self.describe()
        trt, stream = tensorrt(), Stream()
        engine = load_engine(graph, weights.name, versions_and_gpu)
        self._context = engine.create_execution_context()
        if self._context is None:
            raise failure("start its engine")
        # The stream comes last so that it is freed last, after the context that uses its buffers.
        self._engine, self._stream = engine, stream
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape, dtype = tuple(engine.get_tensor_shape(name)), trt.nptype(engine.get_tensor_dtype(name))
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            # An address that it refuses stays unset, which fails the warm-up.
            self._context.set_tensor_address(name, stream.allocate(name, shape, dtype, is_input=is_input))
        stream.warm_up(self._enqueue)
        stream.capture(self._enqueue)

    def run(self, inputs: Arrays) -> Arrays:
        return self._stream.run(inputs, self._enqueue)

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream.handle):
            raise failure("run its engine")
