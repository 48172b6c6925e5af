"""FP16 for GPUs, written into the graph as casts, so that the weights file stays the FP32 one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from onnx import NodeProto, TensorProto, helper

PRODUCTS = {"Conv", "Gemm", "MatMul"}
# These follow their input's precision. All else stays in FP32, above all LayerNorm and every sum, power and root:
# a ViT's largest activations overflow FP16 once they are squared.
_FOLLOWERS = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Softmax", "MaxPool", "AveragePool"),
    *("Clip", "Erf", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"),
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze"),
    *("Transpose", "Unsqueeze"),
}


def to_fp16(graph: Path) -> onnx.ModelProto:
    """The result refers to the same weights file, so it must be saved beside `graph`."""
    return with_fp16_products(onnx.load(graph, load_external_data=False))


def with_fp16_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with FP16 in its products and between them. Preprocessing, the final norm and INT8 products stay.

    Each of the original tensor names still means FP32, so outputs and subgraphs need no change.
    """
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    floats = float_tensors(graph)
    dequantised = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    products = [node for node in graph.node if node.op_type in PRODUCTS and node.output[0] in floats]
    before_a_product = needed_for(graph.node, {name for node in products for name in node.input})
    nodes: list[NodeProto] = []
    computed_in_half: set[str] = set()
    cast_to_half: set[str] = set()
    for node in graph.node:
        if node.op_type in PRODUCTS:
            half = node.output[0] in floats and dequantised.isdisjoint(node.input)
        else:
            between = not computed_in_half.isdisjoint(node.input) and not before_a_product.isdisjoint(node.output)
            half = between and node.op_type in _FOLLOWERS
        if not half:
            nodes.append(node)
            continue
        inputs, outputs = ([name for name in names if name in floats] for names in (node.input, node.output))
        for name in inputs:
            if name not in computed_in_half and name not in cast_to_half:
                nodes.append(_cast(name, _half(name), TensorProto.FLOAT16))
                cast_to_half.add(name)
        for names in (node.input, node.output):
            names[:] = [_half(name) if name in floats else name for name in names]
        nodes += [node, *(_cast(_half(name), name, TensorProto.FLOAT) for name in outputs)]
        computed_in_half.update(outputs)
    needed = needed_for(nodes, {output.name for output in graph.output})
    replace_nodes(graph, [node for node in nodes if not needed.isdisjoint(node.output)])
    return model


def float_tensors(graph: onnx.GraphProto) -> set[str]:
    described = (*graph.input, *graph.value_info, *graph.output)
    names = {value.name for value in described if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    return names | {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}


def needed_for(nodes: Sequence[NodeProto], wanted: set[str]) -> set[str]:
    """The wanted tensors, and all that they are computed from."""
    needed = set(wanted)
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(_reads(node))
    return needed


def replace_nodes(graph: onnx.GraphProto, nodes: list[NodeProto]) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.ClearField("value_info")


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    # The body of a Scan or a Loop reads outer tensors without listing them.
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _half(name: str) -> str:
    return f"{name}/fp16"


def _cast(source: str, target: str, element_type: int) -> NodeProto:
    return helper.make_node("Cast", [source], [target], f"{target}/cast", to=element_type)
