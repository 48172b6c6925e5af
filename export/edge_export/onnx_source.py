"""A user's own ONNX embedder, with our preprocessing joined in front of it and an L2 norm behind."""

import copy
import hashlib
import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
import torch
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper
from onnxscript import ir, optimizer
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from edge_export.checkpoints.settings import per_channel
from edge_export.graphs import OPSET, PAPER_CROP, Run, Source, to_onnx
from edge_export.modules import Normalise, cut_crops
from edge_galleries.arrays import Arrays, unit
from edge_galleries.errors import InputError
from edge_galleries.manifest import Patches, Shape
from edge_runtime.machine import usable_cores
from edge_runtime.windows import window_grid

log = logging.getLogger(__name__)

_Rgb = Sequence[float] | None
_OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.DOUBLE)
_NUMBER = re.compile(r"-?\d*\.?\d+(?:e-?\d+)?")
_LEAST_DIM = 8  # Fewer numbers are scores or boxes.
_PATCH_SIDES = (4, 8, 14, 16, 32)
_EXTRA_TOKENS = range(1, 10)  # A class token, and up to eight registers.
_TRIAL_BATCH = 5  # Unlikely to equal another axis, which could hide a wrong reshape.


class OnnxSource(Source):
    """The keywords are edge-export's options. Raises InputError for a file that does not embed an RGB image."""

    def __init__(
        self, path: str | os.PathLike[str], *, mean: _Rgb = None, std: _Rgb = None, output: str | None = None
    ) -> None:
        self._path = path = Path(path).expanduser()
        self._model = _read(path)
        self._input = _image_input(path, self._model.graph)
        self.name, self.modes, self.crop_side = path.stem, ("crops",), max(self._input.size)
        with _refusing(f"{path} cannot be loaded by ONNX Runtime"):
            self._session = _session(path)
        with _refusing(f"{path} does not run on an input of shape {self._input.shape()}; export it with a fixed size"):
            trials = [self._session.run(None, self._input.feed(crop)) for crop in self._input.samples(2)]
        outputs = {each.name: values for each, *values in zip(self._session.get_outputs(), *trials, strict=True)}
        self._readout = _choose_output(path, outputs, self._input, output)

        said = {entry.key.lower().removeprefix("image_"): entry.value for entry in self._model.metadata_props}
        self._bgr = said.get("image.bitmappixelformat", "").lower() == "bgr8"
        mean, std = mean or _NUMBER.findall(said.get("mean", "")), std or _NUMBER.findall(said.get("std", ""))
        self.mean = per_channel(mean or IMAGENET_DEFAULT_MEAN, "mean")
        self.std = per_channel(std or IMAGENET_DEFAULT_STD, "std")
        if not (mean and std):
            log.warning(
                f"The file does not say how images were normalised, so taking mean {self.mean} and std {self.std}; "
                "--mean and --std set others."
            )

    @cached_property
    def fingerprint(self) -> str:
        settings = repr((self.mean, self.std, self._input, self._readout)).encode()
        return hashlib.sha256(self._model.SerializeToString() + settings).hexdigest()

    def graph(self, patches: Patches, shape: Shape) -> tuple[ModelProto, Run]:
        cutter = _Cutter(Normalise(self.mean, self.std), self._input, self._bgr)

        def run(inputs: Arrays) -> Arrays:
            crops = cutter(torch.tensor(inputs["image"])).numpy()
            outputs = [self._session.run([self._readout.name], self._input.feed(crop))[0] for crop in crops]
            vectors = unit(np.stack([self._readout.vector(each) for each in outputs]))
            return {"embedding": vectors[:1], "windows": vectors[None, 1:]}

        front, count = to_onnx(cutter, shape, ["crops"]), 1 + len(window_grid(shape).boxes)
        with _refusing(f"{self._path} cannot be converted to opset {OPSET} or later with fixed shapes"):
            return _joined(front, self._batching(self._plain, self._input, count), self._readout, count), run

    @cached_property
    def _plain(self) -> ModelProto:
        return _standardised(self._model, self._input.name, self._readout.name)

    @cached_property
    def _batching(self) -> Callable[[ModelProto, "_Input", int], ModelProto]:
        """The first way to take many crops that gives the answers of one at a time. Declared shapes often lie."""
        crops, name = self._input.samples(_TRIAL_BATCH), self._plain.graph.input[0].name
        alone, batch = _session(self._plain), self._input.batch
        answers = [alone.run(None, {name: crop[None].repeat(batch, 0)})[0] for crop in crops]
        expected = np.reshape(answers, (len(crops), batch, -1))[:, 0]
        for batching in (_fixed, _rebatched):
            with suppress(Exception):  # A baked batch size fails in the optimiser, on loading or on running.
                found = _session(batching(self._plain, self._input, len(crops))).run(None, {name: crops})[0]
                if np.abs(found.reshape(expected.shape) - expected).max() <= 1e-4 * np.abs(expected).max():
                    return batching
        log.warning(f"{self._path} cannot take a batch, so crops run one at a time; a dynamic batch would be faster.")
        return _scanned


@contextmanager
def _refusing(sentence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The errors of protobuf, onnx and ONNX Runtime share no narrower type.
        raise InputError(f"{sentence} ({' '.join(str(error).split())[:300].rstrip('.')}).") from error


def _read(path: Path) -> ModelProto:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    with _refusing(f"{path} is truncated, damaged or not an ONNX model; copy it again"):
        model = onnx.load(path, "protobuf", load_external_data=False)
        if not (model.graph.output and model.opset_import):
            raise ValueError("it has no whole graph")
    files = {at.value for tensor in model.graph.initializer for at in tensor.external_data if at.key == "location"}
    with _refusing(f"{path} needs its weights whole and beside it, in {', '.join(sorted(files)[:3]) or 'their files'}"):
        onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _session(model: Path | ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, usable_cores()
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=False)


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: np.dtype
    batch: int  # 1 where it is dynamic.
    size: Shape
    channels_last: bool

    def shape(self, count: int | None = None) -> tuple[int, ...]:
        return (count or self.batch, *((*self.size, 3) if self.channels_last else (3, *self.size)))

    def feed(self, crop: np.ndarray) -> Arrays:
        return {self.name: crop[None].repeat(self.batch, 0).astype(self.dtype)}

    def samples(self, count: int) -> np.ndarray:
        """Noise, each crop with its own brightness and contrast, so that a statistic over the batch shows."""
        levels = np.linspace(-1, 1, count).reshape(-1, 1, 1, 1)
        return (levels + (1 + levels / 2) * np.random.default_rng(0).normal(size=self.shape(count))).astype(np.float32)


def _image_input(path: Path, graph: GraphProto) -> _Input:
    weights = {tensor.name for tensor in graph.initializer}  # Old exporters list them as inputs too.
    inputs = [each for each in graph.input if each.name not in weights]
    if len(inputs) != 1:
        names = ", ".join(each.name for each in inputs)
        raise InputError(f"{path} has {len(inputs)} inputs ({names}); export the part that takes one image alone.")
    name, tensor = inputs[0].name, inputs[0].type.tensor_type
    if tensor.elem_type not in (TensorProto.FLOAT, *_OTHER_FLOATS):
        raise InputError(f"{path} takes {TensorProto.DataType.Name(tensor.elem_type)}; export it with a float input.")
    dims = [max(dim.dim_value, 0) for dim in tensor.shape.dim]  # 0 where it is dynamic.
    channels_last = len(dims) == 4 and dims[1] != 3 and dims[3] == 3
    if len(dims) != 4 or not (channels_last or dims[1] in (0, 3)):
        shape = ", ".join(str(dim or "any") for dim in dims)
        raise InputError(f"{path} takes an input of shape ({shape}), which is not a batch of RGB images.")
    height, width = dims[1:3] if channels_last else dims[2:]
    size = height or width or PAPER_CROP, width or height or PAPER_CROP
    return _Input(name, helper.tensor_dtype_to_np_dtype(tensor.elem_type), dims[0] or 1, size, channels_last)


class _Cutter(nn.Module):
    def __init__(self, normalise: Normalise, image: _Input, bgr: bool) -> None:
        super().__init__()
        self.normalise, self.image, self.bgr = normalise, image, bgr

    def forward(self, image: Tensor) -> Tensor:
        rgb = self.normalise(image)
        crops = cut_crops(torch.cat(rgb.split(1, dim=1)[::-1], dim=1) if self.bgr else rgb, self.image.size)
        return crops.permute(0, 2, 3, 1) if self.image.channels_last else crops


@dataclass(frozen=True)
class _Readout:
    """How one crop's output becomes a vector: as a matrix, of which the first or the mean is taken along `axis`."""

    name: str
    matrix: tuple[int, int]
    axis: int = 0
    averaged: bool = False
    assumption: str = ""

    def vector(self, output: np.ndarray) -> np.ndarray:
        matrix = output.astype(np.float32).reshape(-1, *self.matrix)[0]
        return matrix.mean(self.axis) if self.averaged else matrix.take(0, self.axis)


def _choose_output(path: Path, outputs: dict[str, list[np.ndarray]], image: _Input, asked: str | None) -> _Readout:
    """`outputs` holds the values of each for two different crops."""
    listed = ", ".join(f"{name} {getattr(values[0], 'shape', '')}".strip() for name, values in outputs.items())
    if asked and asked not in outputs:
        raise InputError(f"{path} has no output {asked}, only {listed}.")
    usable, reasons = [], []
    for name in [asked] if asked else outputs:
        try:
            usable.append(_readout(name, outputs[name], image, bool(asked)))
        except ValueError as reason:
            reasons.append(f"{name} {reason}")
    if not usable:
        raise InputError(f"{path} gives no embedding: {'; '.join(reasons)}.")
    # transformers' "embeddings" can be a network's first layer, so a name decides only for a vector.
    plain = [each for each in usable if "embed" in each.name.lower() and not each.assumption] or usable
    if len(plain) > 1:
        raise InputError(f"{path} has several outputs, so say which is the embedding with --output: {listed}.")
    if len(outputs) > 1 and not asked:
        log.warning(f"Taking the output {plain[0].name} as the embedding; --output chooses from {listed}.")
    if plain[0].assumption:
        log.warning(plain[0].assumption)
    return plain[0]


def _readout(name: str, values: list[np.ndarray], image: _Input, asked: bool) -> _Readout:
    """Raises ValueError, with the end of a sentence, for an output that is not an embedding."""
    if not all(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in values):
        raise ValueError("is not an array of floats")
    shape = values[0].shape
    shape = (1, *shape) if len(shape) == 1 and image.batch == 1 else shape  # What squeeze() leaves of one vector.
    readout = _layout(name, shape[1:], image.size) if shape[:1] == (image.batch,) else None
    if readout is None or readout.matrix[1 - readout.axis] < _LEAST_DIM or values[1].shape != values[0].shape:
        raise ValueError(f"has shape {shape}, which is not a vector of {_LEAST_DIM} or more, a feature map or tokens")
    vectors = np.stack([readout.vector(value) for value in values])
    if not np.isfinite(vectors).all() or np.array_equal(*vectors):
        raise ValueError("is constant or not finite")
    probabilities = vectors.min() >= 0 and np.allclose(vectors.sum(axis=1), 1, atol=2e-3)
    if not asked and (probabilities or re.search("logit|prob|score", name.lower())):
        raise ValueError(f"looks like class scores, so export the layer before them or insist with --output {name}")
    return readout


def _layout(name: str, shape: tuple[int, ...], size: Shape) -> _Readout | None:
    """For an output of this shape without its batch."""
    if shape and math.prod(shape) == max(shape):
        return _Readout(name, (1, max(shape)))
    if len(shape) == 2:
        extras = {shape[0] - (size[0] // side) * (size[1] // side) for side in _PATCH_SIDES if side <= min(size)}
        if 0 in extras:
            return _Readout(name, shape, 0, True, f"{name} holds tokens and no class token, so taking their mean.")
        if extras.intersection(_EXTRA_TOKENS):
            return _Readout(name, shape, 0, False, f"{name} holds tokens, so taking the first as the class token.")
    if len(shape) == 3 and all(shape) and size not in (shape[1:], shape[:2]):
        # The rows and columns are the two axes that have the image's proportions.
        first, last = (abs(math.log(rows * size[1] / (columns * size[0]))) for rows, columns in (shape[1:], shape[:2]))
        matrix, axis = ((shape[0], shape[1] * shape[2]), 1) if first <= last else ((shape[0] * shape[1], shape[2]), 0)
        return _Readout(name, matrix, axis, True, f"{name} is a feature map, so taking the mean of its cells.")
    return None


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _standardised(model: ModelProto, image: str, output: str) -> ModelProto:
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
        if tensor.data_type in _OTHER_FLOATS:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i in _OTHER_FLOATS:
            attribute.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type in _OTHER_FLOATS:
            value.type.tensor_type.elem_type = TensorProto.FLOAT


def _floats(name: str, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _integers(graph: GraphProto, values: int | Sequence[int]) -> str:
    name = f"{graph.name}/integers{len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
    return name


def _fixed(model: ModelProto, image: _Input, count: int) -> ModelProto:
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


def _rebatched(model: ModelProto, image: _Input, count: int) -> ModelProto:
    """Undoes the two usual ways that a batch size is baked in: a reshape's first axis, and a class token."""
    model = onnx.shape_inference.infer_shapes(_fixed(model, image, image.batch), data_prop=True)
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
    return _fixed(model, image, count)


def _scanned(model: ModelProto, image: _Input, count: int) -> ModelProto:
    """Right for any graph: a loop over the crops. The weights stay outside it, where pack_onnx finds them."""
    model = _fixed(model, image, image.batch)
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


def _joined(front: ModelProto, batched: ModelProto, readout: _Readout, count: int) -> ModelProto:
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
