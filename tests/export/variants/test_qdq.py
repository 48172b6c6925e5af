import numpy as np
import pytest
from onnx import numpy_helper

from edge_export.variants.qdq import to_qdq
from edge_galleries.arrays import unit
from export.variants.small_graphs import output_types, run, save_variant, write_graph

# A few channels a thousand times larger than the rest, which the next layer scales back: as in a trained ViT.
OUTLIERS = np.where(np.arange(32) < 2, 1000, 1)
PRODUCTS = """embed (float[8, 32] x) => (float[8, 32] y) {
    wide = MatMul(x, first)
    y = MatMul(wide, second)
}"""
CONVOLUTIONS = """embed (float[1, 32, 8, 8] x) => (float[1, 8, 8, 32] y) {
    mixed = Conv<group = 32>(x, depthwise)
    wide = Conv(mixed, first, bias)
    narrow = Conv(wide, second)
    y = Transpose<perm = [0, 2, 3, 1]>(narrow)
}"""


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def quantise(graph, shape, samples=8):
    """The model, and its least cosine to FP32 on an input that it was not calibrated on."""
    model = to_qdq(graph, [{"x": normal(*shape, seed=seed)} for seed in range(samples)])
    [found], [expected] = (run(path, {"x": normal(*shape, seed=99)}) for path in (save_variant(model, graph), graph))
    return model, (unit(found) * unit(expected)).sum(-1).min()


def convolutions(folder, scales):
    first, second = normal(32, 32) * scales[:, None], normal(32, 32, seed=1) / scales
    weights = {"first": first[..., None, None], "second": second[..., None, None]}
    return write_graph(folder, CONVOLUTIONS, depthwise=normal(32, 1, 1, 1), bias=normal(32), **weights)


def test_outlying_channels_are_smoothed_so_that_every_product_is_int8(tmp_path):
    first, second = normal(32, 32) * OUTLIERS, normal(32, 32, seed=1) / OUTLIERS[:, None]
    model, cosine = quantise(write_graph(tmp_path, PRODUCTS, first=first, second=second), (8, 32))
    assert output_types(model)["QuantizeLinear"] == ["int8"] * 4
    assert cosine > 0.99


def test_a_layer_that_int8_would_ruin_runs_in_fp16(tmp_path):
    model, cosine = quantise(convolutions(tmp_path, OUTLIERS), (1, 32, 8, 8))
    assert output_types(model)["Conv"] == ["float16", "float32", "float16"]  # Dequantised values are float32.
    assert cosine > 0.99


def test_it_is_the_int8_that_tensorrt_takes(tmp_path):
    model, _ = quantise(convolutions(tmp_path, np.ones(32)), (1, 32, 8, 8))
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    pairs = [node.input[1:] for node in model.graph.node if node.op_type == "DequantizeLinear"]
    scales, zeros = ([numpy_helper.to_array(stored[name]) for name in names] for names in zip(*pairs, strict=True))
    assert [scale.shape for scale in scales] == [(), (32,), (), (32,)]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert [node.input[2:] for node in model.graph.node if node.op_type == "Conv"] == [[], ["bias"], []]


def test_dead_channels_and_a_single_sample_give_usable_scales(tmp_path):
    alive = np.arange(32) > 3
    graph = write_graph(
        tmp_path, PRODUCTS, first=normal(32, 32) * alive, second=normal(32, 32, seed=1) * alive[::-1, None]
    )
    assert quantise(graph, (8, 32), samples=1)[1] > 0.9


def test_a_model_with_nothing_to_quantise_is_refused(tmp_path):
    graph = write_graph(tmp_path, "scale (float[8, 32] x) => (float[8, 32] y) { y = Mul(x, gain) }", gain=normal(8, 32))
    with pytest.raises(ValueError, match="large enough for INT8"):
        quantise(graph, (8, 32))
