import pytest
import torch

from checkpoint_forms import FORMS, SIDE, assert_same, embedded, images
from edge_export.checkpoints import load_embedder, save_embedder


@pytest.mark.parametrize("form", FORMS)
def test_each_form_embeds_as_the_original_does(form, tmp_path):
    keywords, original = FORMS[form](tmp_path)
    embedder = load_embedder(**keywords)
    assert not any(module.training for module in (*embedder.backbone.modules(), *embedder.head.modules()))
    assert_same(embedder, original)


@pytest.mark.parametrize("form", ["transformers-dinov2", "torchvision-mobilenet-trunk"])
def test_another_librarys_differences_survive_our_format(form, tmp_path):
    keywords, original = FORMS[form](tmp_path)
    save_embedder(tmp_path / "again.pt", load_embedder(**keywords))
    assert_same(load_embedder(str(tmp_path / "again.pt")), original)


def test_transformers_positions_are_resampled_alike_for_an_oblong_image(tmp_path):
    keywords, original = FORMS["transformers-dinov2"](tmp_path)
    rgb = images(size=(84, 140))
    torch.testing.assert_close(embedded(load_embedder(**keywords), rgb), original(rgb), atol=1e-4, rtol=1e-3)


def test_averaged_weights_are_announced_and_can_be_declined(tmp_path, caplog):
    keywords, _ = FORMS["timm-train-vit-average-pool"](tmp_path)
    averaged, plain = load_embedder(**keywords), load_embedder(**keywords, ignore=["state_dict_ema"])
    assert "--ignore state_dict_ema" in caplog.text
    assert not torch.equal(averaged.backbone.cls_token, plain.backbone.cls_token)
    assert averaged.trained_side == SIDE


def test_normalisation_is_announced_only_where_it_is_assumed(tmp_path):
    keywords, _ = FORMS["data-parallel"](tmp_path)
    assert "--mean" in load_embedder(**keywords).assumptions[0]
    stated = load_embedder(**keywords, mean=[0], std=[1])
    assert (stated.mean, stated.std, stated.assumptions) == ((0, 0, 0), (1, 1, 1), ())
