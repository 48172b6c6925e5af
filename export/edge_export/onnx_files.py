"""ONNX graphs as a bundle stores them: one shared weights file, and no trace of the machine that made them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import onnx
from onnx import external_data_helper, numpy_helper

_LEAST_EXTERNAL_BYTES = 1024  # Smaller tensors may be shapes, which a parser needs in the graph.
_ALIGNMENT = 64


def pack_onnx(models: Sequence[onnx.ModelProto]) -> tuple[list[bytes], bytes]:
    """The graphs, and the weights that they name by content. Equal tensors are stored once. Changes `models`."""
    weights, offsets, placed = bytearray(), dict[bytes, int](), []
    for model in models:
        _strip(model)
        for tensor in model.graph.initializer:
            array = numpy_helper.to_array(tensor)
            if array.nbytes < _LEAST_EXTERNAL_BYTES or tensor.data_type == onnx.TensorProto.INT64:
                continue
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
            digest = hashlib.sha256(tensor.raw_data).digest()
            if digest not in offsets:
                weights += bytes(-len(weights) % _ALIGNMENT)
                offsets[digest] = len(weights)
                weights += tensor.raw_data
            placed.append((tensor, offsets[digest]))
    location = f"{hashlib.sha256(weights).hexdigest()}.bin"
    for tensor, offset in placed:
        external_data_helper.set_external_data(tensor, location, offset, len(tensor.raw_data))
        tensor.ClearField("raw_data")
    return [model.SerializeToString() for model in models], bytes(weights)


def _strip(model: onnx.ModelProto) -> None:
    """Exporters record stack traces, with the paths of their machine."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
