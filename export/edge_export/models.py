"""Putting a model's files into a bundle. They are slow to make, so they are cached."""

from collections.abc import Callable, Sequence
from importlib import metadata

import numpy as np
from msgspec.structs import replace

from edge_export.graphs import Source, export_graphs
from edge_galleries.cache import Entry
from edge_galleries.manifest import Graph, Model, Patches, Shape, Variant
from edge_galleries.writer import Writer
from edge_runtime.engines.choice import ENGINES

FP32_TOLERANCE = 1e-4
_LIBRARIES = ("surface-edge", "torch", "timm", "onnx", "onnxscript")


def cached_files(key: object, build: Callable[[], Sequence[bytes]]) -> list[bytes]:
    entry = Entry("graphs", key, [metadata.version(library) for library in _LIBRARIES])
    arrays = entry.get(lambda: {str(number): np.frombuffer(data, np.uint8) for number, data in enumerate(build())})
    return [arrays[str(number)].tobytes() for number in range(len(arrays))]


def store_model(writer: Writer, source: Source, patches: Patches, shapes: Sequence[Shape]) -> Model:
    """The model with its FP32 variant alone."""

    def build() -> list[bytes]:
        exported = export_graphs(source, patches, shapes)
        return [exported.weights, *exported.graphs, *exported.probes]

    bare = Model(source.name, patches, source.mean, source.std, tuple(shapes), (), ())
    return store_graphs(writer, bare, (source.fingerprint, patches, shapes), build)


def store_graphs(writer: Writer, bare: Model, key: object, build: Callable[[], Sequence[bytes]]) -> Model:
    """`bare` with its probes and FP32 variant. `build` gives the weights, each shape's graph, and each's probes."""
    (weights, *files), count = cached_files(key, build), len(bare.shapes)
    shared = writer.put("models", "bin", weights)
    graphs = tuple(Graph(writer.put("models", "onnx", graph), shared) for graph in files[:count])
    return replace(
        bare,
        probes=tuple(writer.put("arrays", "npz", probes) for probes in files[count:]),
        variants=(Variant("fp32", "fp32", tuple(ENGINES), graphs, FP32_TOLERANCE, drift=0.0),),
    )
