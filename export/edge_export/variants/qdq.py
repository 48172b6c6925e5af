"""INT8 for TensorRT, written into the graph as Q/DQ pairs, so that the weights file stays the FP32 one.

A few layers cause most of INT8's error, and which they are depends on the model. So layers are tried in groups, the
least noisy first, and a group stays if the outputs stay close to FP32's. The other layers run in FP16.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from edge_export.variants.fp16 import replace_nodes, with_fp16_products
from edge_galleries.arrays import Arrays, unit
from edge_runtime.engines.onnx_runtime import open_session

_LEVELS = 127
_LEAST_COSINE = 0.99
_GROUPS = 8
_TRIAL_SAMPLES = 4
# Leaves out the first convolution and the depthwise ones, which lose most in INT8 and have least work to save.
_LEAST_CHANNELS = 16
# How much of a channel's excess range moves from the activations to the weights: SmoothQuant's alpha.
_SMOOTHING = 0.65
_TINY = 1e-6


@dataclass(frozen=True)
class _Layer:
    output: str
    smoothing: np.ndarray | None  # (inputs,): the activations are divided by it, and the weights multiplied.
    activation_step: np.ndarray  # ()
    weight_steps: np.ndarray  # (outputs,)
    noise: float  # The power that rounding adds to an output channel, as a share of its own.


def to_qdq(graph: Path, samples: Sequence[Arrays]) -> ModelProto:
    """The result refers to the same weights file, so it must be saved beside `graph`.

    The first few samples choose the layers, and the rest set the ranges.
    """
    model, folder = onnx.load(graph, load_external_data=False), graph.parent
    # Ranges flatter the samples that they were measured on, so the trial has its own.
    held_out = min(len(samples) // 4, _TRIAL_SAMPLES)
    trial = samples[: held_out or 1]
    layers = sorted(_calibrate(model, folder, samples[held_out:]), key=lambda layer: layer.noise)
    expected = _run(model, folder, trial)

    def faithful(candidates: list[_Layer]) -> bool:
        return _cosine(_run(_quantised(model, candidates), folder, trial), expected) >= _LEAST_COSINE

    if not faithful(layers):
        size = math.ceil(len(layers) / _GROUPS)
        # The first group stays regardless, so that the gate judges INT8, and not FP16 under another name.
        layers, *groups = (layers[start : start + size] for start in range(0, len(layers), size))
        for group in groups:
            if faithful(layers + group):
                layers += group
    return with_fp16_products(_quantised(model, layers))


def _calibrate(model: ModelProto, folder: Path, samples: Sequence[Arrays]) -> Iterator[_Layer]:
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if _worth_quantising(node, stored)]
    if not nodes:
        raise ValueError("The model has no convolution or matrix product that is large enough for INT8.")
    readings = _run(_with_meters(model, nodes), folder, samples)
    for node in nodes:
        peaks = np.sqrt(np.max([reading[f"{node.output[0]}/ReduceMax"] for reading in readings], axis=0))
        powers = np.mean([reading[f"{node.output[0]}/ReduceMean"] for reading in readings], axis=0)
        # From a copy, because reading an external tensor moves its data into the model.
        weights = numpy_helper.to_array(copy.deepcopy(stored[node.input[1]]), str(folder))
        yield _plan(node, weights, np.maximum(peaks, _TINY), powers)


def _worth_quantising(node: NodeProto, stored: dict[str, TensorProto]) -> bool:
    rank = {"MatMul": 2, "Conv": 4}.get(node.op_type)
    if rank is None or node.input[1] not in stored:
        return False
    shape = stored[node.input[1]].dims
    whole = all(attribute.i == 1 for attribute in node.attribute if attribute.name == "group")
    return len(shape) == rank and whole and min(shape[:2]) >= _LEAST_CHANNELS


def _with_meters(model: ModelProto, nodes: list[NodeProto]) -> ModelProto:
    """Gives the largest and the mean square of each channel that the nodes read. Whole activations take gigabytes."""
    metered = copy.deepcopy(model)
    graph = metered.graph
    graph.ClearField("output")
    for node in nodes:
        source, name = node.input[0], node.output[0]
        inputs = next(tensor.dims[0] for tensor in graph.initializer if tensor.name == node.input[1])
        # Either way, the channels are on axis 1 of 4.
        shape = [0, 0, 0, 0] if node.op_type == "Conv" else [-1, inputs, 1, 1]
        graph.initializer.append(numpy_helper.from_array(np.array(shape, np.int64), f"{name}/shape"))
        graph.initializer.append(numpy_helper.from_array(np.array([0, 2, 3], np.int64), f"{name}/axes"))
        graph.node.append(helper.make_node("Reshape", [source, f"{name}/shape"], [f"{name}/read"]))
        graph.node.append(helper.make_node("Mul", [f"{name}/read"] * 2, [f"{name}/squares"]))
        for meter in ("ReduceMax", "ReduceMean"):
            reading = f"{name}/{meter}"
            graph.node.append(helper.make_node(meter, [f"{name}/squares", f"{name}/axes"], [reading], keepdims=0))
            graph.output.append(helper.make_empty_tensor_value_info(reading))
    return metered


def _plan(node: NodeProto, weights: np.ndarray, peaks: np.ndarray, powers: np.ndarray) -> _Layer:
    """`peaks` and `powers` are (inputs,): each input channel's largest magnitude and mean square."""
    smoothing = None
    # Activations share one step, so a few large channels would round all the others to zero. Convolutions are left
    # alone, so that nothing stands between one INT8 convolution and the next.
    if node.op_type == "MatMul":
        smoothing = peaks**_SMOOTHING / np.maximum(np.abs(weights).max(axis=1), _TINY) ** (1 - _SMOOTHING)
        peaks, powers, weights = peaks / smoothing, powers / smoothing**2, weights.T * smoothing
    weights = weights.reshape(*weights.shape[:2], -1)  # (outputs, inputs, taps)
    step = peaks.max() / _LEVELS
    weight_steps = np.maximum(np.abs(weights).max(axis=(1, 2)), _TINY) / _LEVELS
    gains = np.square(weights).sum(axis=2)
    # Rounding to a step adds noise of power step² / 12.
    noise = (step**2 * gains.sum(axis=1) + weight_steps**2 * powers.sum() * weights.shape[2]) / 12
    share = np.minimum(noise / np.maximum(gains @ powers, _TINY**2), 1).mean()
    return _Layer(node.output[0], smoothing, step, weight_steps, float(share))


def _quantised(model: ModelProto, layers: list[_Layer]) -> ModelProto:
    result = copy.deepcopy(model)
    chosen = {layer.output: layer for layer in layers}
    nodes: list[NodeProto] = []

    def constant(name: str, value: np.ndarray, dtype: type = np.float32) -> str:
        result.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add(operator: str, inputs: list[str], output: str, axis: int | None = None) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], output, axis=axis))
        return output

    def rounded(source: str, name: str, factors: np.ndarray | None, steps: np.ndarray, axis: int | None) -> str:
        if factors is not None:
            source = add("Mul", [source, constant(f"{name}/factors", factors)], f"{name}/smooth")
        grid = [constant(f"{name}/scale", steps), constant(f"{name}/zero", np.zeros_like(steps), np.int8)]
        integers = add("QuantizeLinear", [source, *grid], f"{name}/int8", axis)
        return add("DequantizeLinear", [integers, *grid], name, axis)

    for node in result.graph.node:
        if layer := chosen.get(node.output[0]):
            down, up = (None, None) if layer.smoothing is None else (1 / layer.smoothing, layer.smoothing[:, None])
            output_axis = 0 if node.op_type == "Conv" else 1
            node.input[0] = rounded(node.input[0], f"{layer.output}/input", down, layer.activation_step, None)
            node.input[1] = rounded(node.input[1], f"{layer.output}/weights", up, layer.weight_steps, output_axis)
        nodes.append(node)
    replace_nodes(result.graph, nodes)
    return result


def _run(model: ModelProto, folder: Path, samples: Sequence[Arrays]) -> list[Arrays]:
    entries = {
        "session.model_external_initializers_file_folder_path": str(folder),
        "session.disable_quant_qdq": "1",  # The processor's own INT8 kernels saturate without VNNI. A GPU's do not.
    }
    session = open_session(model.SerializeToString(), entries)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(names, sample), strict=True)) for sample in samples]


def _cosine(found: list[Arrays], expected: list[Arrays]) -> float:
    """The mean over its vectors, which lie along the last axis, for the sample's output that agrees least."""
    pairs = zip(found, expected, strict=True)
    return float(np.min([(unit(a[name]) * unit(b[name])).sum(-1).mean() for a, b in pairs for name in b]))
