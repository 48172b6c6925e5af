"""What a user's graph takes, and which of its outputs is the embedding."""

import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import GraphProto, TensorProto, helper

from edge_export.graphs import PAPER_CROP
from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape

log = logging.getLogger(__name__)

OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.DOUBLE)
_LEAST_DIM = 8  # Fewer numbers are scores or boxes.
_PATCH_SIDES = (4, 8, 14, 16, 32)
_EXTRA_TOKENS = range(1, 10)  # A class token, and up to eight registers.


@dataclass(frozen=True)
class ImageInput:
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


def image_input(path: Path, graph: GraphProto) -> ImageInput:
    weights = {tensor.name for tensor in graph.initializer}  # Old exporters list them as inputs too.
    inputs = [each for each in graph.input if each.name not in weights]
    if len(inputs) != 1:
        names = ", ".join(each.name for each in inputs)
        raise InputError(f"{path} has {len(inputs)} inputs ({names}); export the part that takes one image alone.")
    name, tensor = inputs[0].name, inputs[0].type.tensor_type
    if tensor.elem_type not in (TensorProto.FLOAT, *OTHER_FLOATS):
        raise InputError(f"{path} takes {TensorProto.DataType.Name(tensor.elem_type)}; export it with a float input.")
    dims = [max(dim.dim_value, 0) for dim in tensor.shape.dim]  # 0 where it is dynamic.
    channels_last = len(dims) == 4 and dims[1] != 3 and dims[3] == 3
    if len(dims) != 4 or not (channels_last or dims[1] in (0, 3)):
        shape = ", ".join(str(dim or "any") for dim in dims)
        raise InputError(f"{path} takes an input of shape ({shape}), which is not a batch of RGB images.")
    height, width = dims[1:3] if channels_last else dims[2:]
    size = height or width or PAPER_CROP, width or height or PAPER_CROP
    return ImageInput(name, helper.tensor_dtype_to_np_dtype(tensor.elem_type), dims[0] or 1, size, channels_last)


@dataclass(frozen=True)
class Readout:
    """How one crop's output becomes a vector: as a matrix, of which the first or the mean is taken along `axis`."""

    name: str
    matrix: tuple[int, int]
    axis: int = 0
    averaged: bool = False
    assumption: str = ""

    def vector(self, output: np.ndarray) -> np.ndarray:
        matrix = output.astype(np.float32).reshape(-1, *self.matrix)[0]
        return matrix.mean(self.axis) if self.averaged else matrix.take(0, self.axis)


def choose_output(path: Path, outputs: dict[str, list[np.ndarray]], image: ImageInput, asked: str | None) -> Readout:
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


def _readout(name: str, values: list[np.ndarray], image: ImageInput, asked: bool) -> Readout:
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


def _layout(name: str, shape: tuple[int, ...], size: Shape) -> Readout | None:
    """For an output of this shape without its batch."""
    if shape and math.prod(shape) == max(shape):
        return Readout(name, (1, max(shape)))
    if len(shape) == 2:
        extras = {shape[0] - (size[0] // side) * (size[1] // side) for side in _PATCH_SIDES if side <= min(size)}
        if 0 in extras:
            return Readout(name, shape, 0, True, f"{name} holds tokens and no class token, so taking their mean.")
        if extras.intersection(_EXTRA_TOKENS):
            return Readout(name, shape, 0, False, f"{name} holds tokens, so taking the first as the class token.")
    if len(shape) == 3 and all(shape) and size not in (shape[1:], shape[:2]):
        # The rows and columns are the two axes that have the image's proportions.
        first, last = (abs(math.log(rows * size[1] / (columns * size[0]))) for rows, columns in (shape[1:], shape[:2]))
        matrix, axis = ((shape[0], shape[1] * shape[2]), 1) if first <= last else ((shape[0] * shape[1], shape[2]), 0)
        return Readout(name, matrix, axis, True, f"{name} is a feature map, so taking the mean of its cells.")
    return None
