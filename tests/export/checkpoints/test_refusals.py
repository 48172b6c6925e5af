import json
import os
import pickle

import pytest
import safetensors.torch
import timm
import torch
import torchvision

from checkpoint_forms import FORMS, assert_same, compiled, randomised, reference, saved
from edge_export.checkpoints import load_embedder
from edge_galleries.errors import InputError

ARCH = "resnet10t"


@pytest.fixture(scope="module")
def model():
    return randomised(timm.create_model(ARCH, num_classes=0))


def under(prefix, model):
    return {prefix + key: value for key, value in model.state_dict().items()}


def refused(complaint, source, **keywords):
    with pytest.raises(InputError, match=complaint) as caught:
        load_embedder(str(source), **keywords)
    assert "\n" not in str(caught.value)


def test_an_unfamiliar_prefix_must_be_confirmed(tmp_path, model):
    keywords = saved(tmp_path, under("critic.", model), arch=ARCH)
    refused("--prefix critic", **keywords)
    refused("'critic.', and not 'actor'", **keywords, prefix="actor")
    assert_same(load_embedder(**keywords, prefix="critic"), reference(model))


def test_wrappers_are_removed_at_any_depth(tmp_path, model):
    nested = torch.nn.DataParallel(torch.nn.ModuleDict({"backbone": compiled(model)}))
    assert_same(load_embedder(**saved(tmp_path, nested.state_dict(), arch=ARCH)), reference(model.cpu()))


def test_two_backbones_need_a_choice(tmp_path, model):
    keywords = saved(tmp_path, under("student.", timm.create_model(ARCH)) | under("teacher.", model), arch=ARCH)
    refused("'student.', 'teacher.'", **keywords)
    assert_same(load_embedder(**keywords, ignore=["student"]), reference(model))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda weights: weights.pop("bn1.running_var"), "lacks bn1.running_var"),
        (lambda weights: weights.update({"net.bn1.bias": weights.pop("bn1.bias")}), "net.bn1.bias left over"),
        (lambda weights: weights.update({"layer1.0.se.weight": torch.ones(2)}), "layer1.0.se.weight left over"),
        (lambda weights: weights.update({"bn1.bias": torch.ones(2)}), r"bn1.bias is \(2,\)"),
        (lambda weights: weights.update({"bn1.bias": weights["bn1.bias"] / 0}), "infinite values in bn1.bias"),
        (lambda weights: weights.clear(), "no state dict"),
    ],
)
def test_a_wrong_weight_is_named(tmp_path, model, change, complaint):
    weights = under("", model)
    change(weights)
    refused(complaint, **saved(tmp_path, weights, arch=ARCH))


def test_the_likely_architectures_are_named(tmp_path):
    keywords = saved(tmp_path, timm.create_model("mobilenetv3_small_100").state_dict())
    refused("fit --arch mobilenetv3_small_100 or tf_mobilenetv3_small_100", **keywords)


def test_a_shallower_architecture_is_refused_though_it_finds_all_its_weights(tmp_path):
    keywords = saved(tmp_path, torchvision.models.resnet34().half().state_dict())
    refused(r"does not fit resnet18: it has layer1\.2\..*fit --arch resnet34\.", **keywords, arch="resnet18")


def test_arch_cannot_contradict_the_checkpoint(tmp_path):
    keywords, _ = FORMS["timm-hub-dinov2-pickle"](tmp_path)
    refused("says that it is a vit_small_patch14_dinov2", **keywords, arch="resnet18")


def test_a_torchvision_model_without_an_exact_twin_is_refused_by_name(tmp_path):
    keywords = saved(tmp_path, torchvision.models.mobilenet_v2().state_dict())
    refused("cannot be mapped exactly onto mobilenetv2_100", **keywords, arch="mobilenetv2_100")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"hidden_act": "relu"}, "hidden_act"), ({"model_type": "swin"}, "'swin'"), ({"hidden_size": None}, "entry")],
)
def test_a_transformers_model_that_timm_would_compute_differently_is_refused(tmp_path, change, complaint):
    keywords, _ = FORMS["transformers-vit"](tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    refused(complaint, **keywords)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_truncated_file(tmp_path, model, save, kept):
    path = tmp_path / "cut"
    save(model.state_dict(), path)
    os.truncate(path, int(path.stat().st_size * kept))
    refused("truncated", path, arch=ARCH)


@pytest.mark.parametrize("save", [torch.save, lambda content, path: path.write_bytes(pickle.dumps(content, 2))])
def test_a_pickle_that_would_run_code_does_not(tmp_path, save):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save({"state_dict": MakesAFolder()}, tmp_path / "bad.pt")
    refused(r"would run code \(\w+\.mkdir\)", tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_a_whole_pickled_model_gets_advice(tmp_path, model):
    refused(r"model\.state_dict\(\)", **saved(tmp_path, model))


def test_paths_that_hold_no_weights(tmp_path):
    refused("no file or folder", "best.pth")
    refused("no file or folder", tmp_path / "resnet18")
    refused("has no model.safetensors", tmp_path)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    refused("git lfs pull", tmp_path)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"mean": [124, 116, 104]}, "scale of 0 to 1"),
        ({"std": [0, 0, 0]}, "--std"),
        ({"mean": [0.5, 0.5]}, "one or three"),
        ({"arch_args": ["depth"]}, "NAME=VALUE"),
        ({"arch_args": ["colour=red"]}, "cannot build"),
        ({"arch_args": ["global_pool="]}, "no pooling"),
        ({"arch": "resnt18"}, "closest names are resnet18"),
    ],
)
def test_wrong_options(tmp_path, model, options, complaint):
    refused(complaint, **saved(tmp_path, model.state_dict(), arch=ARCH) | options)
