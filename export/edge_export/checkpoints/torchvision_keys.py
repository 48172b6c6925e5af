"""torchvision's names for weights, in timm's terms. Its ResNets need nothing: they have the same names."""

from dataclasses import replace

import torch
import torchvision  # type: ignore[import-untyped, unused-ignore]

from edge_export.checkpoints.architectures import build_backbone
from edge_export.checkpoints.files import Weights
from edge_export.checkpoints.keys import backbone_prefix
from edge_export.embedder import Architecture
from edge_galleries.errors import InputError

# Pairs that compute the same function, and list their weights in the same order.
TIMM_NAMES = {
    **{f"convnext_{size}": f"convnext_{size}" for size in ("tiny", "small", "base", "large")},
    **{f"efficientnet_b{size}": f"efficientnet_b{size}" for size in range(8)},
    **{f"efficientnet_v2_{size}": f"efficientnetv2_{size}" for size in "sm"},
    **{f"mobilenet_v3_{size}": f"mobilenetv3_{size}_100" for size in ("small", "large")},
}
_CLASSIFIERS = {"convnext": "classifier.2.", "efficientnet": "classifier.1.", "mobilenet": "classifier.3."}
# What timm counts as backbone, though it goes when a user replaces torchvision's `classifier`.
_IN_CLASSIFIER = {"convnext": ("head.norm",), "efficientnet": (), "mobilenet": ("conv_head", "act2")}


def is_torchvision(weights: Weights) -> bool:
    return any(key.endswith("features.0.0.weight") for key in weights)


def from_torchvision(weights: Weights, architecture: Architecture) -> tuple[Architecture, dict[str, str]]:
    """The architecture as torchvision builds it, and torchvision's key for each of timm's."""
    name = next((name for name, ours in TIMM_NAMES.items() if ours == architecture.name.partition(".")[0]), None)
    if name is None:
        raise InputError(
            f"The weights have torchvision's names, which cannot be mapped exactly onto {architecture.name}; "
            f"those that can be are {', '.join(TIMM_NAMES)} and the ResNets."
        )
    family = name.partition("_")[0]
    with torch.device("meta"):
        original = torchvision.models.get_model(name)
        ours = build_backbone(Architecture(architecture.name)).state_dict()
    theirs = {key: value for key, value in original.state_dict().items() if not key.startswith(_CLASSIFIERS[family])}
    eps = next(module.eps for module in original.modules() if hasattr(module, "eps"))
    first, expected = (
        weights.get(f"{backbone_prefix(weights, theirs)}classifier.0.weight"),
        theirs.get("classifier.0.weight"),
    )
    kept = first is not None and expected is not None and first.shape == expected.shape
    architecture = replace(architecture, norm_eps={"": eps}, removed=() if kept else _IN_CLASSIFIER[family])
    return architecture, dict(zip(ours, theirs, strict=True))
