"""A torch embedder, whichever file or name it came from."""

from dataclasses import dataclass, field
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Architecture:
    """How to build a backbone: a timm model, and the small ways in which another library's version of it differs."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)  # For timm.create_model.
    norm_eps: dict[str, float] = field(default_factory=dict)  # For the norms within each named module; "" is all.
    removed: tuple[str, ...] = ()  # Modules that were cut off together with the classifier.
    antialias: bool = True  # Whether a ViT's set_input_size antialiases its position embeddings.


@dataclass(frozen=True)
class TorchEmbedder:
    """`head(backbone.forward_head(backbone.forward_features(x), pre_logits=True))` embeds normalised RGB images."""

    name: str  # The architecture, for people. Never a path.
    backbone: nn.Module  # A timm model without its classifier, on the CPU, in float32 and in eval mode.
    head: nn.Module  # (n, features) to (n, dim); nn.Identity where there is no projection head.
    mean: tuple[float, ...]  # Of R, G and B, on a scale of 0 to 1.
    std: tuple[float, ...]
    # The side in pixels that the user's own training used. None for pretrained weights, or where it is not known.
    trained_side: int | None = None
    trained_on_crops: bool = False
    architecture: Architecture | None = None  # What save_embedder records. None means timm's defaults.
    assumptions: tuple[str, ...] = ()  # A sentence for each thing that the checkpoint left unsaid.
    # The SHA-256 of each photo that the weights were fitted to. Validation on those would flatter itself.
    trained_on: frozenset[str] = frozenset()
    tuned_on: frozenset[str] = frozenset()  # Of those that chose the epoch, which may not state an accuracy either.
