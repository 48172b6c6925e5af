"""The transformers library's configurations and names for weights, in timm's terms."""

import re
from dataclasses import replace
from typing import Any

import torch

from edge_export.checkpoints.files import Weights
from edge_export.embedder import Architecture
from edge_galleries.errors import InputError

# Rules apply in turn. A ViT's weights have one set of names on disk, and from version 5 another in memory.
_VIT = [
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.register_tokens", "reg_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^(encoder\.layer|layers)\.", "blocks."),
    (r"attention\.(output\.dense|o_proj)", "attn.proj"),
    (r"attention\.(?:attention\.)?([qkv])(uery|ey|alue|_proj)", r"attn.\1"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"^layernorm", "norm"),
]
_CONVNEXT = [
    (r"^embeddings\.patch_embeddings", "stem.0"),
    (r"^embeddings\.layernorm", "stem.1"),
    (r"^encoder\.stages\.(\d)\.layers", r"stages.\1.blocks"),
    (r"^encoder\.stages\.(\d)\.downsampling_layer", r"stages.\1.downsample"),
    (r"^layernorm", "head.norm"),
    (r"layernorm", "norm"),
    (r"dwconv", "conv_dw"),
    (r"pwconv", "mlp.fc"),
    (r"layer_scale_parameter", "gamma"),
]
_RESNET = [
    (r"^embedder\.embedder", "layer.0"),
    *[(rf"^encoder\.stages\.{stage}\.layers", f"layer{stage + 1}") for stage in range(4)],
    *[(rf"layer\.{index}\.convolution", f"conv{index + 1}") for index in range(3)],
    *[(rf"layer\.{index}\.normalization", f"bn{index + 1}") for index in range(3)],
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
]
_BY_FIRST_WEIGHT = {
    "embeddings.patch_embeddings.projection.weight": _VIT,
    "embeddings.patch_embeddings.weight": _CONVNEXT,
    "embedder.embedder.convolution.weight": _RESNET,
}
_VIT_SIZES = {768: "base", 1024: "large"}
_CONVNEXT_SIZES = {128: "base", 192: "large"}


def from_transformers(weights: Weights, architecture: Architecture) -> tuple[Weights, Architecture]:
    """Renames the backbone's weights under the prefix that they have. Other libraries' weights pass unchanged."""
    for first, rules in _BY_FIRST_WEIGHT.items():
        for prefix in [key.removesuffix(first) for key in weights if key.endswith(first)]:
            weights = {_renamed(key, prefix, rules): value for key, value in weights.items()}
            if rules is _VIT:
                registers = f"{prefix}reg_token" in weights
                _fuse(weights, prefix, registers)
                eps = 1e-6 if "dinov2" in architecture.name else 1e-12
                architecture = replace(architecture, norm_eps=architecture.norm_eps or {"": eps})
                architecture = replace(architecture, antialias=registers)
            elif rules is _CONVNEXT:
                architecture = replace(architecture, norm_eps=architecture.norm_eps or {"head": 1e-12})
    return weights, architecture


def _renamed(key: str, prefix: str, rules: list[tuple[str, str]]) -> str:
    if not key.startswith(prefix):
        return key
    key = key.removeprefix(prefix)
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return prefix + key


def _fuse(weights: Weights, prefix: str, registers: bool) -> None:
    weights.pop(f"{prefix}embeddings.mask_token", None)  # Used only in masked pre-training.
    for query in [key for key in weights if ".attn.q." in key]:
        parts = [query.replace(".attn.q.", f".attn.{part}.") for part in "qkv"]
        if all(part in weights for part in parts):
            weights[query.replace(".attn.q.", ".attn.qkv.")] = torch.cat([weights.pop(part) for part in parts])
    token, positions = f"{prefix}cls_token", f"{prefix}pos_embed"
    if registers and token in weights and positions in weights:
        # With registers, timm gives positions to patches alone.
        weights[token] = weights[token] + weights[positions][:, :1]
        weights[positions] = weights[positions][:, 1:]


def configured(config: dict[str, Any]) -> Architecture:
    """The timm model that computes what a `config.json` describes."""
    kind = config["model_type"]
    if kind not in ("dinov2", "dinov2_with_registers", "vit", "convnext", "resnet"):
        raise InputError(f"The transformers model type '{kind}' cannot be read; dinov2, vit, convnext and resnet can.")
    only = {
        "hidden_act": "relu" if kind == "resnet" else "gelu",
        "use_swiglu_ffn": False,
        "downsample_in_first_stage": False,
        "downsample_in_bottleneck": False,
    }
    for key, value in only.items():
        if config.get(key, value) != value:
            raise InputError(f"config.json sets {key} to {config[key]}, and only {value} can be reproduced exactly.")
    if kind == "resnet":
        name = "resnet18" if config["layer_type"] == "basic" else "resnet50"
        name = {("resnet18", 6): "resnet34", ("resnet50", 23): "resnet101", ("resnet50", 36): "resnet152"}.get(
            (name, config["depths"][2]), name
        )
        return Architecture(name, {"layers": config["depths"]})
    if kind == "convnext":
        size = _CONVNEXT_SIZES.get(config["hidden_sizes"][0], "small" if config["depths"][2] > 9 else "tiny")
        args = {"depths": config["depths"], "dims": config["hidden_sizes"], "patch_size": config["patch_size"]}
        return Architecture(f"convnext_{size}", args, {"head": config["layer_norm_eps"]})
    width = config["hidden_size"]
    args = {
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "patch_size": config["patch_size"],
        "img_size": config["image_size"],
        "qkv_bias": config.get("qkv_bias", True),
        "mlp_ratio": config["intermediate_size"] / width if kind == "vit" else config["mlp_ratio"],
    }
    if kind == "dinov2_with_registers":
        args["reg_tokens"] = config["num_register_tokens"]
    variant = {"vit": "patch16_224", "dinov2": "patch14_dinov2"}.get(kind, "patch14_reg4_dinov2")
    name = f"vit_{_VIT_SIZES.get(width, 'small')}_{variant}"
    return Architecture(name, args, {"": config.get("layer_norm_eps", 1e-12)})
