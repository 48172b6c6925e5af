"""Every lower precision that a bundle can carry, and which engines run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

import onnx

from edge_export.onnx_files import pack_onnx
from edge_export.variants.dynamic_int8 import to_dynamic_int8
from edge_export.variants.fp16 import to_fp16
from edge_export.variants.openvino_int8 import to_openvino_int8
from edge_export.variants.qdq import to_qdq
from edge_galleries.arrays import Arrays
from edge_galleries.manifest import Precision

# For each shape: its FP32 graph, and inputs to calibrate on.
Shapes = Sequence[tuple[Path, Sequence[Arrays]]]


@dataclass(frozen=True)
class Recipe:
    """`build` gives a graph and its weights for each shape in turn. Empty weights stand for FP32's own file."""

    name: str
    precision: Precision
    engines: tuple[str, ...]
    build: Callable[[Shapes], list[bytes]]
    suffix: str = "onnx"
    library: str = "onnx"
    slow_on_crops: bool = False  # It takes minutes in crops mode, so there it is made only when asked for.

    def version(self) -> str | None:
        """That of the library that builds it, or None where this platform has none."""
        return metadata.version(self.library) if util.find_spec(self.library) else None


def _openvino(shapes: Shapes) -> list[bytes]:
    return [data for graph, samples in shapes for data in to_openvino_int8(graph, samples)]


def _dynamic(shapes: Shapes) -> list[bytes]:
    graphs, weights = pack_onnx([to_dynamic_int8(graph) for graph, _ in shapes])
    # A convolutional network has next to nothing that this quantises.
    if len(weights) > 0.8 * onnx.load(shapes[0][0]).ByteSize():
        return []
    return [data for graph in graphs for data in (graph, weights)]


def _fp16(shapes: Shapes) -> list[bytes]:
    # The rewrite does not reach inside a loop, and FP32 must not pass under another name.
    if any(node.op_type == "Scan" for node in onnx.load(shapes[0][0], load_external_data=False).graph.node):
        return []
    return [data for graph, _ in shapes for data in (to_fp16(graph).SerializeToString(), b"")]


def _qdq(shapes: Shapes) -> list[bytes]:
    return [data for graph, samples in shapes for data in (to_qdq(graph, samples).SerializeToString(), b"")]


RECIPES = (
    Recipe("int8-openvino", "int8", ("openvino",), _openvino, suffix="xml", library="nncf"),
    Recipe("int8-dynamic", "int8", ("onnxruntime",), _dynamic),
    Recipe("fp16", "fp16", ("tensorrt", "cuda"), _fp16),
    Recipe("int8-qdq", "int8", ("tensorrt",), _qdq, slow_on_crops=True),
)
