"""Puts a checkpoint's weights into a backbone, strictly."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from edge_export.checkpoints.architectures import build_backbone, published_config
from edge_export.checkpoints.files import Weights
from edge_export.checkpoints.keys import backbone_prefix, listed, within
from edge_export.checkpoints.torchvision_keys import TIMM_NAMES, from_torchvision, is_torchvision
from edge_export.checkpoints.transformers_keys import from_transformers
from edge_export.embedder import Architecture
from edge_galleries.errors import InputError

_SIZES = ("tiny", "small", "base", "large")
# The architectures to suggest, by a key that marks their family.
_COMMON = {
    r"(layer1\.0|4\.0)\.conv1\.weight|embedder\.convolution": [
        *[f"resnet{depth}" for depth in (18, 34, 50, 101, 152, "10t", "18d", "26", "34d", "50d")],
        *["resnext50_32x4d", "wide_resnet50_2", "seresnet50"],
    ],
    r"conv_dw\.bias|dwconv": [
        f"convnext{version}_{size}" for version in ("", "v2") for size in ("atto", "femto", "pico", "nano", *_SIZES)
    ],
    r"conv_stem\.weight": [
        *[f"{tf}mobilenetv3_{size}" for tf in ("", "tf_") for size in ("small_075", "small_100", "large_100")],
        *[f"{tf}efficientnet{size}" for tf in ("", "tf_") for size in ("_b0", "_b1", "_b2", "_b3", "_b4", "v2_s")],
        "mobilenetv3_small_050",
    ],
    r"cls_token": [
        *[f"vit_{size}_patch{patch}_224" for size in _SIZES[:3] for patch in (16, 32) if (size, patch) != ("tiny", 32)],
        *[f"vit_{size}_patch14{registers}_dinov2" for size in _SIZES[1:] for registers in ("", "_reg4")],
    ],
    r"features\.0\.0\.weight": list(TIMM_NAMES.values()),
}
# A ResNet after nn.Sequential(*list(resnet.children())[:-1]).
_NUMBERED = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7"}


@dataclass(frozen=True)
class Match:
    """A checkpoint's weights, divided between a backbone and whatever follows it."""

    architecture: Architecture
    prefix: str
    weights: Weights  # By timm's keys.
    rest: Weights  # By the checkpoint's keys.
    classifiers: tuple[str, ...]  # Where the architecture's own classifier would be in `rest`.
    problems: list[str]

    def backbone(self) -> nn.Module:
        backbone = build_backbone(self.architecture)
        backbone.load_state_dict(self.weights)
        return backbone


def match(weights: Weights, architecture: Architecture) -> Match:
    weights, architecture = from_transformers(weights, architecture)
    architecture = _sized(architecture, weights)
    slots = published_config(architecture.name)["classifier"] or ()
    slots = (slots,) if isinstance(slots, str) else slots
    names: dict[str, str] = {}
    if is_torchvision(weights):
        (architecture, names), slots = from_torchvision(weights, architecture), ("classifier",)
    expected = _outline(architecture).state_dict()
    if any(re.search(r"(^|\.)4\.0\.conv1\.weight", key) for key in weights) and "conv1.weight" in expected:
        names = {key: re.sub(r"^\w+", lambda top: _NUMBERED.get(top[0], top[0]), key) for key in expected}
    names = {key: names.get(key, key) for key in expected}
    prefix = backbone_prefix(weights, set(names.values()))

    rest, found, missing, misshapen = dict(weights), {}, [], []
    for key, wanted in expected.items():
        name = prefix + names[key]
        value = rest.pop(name, torch.tensor(0) if key.endswith("num_batches_tracked") else None)
        if value is None:
            missing.append(name)
        elif value.squeeze().shape == wanted.squeeze().shape:  # A 1×1 convolution is a linear layer.
            found[key] = value.reshape(wanted.shape)
        else:
            misshapen.append(f"{name} is {tuple(value.shape)} and should be {tuple(wanted.shape)}")
    classifiers = tuple(prefix + slot for slot in slots)
    # Projection heads are often named `head` or numbered, as parts of some backbones are.
    modules = {prefix + name.partition(".")[0] for name in names.values()} - {f"{prefix}head"}
    spare = [key for key in rest if within(key, *modules) and not within(key, *classifiers)]
    problems = [
        *([f"it lacks {listed(missing)}"] if missing else []),
        *misshapen[:1],
        *([f"it has {listed(spare or rest)} left over"] if spare or (missing and rest) else []),
    ]
    return Match(architecture, prefix, found, rest, classifiers, problems)


def _outline(architecture: Architecture) -> Any:
    """The backbone's shapes, without the time and memory that its values take."""
    with torch.device("meta"):
        return build_backbone(architecture)


def _sized(architecture: Architecture, weights: Weights) -> Architecture:
    """A ViT that was built for another input size shows it in the count of its position embeddings."""
    positions = next((value for key, value in weights.items() if key.endswith("pos_embed") and value.ndim == 3), None)
    if positions is None or "img_size" in architecture.args:
        return architecture
    model = _outline(architecture)
    if getattr(model, "pos_embed", None) is None or model.pos_embed.shape[1] == positions.shape[1]:
        return architecture
    patches = model.patch_embed.num_patches + positions.shape[1] - model.pos_embed.shape[1]
    side = math.isqrt(max(patches, 1)) * model.patch_embed.patch_size[0]
    return replace(architecture, args=architecture.args | {"img_size": side})


def suggestion(weights: Weights) -> str:
    """The end of a sentence that names the common architectures which the weights fit."""
    likely = []
    for marker, names in _COMMON.items():
        for name in names if any(re.search(marker, key) for key in weights) else ():
            with suppress(InputError):
                if not match(weights, Architecture(name)).problems:
                    likely.append(name)
    if likely:
        return f"its weights fit --arch {' or '.join(likely)}"
    return "give the timm name with --arch, and any arguments that it was built with as --arch-arg NAME=VALUE"
