"""Rewriting a user's graph to take all of a frame's crops, and joining it to our own."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper
from onnxscript import ir, optimizer

from edge_export.graphs import OPSET
from edge_export.user_onnx.signature import OTHER_FLOATS, ImageInput, Readout


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def standardised(model: ModelProto, image: str, output: str) -> ModelProto:
    """A copy with one output, in FP32, at our opset or a later one, and with names that cannot clash with ours."""
    model = onnx.inliner.inline_local_functions(model) if model.functions else copy.deepcopy(model)
    model.ir_version = max(model.ir_version, 8)
    for values, name in ((model.graph.input, image), (model.graph.output, output)):
        values.sort(key=lambda each: each.name != name)
        del values[1:]
    for graph in _graphs(model.graph):
        _widen(graph)
    if any(not opset.domain and opset.version < OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, OPSET)
    return _prefixed(model, "user/")


def _prefixed(model: ModelProto, prefix: str, kept: Sequence[str] = ()) -> ModelProto:
    """onnx.compose.add_prefix would miss the weights that a branch or a loop reads from outside itself."""
    for graph in _graphs(model.graph):
        for names in (names for node in graph.node for names in (node.input, node.output)):
            names[:] = [name if name in ("", *kept) else prefix + name for name in names]
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
            part.name = part.name if part.name in ("", *kept) else prefix + part.name
            part.ClearField("doc_string")  # pack_onnx drops these stack traces too, but not from inside a Scan.
            part.ClearField("metadata_props")
    return model


def _widen(graph: GraphProto) -> None:
    """Lower precisions are made from FP32 and gated, so a file's own FP16 must not pass under that name."""
    graph.ClearField("value_info")
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type in OTHER_FLOATS:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i in OTHER_FLOATS:
            attribute.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type in OTHER_FLOATS:
            value.type.tensor_type.elem_type = TensorProto.FLOAT


def _floats(name: str, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _integers(graph: GraphProto, values: int | Sequence[int]) -> str:
    name = f"{graph.name}/integers{len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
    return name


def fixed(model: ModelProto, image: ImageInput, count: int) -> ModelProto:
    """A copy that is declared to take `count` crops, with its shape arithmetic folded into constants."""
    model = copy.deepcopy(model)
    model.graph.input[0].CopyFrom(_floats(model.graph.input[0].name, image.shape(count)))
    for graph in _graphs(model.graph):
        graph.ClearField("value_info")
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
    folded = ir.serde.deserialize_model(model)
    # The old exporter computes padding from this operator, which is otherwise kept, and hides every later shape.
    optimizer.optimize_ir(folded, should_fold=lambda node: node.op_type == "ConstantOfShape" or None)
    return ir.serde.serialize_model(folded)


def rebatched(model: ModelProto, image: ImageInput, count: int) -> ModelProto:
    """Undoes the two usual ways that a batch size is baked in: a reshape's first axis, and a class token."""
    model = onnx.shape_inference.infer_shapes(fixed(model, image, image.batch), data_prop=True)
    graph, nodes, described = model.graph, [], (*model.graph.value_info, *model.graph.output)
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in described}
    batched = {graph.input[0].name}
    for node in graph.node:
        if not batched.isdisjoint(node.input):
            batched.update(node.output)
            if node.op_type == "Reshape":
                node.input[1] = _integers(graph, [-1, *shapes[node.output[0]][1:]])
            for number, name in enumerate(node.input):
                if node.op_type == "Concat" and name not in batched:
                    node.input[number] = repeated = f"{node.output[0]}/repeated{number}"
                    nodes.append(helper.make_node("Gather", [name, _integers(graph, [0] * count)], [repeated]))
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return fixed(model, image, count)


def scanned(model: ModelProto, image: ImageInput, count: int) -> ModelProto:
    """Right for any graph: a loop over the crops. The weights stay outside it, where pack_onnx finds them."""
    model = fixed(model, image, image.batch)
    graph = model.graph
    filled = helper.make_node("Expand", ["crop", _integers(graph, image.shape())], [graph.input[0].name])
    # TensorRT refuses a Scan that carries no state, so this one carries a number that nothing reads.
    before, after = (helper.make_tensor_value_info(name, TensorProto.INT64, [1]) for name in ("before", "after"))
    nodes = [helper.make_node("Identity", ["before"], ["after"]), filled, *graph.node]
    body = helper.make_graph(nodes, "each_crop", [before, _floats("crop", image.shape()[1:])], [after, *graph.output])
    scan = helper.make_node("Scan", [_integers(graph, [0]), "all"], ["last", "stacked"], body=body, num_scan_inputs=1)
    inputs, outputs = [_floats("all", image.shape(count))], [_floats("stacked")]
    graph.CopyFrom(helper.make_graph([scan], "crops", inputs, outputs, graph.initializer))
    return model


def joined(front: ModelProto, batched: ModelProto, readout: Readout, count: int) -> ModelProto:
    """The front's few operators mean the same in later opsets, so the whole takes the user's."""
    graph, user = _prefixed(front, "front/", kept=("image", "crops")).graph, batched.graph
    graph.node.extend([helper.make_node("Identity", ["crops"], [user.input[0].name]), *user.node])
    graph.initializer.extend([*user.initializer, numpy_helper.from_array(np.array(1e-12, np.float32), "least_length")])

    def add(operator: str, inputs: list[str], output: str, *constants: int | list[int], **attributes: object) -> None:
        names = [*inputs, *(_integers(graph, each) for each in constants)]
        graph.node.append(helper.make_node(operator, names, [output], output, None, None, None, **attributes))

    # A loop over a file with a fixed batch gives that many copies of each answer.
    add("Reshape", [user.output[0].name], "copies", [count, -1, *readout.matrix])
    add("Gather", ["copies"], "matrices", 0, axis=1)
    if readout.averaged:
        add("ReduceMean", ["matrices"], "vectors", [1 + readout.axis], keepdims=0)
    else:
        add("Gather", ["matrices"], "vectors", 0, axis=1 + readout.axis)
    add("ReduceL2", ["vectors"], "lengths", [1])
    add("Max", ["lengths", "least_length"], "divisors")
    add("Div", ["vectors", "divisors"], "units")
    add("Slice", ["units"], "embedding", [0], [1], [0])  # TensorRT needs the axes stated.
    add("Slice", ["units"], "others", [1], [count], [0])
    add("Unsqueeze", ["others"], "windows", [0])
    dim = readout.matrix[1 - readout.axis]
    graph.ClearField("output")
    graph.output.extend([_floats("embedding", (1, dim)), _floats("windows", (1, count - 1, dim))])
    return helper.make_model(graph, opset_imports=batched.opset_import, ir_version=batched.ir_version)
