import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from edge_export.variants.fp16 import to_fp16
from export.variants.small_graphs import output_types, run, save_variant, write_graph

RANDOM = np.random.default_rng(0)
IMAGE = {"image": RANDOM.integers(0, 256, (1, 32), np.uint8)}
WEIGHTS = {"first": RANDOM.normal(size=(32, 32)), "second": RANDOM.normal(size=(32, 32))}


@pytest.fixture
def graph(tmp_path):
    """Both norms read values in the thousands, whose squares FP16 cannot hold."""
    text = """embed (uint8[1, 32] image) => (float[1, 32] embedding, float[1, 32] feature_map) <float mean = {99}> {
        pixels = Cast<to = 1>(image)
        centred = Sub(pixels, mean)
        hidden = MatMul(centred, first)
        feature_map = Relu(hidden)
        normal = LayerNormalization(feature_map, gain)
        vector = MatMul(normal, second)
        length = ReduceL2(vector)
        embedding = Div(vector, length)
    }"""
    return write_graph(tmp_path, text, gain=np.full(32, 200), **WEIGHTS)


def test_only_the_products_and_what_lies_between_them_are_fp16(graph):
    types = output_types(to_fp16(graph))
    assert types["MatMul"] + types["Relu"] == ["float16"] * 3
    assert types["Sub"] + types["LayerNormalization"] + types["ReduceL2"] + types["Div"] == ["float32"] * 4


def test_large_activations_survive_real_fp16_arithmetic(graph):
    # ONNX Runtime would widen most of it to FP32 on a processor. The reference computes in the stated types.
    model = onnx.load(save_variant(to_fp16(graph), graph))
    embedding, feature_map = ReferenceEvaluator(model).run(None, IMAGE)
    expected = run(graph, IMAGE)
    assert feature_map.max() > 256
    np.testing.assert_allclose(embedding, expected[0], atol=2e-3)
    np.testing.assert_allclose(feature_map, expected[1], atol=1)


def test_a_loop_still_finds_the_outer_tensor_that_it_reads(tmp_path):
    text = """scan (uint8[1, 32] image) => (float[1, 32] total) {
        pixels = Cast<to = 1>(image)
        hidden = MatMul(pixels, first)
        total = Scan<num_scan_inputs = 1, body = step (float[1, 32] sum, float[32] row) => (float[1, 32] next) {
            scaled = Mul(hidden, row)
            next = Add(sum, scaled)
        }>(pixels, second)
    }"""
    graph = write_graph(tmp_path, text, **WEIGHTS)
    np.testing.assert_allclose(run(save_variant(to_fp16(graph), graph), IMAGE), run(graph, IMAGE), rtol=0.02, atol=5)
