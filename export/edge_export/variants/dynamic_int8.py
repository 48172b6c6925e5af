"""INT8 for ONNX Runtime on a processor: weights are quantised now, and activations as each frame runs."""

import logging
import tempfile
from pathlib import Path

import onnx


def to_dynamic_int8(graph: Path) -> onnx.ModelProto:
    """Only matrix products: ONNX Runtime's integer convolutions are slower than its FP32 ones."""
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load(graph)
    del model.graph.value_info[:]  # The quantiser transposes weights, and these would then contradict it.
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "int8.onnx")
        logging.disable(logging.WARNING)  # It gives advice through the root logger.
        try:
            # Seven-bit weights cannot saturate a processor that lacks VNNI.
            quantize_dynamic(model, result, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)
