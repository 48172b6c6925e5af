import pytest
import timm
import torch
from torch import nn

from checkpoint_forms import assert_same, chain, reference, saved
from edge_export.checkpoints import load_embedder
from edge_galleries.errors import InputError

ARCH, WIDTH = "resnet10t", 512


def checkpoint(folder, outputs=0, beside=None, **after):
    model = chain(backbone=timm.create_model(ARCH, num_classes=outputs), **after)
    return saved(folder, model.state_dict() | (beside or {}), arch=ARCH), reference(model)


@pytest.mark.parametrize(
    ("after", "complaint", "steps"),
    [
        (
            {"head": nn.Sequential(nn.Linear(WIDTH, 16), nn.GELU(), nn.Linear(16, 8))},
            "--head-layers head.0,relu,head.2",
            "head.0,gelu,head.2",
        ),
        ({"neck": nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, 8))}, "activations around", "relu, neck.1"),
        ({"proj": nn.Linear(WIDTH, WIDTH), "bn": nn.BatchNorm1d(WIDTH)}, "their order", "proj,bn"),
        ({"fc": nn.Linear(WIDTH, 8)}, "a projection or a classifier", "fc"),
        (
            {"neck": nn.Sequential(nn.Linear(WIDTH, 8), nn.LayerNorm(8), nn.PReLU())},
            "neck.2:prelu",
            "neck.0,neck.1,neck.2:prelu",
        ),
    ],
)
def test_an_ambiguous_head_is_refused_until_it_is_stated(tmp_path, after, complaint, steps):
    keywords, original = checkpoint(tmp_path, **after)
    with pytest.raises(InputError, match=complaint):
        load_embedder(**keywords)
    assert_same(load_embedder(**keywords, head_layers=steps), original)


def test_a_classifier_that_feeds_class_weights_is_not_dropped(tmp_path):
    keywords, original = checkpoint(tmp_path, outputs=16, beside={"arcface.weight": torch.randn(5, 16)})
    assert_same(load_embedder(**keywords), original)


def test_a_dropped_classifier_is_announced_and_can_be_kept(tmp_path):
    keywords, original = checkpoint(tmp_path, outputs=16)
    assert any("Leaving out backbone.fc" in sentence for sentence in load_embedder(**keywords).assumptions)
    assert_same(load_embedder(**keywords, head_layers="backbone.fc"), original)


def test_a_head_in_its_own_state_dict_is_found(tmp_path):
    model = chain(model=timm.create_model(ARCH, num_classes=0), projector=nn.Linear(WIDTH, 8))
    content = {name: part.state_dict() for name, part in model.named_children()} | {"loss": torch.tensor(0.1)}
    assert_same(load_embedder(**saved(tmp_path, content, arch=ARCH)), reference(model))


@pytest.mark.parametrize(
    ("beside", "options", "complaint"),
    [
        ({"pool.p": torch.tensor([3.0])}, {}, "pool.p left over"),
        ({"proj.weight": torch.ones(8, 7)}, {}, r"proj \(weight \(8, 7\)\).*512 features"),
        ({"proj.weight": torch.ones(8, WIDTH)}, {"head_layers": "porj"}, "'porj' is neither"),
        ({"proj.weight": torch.ones(8, WIDTH)}, {"head_layers": "relu"}, "proj are left over"),
        ({"neck.running_mean": torch.ones(WIDTH)}, {}, "not a whole BatchNorm1d"),
        ({}, {"ignore": ["neck"]}, "--ignore neck matches no weight"),
    ],
)
def test_weights_after_the_backbone_are_all_accounted_for(tmp_path, beside, options, complaint):
    keywords, _ = checkpoint(tmp_path, beside=beside)
    with pytest.raises(InputError, match=complaint):
        load_embedder(**keywords, **options)


def test_a_head_used_only_in_training_can_be_ignored(tmp_path):
    keywords, original = checkpoint(tmp_path, beside={"projection.weight": torch.ones(8, WIDTH)})
    assert_same(load_embedder(**keywords, ignore=["projection"]), original)
