import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from checkpoint_forms import IMAGENET, OWN, randomised, reference
from edge_export import graphs
from edge_export.modules import cut_crops
from edge_export.probe_images import probe_images
from edge_export.user_onnx.source import OnnxSource
from edge_galleries.arrays import unit
from edge_galleries.errors import InputError
from edge_runtime.engines.choice import why_missing
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.engines.open_vino import OpenVino
from edge_runtime.engines.probes import Probes
from edge_runtime.engines.tensor_rt_plans import build_plan
from export.variants.small_graphs import store

pytestmark = pytest.mark.filterwarnings("ignore")  # The old exporter warns that it is old.

SHAPE, SIZE = (48, 64), (32, 32)
ENGINES = [engine for engine in (OnnxRuntime, OpenVino) if why_missing(engine) is None]
BATCH, ANY_SIZE = {"image": {0: "n"}}, {"image": {0: "n", 2: "height", 3: "width"}}


class Net(nn.Module):
    """A few layers, and `wiring(net, *inputs)` to join them."""

    def __init__(self, wiring):
        super().__init__()
        self.cells = nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.GELU())
        self.token = nn.Parameter(torch.zeros(1, 1, 16))
        self.norm, self.qkv, self.head = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 24)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.wiring = wiring
        randomised(self)

    def forward(self, *inputs):
        return self.wiring(self, *inputs)


def vector(net, x):
    return net.head(net.cells(x).mean((2, 3)))


def cells(net, x):
    return net.cells(x)


def mean_cell(net, x):
    return net.cells(x).mean((2, 3))


def patches(net, x):
    return net.cells(x).flatten(2).transpose(1, 2)


def tokens(net, x):
    x = torch.cat([net.token.expand(x.shape[0], -1, -1), patches(net, x)], dim=1)
    query, key, value = net.qkv(net.norm(x)).reshape(x.shape[0], -1, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind()
    return x + ((query @ key.transpose(2, 3)).softmax(-1) @ value).transpose(1, 2).reshape(x.shape)


def class_token(net, x):
    return tokens(net, x)[:, 0]


def attended(net, x):
    """torch's own attention keeps the batch on the second axis."""
    return net.attention(*[patches(net, x)] * 3, need_weights=False)[0].mean(1)


def padded(net, x):
    return class_token(net, nn.functional.pad(x, (0, 8, 0, 8)))


def standardised(net, x):
    """Runs on a batch without complaint, and mixes its images."""
    return vector(net, x - x.mean())


def save(folder, wiring, shape=(1, 3, *SIZE), dtype=torch.float32, outputs=("embedding",), inputs=1, **options):
    path, example = folder / "mine.onnx", (torch.zeros(shape, dtype=dtype),) * inputs
    net = Net(wiring).to(dtype) if dtype.is_floating_point else Net(wiring)
    options = {"dynamo": False, "input_names": ["image", "mask"][:inputs], "output_names": [*outputs]} | options
    torch.onnx.export(net, example, path, verbose=False, **options)
    return path


@pytest.fixture(autouse=True)
def _one_export_for_each_front(monkeypatch, fronts={}):  # noqa: B006
    """Tracing the same preprocessing again would take most of each test's time."""

    def to_onnx(module, inputs, outputs):
        key = module(torch.tensor(probe_images(inputs["image"].shape[1:3])[0])).numpy()
        key = key.shape, hash(key.tobytes())
        if key not in fronts:
            fronts[key] = graphs.to_onnx(module, inputs, outputs).SerializeToString()
        return onnx.load_from_string(fronts[key])

    monkeypatch.setattr("edge_export.user_onnx.source.to_onnx", to_onnx)


def assert_exports(source, folder, original, size=SIZE, normalisation=IMAGENET):
    """The packed graph passes its self-test, and agrees with the torch model run on one crop at a time."""
    exported = graphs.export_graphs(source, "crops", [SHAPE])
    graph, probes = store(folder, exported.graphs, exported.weights), Probes.from_bytes(exported.probes[0])
    crops = cut_crops(torch.tensor(probes.inputs[2]["image"]).flip(3).permute(0, 3, 1, 2) / 255, size)
    embed = reference(Net(original), normalisation)
    expected = unit(torch.cat([embed(crop[None]) for crop in crops]))
    assert (expected @ expected.T).min() < 0.9995, "A constant would pass for this model."
    for kind in ENGINES:
        engine = kind(graph, graph)
        found = engine.run(probes.inputs[2])
        assert (np.concatenate([found["embedding"], found["windows"][0]]) * expected).sum(1).min() >= 0.9999
        assert probes.error(engine.run) < 1e-5
    model = onnx.load(graph, load_external_data=False)
    onnx.checker.check_model(graph, full_check=True)
    shapes = {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in model.graph.output}
    assert shapes == {"embedding": [1, expected.shape[1]], "windows": [1, 53, expected.shape[1]]}
    assert exported.weights
    assert b"test_onnx_source.py" not in exported.graphs[0]
    return model


# What is saved, how, and the torch computation that the export must equal.
BATCHED = {
    "opset-11": (tokens, {"opset_version": 11}, class_token),
    "opset-14-dynamic-batch": (attended, {"opset_version": 14, "dynamic_axes": BATCH}, attended),
    "opset-20-weights-as-inputs": (vector, {"opset_version": 20, "keep_initializers_as_inputs": True}, vector),
    "new-exporter-external-data": (class_token, {"dynamo": True, "external_data": True}, class_token),
    "new-exporter-dynamic": (
        vector,
        {"dynamo": True, "shape": (2, 3, *SIZE), "dynamic_shapes": (({0: torch.export.Dim("n")},),)},
        vector,
    ),
    "dynamic-in-name-only": (lambda net, x: vector(net, x).view(1, -1), {"dynamic_axes": BATCH}, vector),
    "padded": (padded, {"opset_version": 12}, padded),
    "batch-of-four": (class_token, {"shape": (4, 3, *SIZE)}, class_token),
    "fp16": (class_token, {"dtype": torch.float16}, class_token),
    "squeezed": (lambda net, x: net.cells(x).mean((2, 3), keepdim=True).squeeze(), {}, mean_cell),
    "one-cell": (lambda net, x: net.cells(x).mean((2, 3), keepdim=True), {}, mean_cell),
    "feature-map": (cells, {}, mean_cell),
    "feature-map-channels-last": (lambda net, x: net.cells(x).permute(0, 2, 3, 1), {}, mean_cell),
    "tokens-without-a-class-token": (patches, {}, mean_cell),
}
LOOPED = {
    "batch-on-another-axis": (attended, {"dynamo": True}),
    "statistic-over-the-batch": (standardised, {"dynamic_axes": BATCH}),
    "statistic-over-a-batch-of-two": (standardised, {"shape": (2, 3, *SIZE)}),
}


@pytest.mark.parametrize("case", BATCHED)
def test_crops_go_through_as_one_batch_in_fp32(case, tmp_path):
    wiring, options, original = BATCHED[case]
    model = assert_exports(OnnxSource(save(tmp_path, wiring, **options)), tmp_path, original)
    assert "Scan" not in {node.op_type for node in model.graph.node}
    assert onnx.TensorProto.FLOAT16 not in {tensor.data_type for tensor in model.graph.initializer}


@pytest.mark.parametrize("case", LOOPED)
def test_a_graph_that_cannot_take_a_batch_is_looped_over(case, tmp_path, caplog):
    wiring, options = LOOPED[case]
    assert_exports(OnnxSource(save(tmp_path, wiring, **options)), tmp_path, wiring)
    assert "one at a time" in caplog.text


@pytest.mark.parametrize("wiring", [class_token, attended], ids=["batched", "looped"])
def test_tensorrt_builds_the_joined_graph(wiring, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", pytest.importorskip("tensorrt_rtx_bindings"))
    exported = graphs.export_graphs(OnnxSource(save(tmp_path, wiring)), "crops", [SHAPE])
    assert (b"Scan" in exported.graphs[0]) == (wiring is attended)
    assert build_plan(store(tmp_path, exported.graphs, exported.weights))


def test_a_branch_that_reads_outer_weights(tmp_path):
    model = onnx.load(path := save(tmp_path, vector))
    last = model.graph.node.pop()
    last.output[0] = "inner"
    branch = onnx.helper.make_graph([last], "branch", [], [onnx.helper.make_tensor_value_info("inner", 1, (1, 24))])
    test = onnx.parser.parse_graph("g () => () { peak = ReduceMax<keepdims=0>(image)  flag = Cast<to=9>(peak) }")
    choice = onnx.helper.make_node("If", ["flag"], ["embedding"], then_branch=branch, else_branch=branch)
    model.graph.node.extend([*test.node, choice])
    onnx.save(model, path)
    assert_exports(OnnxSource(path), tmp_path, vector)


def test_an_open_size_is_the_papers(tmp_path):
    assert_exports(OnnxSource(save(tmp_path, vector, dynamic_axes=ANY_SIZE)), tmp_path, vector, (224, 224))


def test_an_oblong_channels_last_bgr_input_with_its_normalisation_in_the_metadata(tmp_path, caplog):
    path = save(tmp_path, lambda net, x: net.cells(x.permute(0, 3, 1, 2).flip(1)), (1, 24, 40, 3))
    model = onnx.load(path)
    said = {"mean": str(list(OWN[0])), "image_std": "0.4 0.2 3e-1", "Image.BitmapPixelFormat": "Bgr8"}
    onnx.helper.set_model_props(model, said)
    onnx.save(model, path)
    assert_exports(OnnxSource(path), tmp_path, mean_cell, (24, 40), OWN)
    assert "--mean" not in caplog.text
    assert OnnxSource(path, mean=[0]).mean == (0, 0, 0)


def test_normalisation_is_announced_only_where_it_is_assumed(tmp_path, caplog):
    path = save(tmp_path, vector)
    stated = OnnxSource(path, mean=OWN[0], std=OWN[1])
    assert ((stated.mean, stated.std), caplog.text) == (OWN, "")
    assumed = OnnxSource(path)
    assert "--mean" in caplog.text
    assert assumed.fingerprint != stated.fingerprint


def test_the_fingerprint_follows_external_weights(tmp_path):
    path, weights = with_external_data(tmp_path)
    before = OnnxSource(path).fingerprint
    assert OnnxSource(path).fingerprint == before
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert OnnxSource(path).fingerprint != before


def both(net, x):
    return vector(net, x), mean_cell(net, x)


@pytest.mark.parametrize(
    ("names", "asked"), [(("logits", "features"), None), (("a", "image_embeds"), None), (("embedding", "b"), "b")]
)
def test_one_of_several_outputs_is_taken_where_it_is_plain_or_asked_for(names, asked, tmp_path):
    assert_exports(OnnxSource(save(tmp_path, both, outputs=names), output=asked), tmp_path, mean_cell)


def assert_refused(path, words, **options):
    with pytest.raises(InputError, match=words) as caught:
        OnnxSource(path, **options)
    assert str(caught.value).endswith(".")
    assert "\n" not in str(caught.value)


def test_an_unclear_or_unknown_output_is_asked_for_by_name(tmp_path):
    path = save(tmp_path, both, outputs=("a", "b"))
    assert_refused(path, r"--output: a \(1, 24\), b \(1, 16\)")
    assert_refused(path, r"no output c, only a \(1, 24\), b", output="c")
    assert OnnxSource(path, output="a").fingerprint != OnnxSource(path, output="b").fingerprint


@pytest.mark.parametrize(
    ("wiring", "options", "words"),
    [
        (lambda net, x, mask: vector(net, x * mask), {"inputs": 2}, r"2 inputs \(image, mask\)"),
        (lambda net, x: vector(net, x / 255), {"dtype": torch.uint8}, "takes UINT8"),
        (lambda net, x: vector(net, x.repeat(1, 3, 1, 1)), {"shape": (1, 1, *SIZE)}, r"\(1, 1, 32, 32\).*RGB"),
        (lambda net, x: net.cells(x).view(1, 256), {"dynamic_axes": ANY_SIZE}, "224.*fixed size"),
        (lambda net, x: vector(net, x).argmax(1), {}, "not an array of floats"),
        (lambda net, x: vector(net, x)[:, :2], {}, r"shape \(1, 2\)"),
        (lambda net, x: x.repeat(1, 4, 1, 1), {}, r"shape \(1, 12, 32, 32\)"),
        (lambda net, x: net.cells(x).view(1, 32, 8), {}, r"shape \(1, 32, 8\)"),
        (lambda net, x: vector(net, x).softmax(1), {}, "class scores"),
        (lambda net, x: vector(net, x * 0), {}, "constant"),
    ],
)
def test_a_model_that_does_not_embed_an_image_is_refused(wiring, options, words, tmp_path):
    assert_refused(save(tmp_path, wiring, **options), words)


def with_external_data(folder):
    path = save(folder, vector)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="mine.data")
    return path, folder / "mine.data"


def test_missing_and_damaged_files_are_refused(tmp_path):
    path, weights = with_external_data(tmp_path)
    weights.write_bytes(weights.read_bytes()[:-100])
    assert_refused(path, r"weights whole and beside it, in mine\.data")
    weights.unlink()
    assert_refused(path, r"weights whole and beside it, in mine\.data")
    for length in (200, 0):
        path.write_bytes(path.read_bytes()[:length])
        assert_refused(path, "truncated")
    path.unlink()
    assert_refused(path, "no file")
