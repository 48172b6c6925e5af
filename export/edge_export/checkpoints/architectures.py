"""Builds timm backbones by name, empty or with their published weights."""

import difflib
from dataclasses import asdict
from functools import cache
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import nn

from edge_export.embedder import Architecture
from edge_galleries.errors import InputError

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"

# A checkpoint's arguments must not make timm read other files. The exporter fixes the input size itself.
_NOT_ARCHITECTURE = ("pretrained", "checkpoint_path", "cache_dir", "num_classes", "dynamic_img_size", "device", "dtype")


class _AliasingViT(VisionTransformer):
    """Resamples its position embeddings as transformers does, which moves the embedding measurably."""

    def set_input_size(self, img_size: Any = None, patch_size: Any = None) -> None:
        positions, grid = self.pos_embed, self.patch_embed.grid_size
        super().set_input_size(img_size, patch_size)
        assert positions is not None
        resampled = resample_abs_pos_embed(positions, self.patch_embed.grid_size, grid, antialias=False)
        self.pos_embed = nn.Parameter(resampled)


@cache
def timm_names() -> frozenset[str]:
    """With and without their tags."""
    return frozenset({*timm.list_models(), *timm.list_pretrained()})


def published_config(name: str) -> dict[str, Any]:
    """What timm records about a name, with or without its tag: preprocessing, and where the weights are."""
    if name not in timm_names():
        close = difflib.get_close_matches(name, timm_names(), n=4)
        hint = f"the closest names are {', '.join(close)}" if close else "timm.list_models() gives the names"
        raise InputError(f"timm has no model named '{name}'; {hint}.")
    return asdict(timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg())


def build_backbone(architecture: Architecture) -> Any:
    """With random weights and no classifier."""
    published_config(architecture.name)
    args = {key: value for key, value in architecture.args.items() if not key.startswith(_NOT_ARCHITECTURE)}
    try:
        backbone: Any = timm.create_model(architecture.name, num_classes=0, **args)
    except Exception as error:  # Each model checks its arguments in its own way.
        raise InputError(f"timm cannot build {architecture.name} with the arguments {args} ({error!r}).") from error
    for name in architecture.removed:
        backbone.set_submodule(name, nn.Identity())
    for scope, eps in architecture.norm_eps.items():
        for name, module in backbone.named_modules():
            if name.startswith(scope) and hasattr(module, "eps"):
                module.eps = eps
    if not architecture.antialias and type(backbone) is VisionTransformer:
        backbone.__class__ = _AliasingViT
    return backbone.eval()


def pretrained_backbone(architecture: Architecture) -> nn.Module:
    name, config = architecture.name, published_config(architecture.name)
    repository = config["hf_hub_id"]
    if not repository and not config["url"]:
        raise InputError(f"timm has no pretrained weights for {name}; give a checkpoint file, with --arch {name}.")
    # timm asks the hub even when it has the file, which stalls on a factory network that drops packets.
    cached = repository and try_to_load_from_cache(repository, "model.safetensors")
    overlay = {"file": cached, "custom_load": False} if isinstance(cached, str) else None
    try:
        return timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay).eval()
    except Exception as error:  # The hub's client, its HTTP library and safetensors share no base class.
        if overlay:
            raise InputError(f"The cached weights of {name} are damaged; delete {cached} and run again.") from error
        origin = f"the files of huggingface.co/{repository}" if repository else config["url"]
        raise InputError(
            f"The weights of {name} are not on this computer and could not be downloaded ({type(error).__name__}); "
            f"connect to the internet once, or fetch {origin} elsewhere and give their path."
        ) from error


def fixed_size(backbone: Any) -> tuple[int, int] | None:
    """The height and width that a ViT is built for. None for a network that takes any."""
    return getattr(getattr(backbone, "patch_embed", None), "img_size", None)


@torch.no_grad()
def probe(backbone: Any) -> torch.Tensor:
    """(1, features) of one fixed image, to learn a backbone's width or to compare two."""
    default = backbone.pretrained_cfg["input_size"][1:] if backbone.pretrained_cfg["fixed_input_size"] else (64, 64)
    image = torch.randn(1, 3, *(fixed_size(backbone) or default), generator=torch.Generator().manual_seed(0))
    return backbone.forward_head(backbone.forward_features(image), pre_logits=True)
