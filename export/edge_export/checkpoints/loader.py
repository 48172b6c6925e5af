"""From a file, a folder or a timm name to an embedder."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from edge_export.checkpoints.pretrained import DEFAULT_MODEL, pretrained_backbone, published_config
from edge_export.embedder import TorchEmbedder
from edge_galleries.errors import InputError

SUFFIXES = {".pt", ".pth", ".tar", ".ckpt", ".bin", ".safetensors", ".onnx", ".json", ".pkl"}


def load_embedder(
    source: str | None = None,
    *,
    arch: str | None = None,
    head: Path | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> TorchEmbedder:
    name = source or DEFAULT_MODEL
    path = Path(name)
    if path.exists() or arch or head:
        raise InputError(f"{path} cannot be loaded yet: only timm names can.")
    if path.name != name or path.suffix in SUFFIXES:
        raise InputError(f"There is no file or folder at {path}.")
    config = published_config(name)
    backbone = pretrained_backbone(name)
    return TorchEmbedder(name, backbone, nn.Identity(), tuple(mean or config["mean"]), tuple(std or config["std"]))
