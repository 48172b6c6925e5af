"""Every kind of graph that we export, through our own build function. TensorRT-RTX builds without a GPU."""

import sys

import numpy as np
import pytest
import timm
import torch

from edge_export.embedder import TorchEmbedder
from edge_export.graphs import TorchSource, export_graphs
from edge_export.variants.fp16 import to_fp16
from edge_export.variants.qdq import to_qdq
from edge_galleries.arrays import unit
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.tensor_rt_plans import build_plan
from export.variants.small_graphs import run, save_variant, store, write_graph

rtx = pytest.importorskip("tensorrt_rtx_bindings")

SHAPE = (96, 128)
SAMPLES = [{"image": image} for image in np.random.default_rng(0).integers(0, 256, (4, 1, *SHAPE, 3), np.uint8)]
ARCHITECTURES = {
    "vit_small_patch14_dinov2": {"depth": 1, "patch_size": 16},
    "convnext_atto": {"depths": (1, 1, 1, 1), "conv_mlp": False},  # With ConvNeXt-T's kind of block.
    "resnet10t": {},
    "test_efficientnet": {},
}
KINDS = [(name, "pooled") for name in ARCHITECTURES] + [(name, "crops") for name in list(ARCHITECTURES)[:2]]
KINDS += [(name, "cells") for name in list(ARCHITECTURES)[::2]]  # One resolution, and two.


@pytest.fixture(autouse=True)
def _rtx_as_tensorrt(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", rtx)


@pytest.mark.parametrize(("architecture", "kind"), KINDS)
def test_each_precision_builds(tmp_path, architecture, kind):
    torch.manual_seed(0)
    backbone = timm.create_model(architecture, num_classes=0, **ARCHITECTURES[architecture]).eval()
    head = torch.nn.Linear(backbone.head_hidden_size, 32)
    embedder = TorchEmbedder(architecture, backbone, head, (0.5,) * 3, (0.25,) * 3, trained_side=32)
    source = TorchSource(embedder).with_cells() if kind == "cells" else TorchSource(embedder)
    exported = export_graphs(source, "crops" if kind == "crops" else "pooled", [SHAPE])
    graph = store(tmp_path, exported.graphs, exported.weights)
    expected = run(graph, SAMPLES[0])
    sizes = [len(build_plan(graph))]
    for model in (to_fp16(graph), to_qdq(graph, SAMPLES)):
        variant = save_variant(model, graph)
        sizes.append(len(build_plan(variant)))
        for found, wanted in zip(run(variant, SAMPLES[0]), expected, strict=True):
            assert (unit(found) * unit(wanted)).sum(-1).mean() > 0.98
    # TensorRT must fold the casts, and not keep FP32 weights. In a tiny network, kernels outweigh the weights.
    if len(exported.weights) > 5e6:
        assert max(sizes[1:]) < 0.8 * sizes[0]


def test_a_refused_graph_names_the_cause(tmp_path, capfd):
    text = "tally (float[8, 32] x) => (float[8] y) { scaled = Mul(x, gain)  y = Det(scaled) }"
    with pytest.raises(EngineError, match=r"could not read the graph fp32\.onnx.*Det"):
        build_plan(write_graph(tmp_path, text, gain=np.ones((8, 32))))
    assert not capfd.readouterr().out  # That is where results go.
