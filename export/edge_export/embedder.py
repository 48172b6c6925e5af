"""A torch embedder, whichever file or name it came from."""

from dataclasses import dataclass

from torch import nn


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
