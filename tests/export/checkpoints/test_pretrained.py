import huggingface_hub.constants
import pytest
import safetensors.torch
import timm
import torch

from checkpoint_forms import assert_same, pre_logits, randomised, reference
from edge_export.checkpoints import load_embedder
from edge_galleries.errors import InputError

NAME = "test_resnet.r160_in1k"


@pytest.fixture(autouse=True)
def no_network(tmp_path, monkeypatch):
    def download(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", download)


def cached(folder):
    model = randomised(timm.create_model(NAME))
    repository, commit = folder / f"models--timm--{NAME}", "0" * 40
    path = repository / "snapshots" / commit / "model.safetensors"
    path.parent.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    safetensors.torch.save_file(model.state_dict(), path)
    return path, reference(pre_logits(model), (model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))


def test_cached_weights_need_no_network(tmp_path):
    _, original = cached(tmp_path)
    assert_same(load_embedder(NAME), original)


def test_a_trained_head_goes_on_a_published_backbone(tmp_path):
    _, original = cached(tmp_path)
    head = torch.nn.Linear(96, 8).requires_grad_(False)
    torch.save(head.state_dict(), tmp_path / "head.pt")
    assert_same(load_embedder(NAME, head=tmp_path / "head.pt"), lambda rgb: head(original(rgb)))


def test_damaged_cached_weights_are_named(tmp_path):
    cached(tmp_path)[0].write_bytes(b"half")
    with pytest.raises(InputError, match=r"damaged; delete .*model\.safetensors"):
        load_embedder(NAME)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        (NAME, "not on this computer and could not be downloaded"),
        ("convnxt_tiny", "closest names are convnext_tiny"),
        ("efficientnet_b8", "no pretrained weights"),
    ],
)
def test_names_that_give_no_weights(name, complaint):
    with pytest.raises(InputError, match=complaint):
        load_embedder(name)
