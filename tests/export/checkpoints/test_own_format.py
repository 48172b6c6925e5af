from dataclasses import replace

import pytest
import timm
import torch
from torch import nn

from checkpoint_forms import OWN, assert_same, chain, reference
from edge_export.checkpoints import load_embedder, read_checkpoint, read_extra, save_embedder, write_checkpoint
from edge_export.embedder import TorchEmbedder
from edge_galleries.errors import InputError


@pytest.fixture
def embedder():
    head = nn.Sequential(nn.Linear(96, 16), nn.ReLU(inplace=True), nn.Sequential(nn.Linear(16, 8), nn.PReLU()))
    model = chain(backbone=timm.create_model("test_resnet", num_classes=0), head=head)
    return TorchEmbedder("test_resnet", *model, *OWN, trained_side=96, trained_on_crops=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "embedder.pt"


def test_everything_comes_back(path, embedder):
    optimiser = torch.optim.AdamW(embedder.head.parameters())
    save_embedder(path, embedder, {"epoch": 3, "optimiser": optimiser.state_dict()})
    assert torch.load(path, weights_only=True)["kind"] == "embedder"
    again = load_embedder(str(path))
    assert (again.name, again.trained_side, again.trained_on_crops, again.assumptions) == ("test_resnet", 96, True, ())
    assert_same(again, reference(nn.Sequential(embedder.backbone, embedder.head), OWN))
    assert read_extra(path) == {"epoch": 3, "optimiser": optimiser.state_dict()}


def test_saving_does_not_disturb_training(path, embedder):
    embedder.backbone.train()
    before = torch.get_rng_state()
    save_embedder(path, embedder)
    assert embedder.backbone.training
    assert torch.equal(torch.get_rng_state(), before)


def test_what_would_not_load_as_it_is_leaves_the_old_file(path, embedder):
    save_embedder(path, embedder)
    before = path.read_bytes()
    unrecorded_pooling = timm.create_model("test_resnet", num_classes=0, global_pool="max")
    with pytest.raises(ValueError, match="would not load"):
        save_embedder(path, replace(embedder, backbone=unrecorded_pooling))
    with pytest.raises(ValueError, match="Softplus"):
        save_embedder(path, replace(embedder, head=nn.Softplus()))
    with pytest.raises(ValueError, match="plain values"):
        save_embedder(path, embedder, {"loss": nn.CrossEntropyLoss()})
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("change", "complaint"), [({"version": 2}, "format 2.*upgrade"), ({"model": {}}, "damaged.*architecture")]
)
def test_a_file_that_this_release_cannot_read(path, embedder, change, complaint):
    save_embedder(path, embedder)
    torch.save(torch.load(path) | change, path)
    with pytest.raises(InputError, match=complaint):
        load_embedder(str(path))


def test_another_kind_shares_the_format(path):
    write_checkpoint(path, "roughness", {"window": 512})
    assert read_checkpoint(path, "roughness") == {"window": 512}
    with pytest.raises(InputError, match="'roughness'"):
        load_embedder(str(path))


def test_options_that_would_be_ignored_are_refused(path, embedder):
    save_embedder(path, embedder)
    with pytest.raises(InputError, match="--head-layers does not apply"):
        load_embedder(str(path), head_layers="relu")
