"""Small graphs written by hand, stored as a bundle stores them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from edge_export.onnx_files import pack_onnx


def store(folder, graphs, weights):
    """Returns the first graph's path."""
    tensors = onnx.load_from_string(graphs[0]).graph.initializer
    location = next(entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location")
    (folder / location).write_bytes(weights)
    (folder / "fp32.onnx").write_bytes(graphs[0])
    return folder / "fp32.onnx"


def write_graph(folder, text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(array), name) for name, array in weights.items())
    return store(folder, *pack_onnx([model]))


def save_variant(model, original):
    """Checks what every variant owes to the original, and saves it beside it."""
    source = onnx.load(original, load_external_data=False).graph
    kept = len(source.initializer)
    assert list(model.graph.initializer[:kept]) == list(source.initializer)
    assert all(len(tensor.dims) < 2 or 1 in tensor.dims for tensor in model.graph.initializer[kept:])
    assert (list(model.graph.input), list(model.graph.output)) == (list(source.input), list(source.output))
    path = original.with_name("variant.onnx")
    path.write_bytes(model.SerializeToString())
    onnx.checker.check_model(path, full_check=True)
    return path


def run(path, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, inputs)


def output_types(model):
    """The numpy type of what each kind of node gives."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    found = {}
    for node in graph.node:
        found.setdefault(node.op_type, []).append(onnx.helper.tensor_dtype_to_np_dtype(types[node.output[0]]).name)
    return found
