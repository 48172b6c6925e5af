"""From each checkpoint form and each family of networks to a graph that an engine runs."""

from functools import partialmethod

import cv2
import numpy as np
import pytest
import timm
import torch
from timm.models import SwinTransformer as Swin
from torch import nn

from checkpoint_forms import FORMS, OWN, SIDE, SMALL_VIT, images, pre_logits, randomised, reference
from edge_export.checkpoints import load_embedder
from edge_export.embedder import TorchEmbedder
from edge_export.graphs import TorchSource
from edge_export.modules import Crops
from edge_export.onnx_files import pack_onnx
from edge_galleries.arrays import unit
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.windows import window_grid
from export.variants.small_graphs import store

VIT = SMALL_VIT | {"depth": 1}
FAMILIES = {
    "convnext_atto": {"depths": (1, 1, 1, 1), "dims": (16, 32, 48, 64), "conv_mlp": False},
    "resnet10t": {"channels": (16, 32, 48, 64)},
    "mobilenetv3_small_050": {},
    "test_efficientnet": {},
    "vit_tiny_patch16_224": VIT,
    "vit_small_patch14_dinov2": VIT,
    "vit_small_patch14_reg4_dinov2": VIT,
    "swin_tiny_patch4_window7_224": {"embed_dim": 16, "depths": (2, 1), "num_heads": (2, 2)},
}
# A head does not touch the backbone's graph, so each family has one in only one of the two modes.
HEADS = [(name, number % 2) for number, name in enumerate(FAMILIES)]


def exported(source, patches, shape, folder):
    """A function from (3, height, width) RGB to the graph's outputs."""
    graph = store(folder, *pack_onnx([source.graph(patches, shape)[0]]))
    engine = OnnxRuntime(graph, graph)
    return lambda rgb: engine.run({"image": (255 * rgb).round().byte().flip(0).permute(1, 2, 0)[None].numpy()})


def photos(count, shape):
    return (255 * images(count, shape)).round() / 255


def assert_agree(ours, theirs):
    theirs = unit(theirs)
    assert (theirs @ theirs.T).min() < 0.999, "A constant would pass for this model."
    assert (ours * theirs).sum(axis=1).min() >= 0.9999
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_exports_to_a_graph_that_embeds_as_the_original_does(form, tmp_path):
    keywords, original = FORMS[form](tmp_path)
    run = exported(TorchSource(load_embedder(**keywords)), "pooled", (SIDE, SIDE), tmp_path)
    rgb = photos(4, (SIDE, SIDE))
    assert_agree(np.concatenate([run(each)["embedding"] for each in rgb]), original(rgb))


def test_a_backbone_is_left_as_it_is_at_its_own_size(monkeypatch):
    backbone = timm.create_model(name := "swin_tiny_patch4_window7_224", img_size=SIDE, **FAMILIES[name])
    # Older timm derives the windows from the size, whatever they were in training.
    monkeypatch.setattr(Swin, "set_input_size", partialmethod(Swin.set_input_size, window_ratio=8))
    module = Crops(TorchEmbedder(name, backbone, nn.Identity(), *OWN), (SIDE, SIDE))
    assert module.backbone.layers[0].blocks[0].window_size == (7, 7)


def family(name, with_head):
    backbone = randomised(timm.create_model(name, num_classes=0, **FAMILIES[name]))
    width = backbone.head_hidden_size
    head = nn.Sequential(nn.Linear(width, 48), nn.GELU(), nn.Linear(48, 32)) if with_head else nn.Identity()
    return TorchEmbedder(name, backbone, randomised(head), *OWN, trained_side=SIDE)


def resized(backbone, shape):
    if hasattr(backbone, "set_input_size"):
        backbone.set_input_size(shape)
    return backbone


def pixel_boxes(shape, scale):
    return (window_grid(shape).boxes * (*shape[::-1], *shape[::-1]) * scale).round().astype(int)


@pytest.mark.parametrize(("name", "with_head"), HEADS)
def test_crops_equal_the_model_run_on_windows_that_opencv_cut(name, with_head, tmp_path):
    embedder, shape = family(name, with_head), (256, 288)
    rgb = photos(1, shape)[0]
    found = exported(TorchSource(embedder), "crops", shape, tmp_path)(rgb)
    image = rgb.permute(1, 2, 0).numpy()
    windows = [image, *(image[top:bottom, left:right] for left, top, right, bottom in pixel_boxes(shape, 1))]
    crops = torch.tensor(np.stack([cv2.resize(window, (SIDE, SIDE)) for window in windows])).permute(0, 3, 1, 2)
    embed = pre_logits(resized(embedder.backbone, (SIDE, SIDE)))
    expected = reference(lambda x: embedder.head(embed(x)), OWN)(crops)
    assert_agree(np.concatenate([found["embedding"], found["windows"][0]]), expected)


@pytest.mark.parametrize(("name", "with_head"), [(name, 1 - with_head) for name, with_head in HEADS])
@torch.no_grad()
def test_pooled_windows_equal_means_over_the_pixels_of_an_enlarged_feature_map(name, with_head, tmp_path):
    embedder, shape = family(name, with_head), (SIDE, 2 * SIDE)
    rgb = photos(1, shape)
    found = exported(TorchSource(embedder), "pooled", shape, tmp_path)(rgb[0])
    backbone = resized(embedder.backbone, shape)
    features = reference(backbone.forward_features, OWN)(rgb)
    if name.startswith("vit"):
        cells = features[0, backbone.num_prefix_tokens :].unflatten(0, backbone.patch_embed.grid_size)
    else:
        cells = features[0] if name.startswith("swin") else features[0].permute(1, 2, 0)
    np.testing.assert_allclose(found["feature_map"][0], cells, atol=1e-3)

    # Windows lie on a grid of 256 by 512. With each step of it divided by the count of cells, no edge is fractional.
    rows, columns, _ = cells.shape
    row_of, column_of = torch.arange(rows * 256) // 256, torch.arange(columns * 512) // 512
    means = torch.stack(
        [
            cells[row_of[top * rows : bottom * rows]].mean(0)[column_of[left * columns : right * columns]].mean(0)
            for left, top, right, bottom in pixel_boxes(shape, 256 / SIDE)
        ]
    )
    if name.startswith("convnext"):
        means = nn.functional.layer_norm(means, means.shape[1:], *backbone.head.norm.parameters(), eps=1e-6)
    if name.startswith("mobilenet"):
        means = nn.functional.hardswish(means @ backbone.conv_head.weight.flatten(1).T + backbone.conv_head.bias)
    expected = embedder.head(torch.cat([backbone.forward_head(features, pre_logits=True), means]))
    assert_agree(np.concatenate([found["embedding"], found["windows"][0]]), expected)
