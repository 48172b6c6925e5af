"""MTFE-Net: an image branch and a texture branch, each with a head, and a third head on the two joined."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_export.roughness.mamba import Mamba
from edge_runtime.roughness.texture import CORRELATIONS, FAMILIES

BACKBONE = "mobilenetv3_large_100.ra_in1k"
_STAGE_CHANNELS = (24, 40, 80, 112, 160)  # After the first stage, and up to the paper's cut.
STATISTICS = 2 * sum(_STAGE_CHANNELS)
_IMAGE_WIDTH, _TOKEN_WIDTH, _ATTENTION_HEADS, _STATE = 256, 128, 8, 32
# A fine surface varies by a few percent of its brightness, and the backbone learned on scenes that vary by half.
_CONTRAST_GAIN = 20
_FARTHEST = 6.0  # In standard deviations, so that one odd feature cannot decide a grade.
_DROPOUT = 0.6


@dataclass(frozen=True)
class Parts:
    """The parts that the paper's ablation leaves out in turn."""

    image: bool = True
    texture: bool = True
    attention: bool = True
    mamba: bool = True


class Trunk(nn.Module):
    """MobileNetV3, frozen. (batch, side, side) uint8 to the mean and log deviation of every stage's channels."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        colour = backbone.conv_stem
        grey = nn.Conv2d(1, colour.out_channels, colour.kernel_size, colour.stride, colour.padding, bias=False)
        grey.weight.data = colour.weight.data.sum(dim=1, keepdim=True)
        self.stem = nn.Sequential(grey, backbone.bn1, backbone.blocks[0])
        self.stages = backbone.blocks[1 : 1 + len(_STAGE_CHANNELS)]
        self.requires_grad_(False).eval()

    def forward(self, image: Tensor) -> Tensor:
        x = image.float()[:, None] + 1
        x = x * (_CONTRAST_GAIN / x.mean(dim=(2, 3), keepdim=True)) - _CONTRAST_GAIN
        x = self.stem(x / (1 + x * x).sqrt().sqrt())  # Tames glints as asinh would, which engines compute slowly.
        means, variances = [], []
        for stage in self.stages:
            x = stage(x)
            means.append(x.mean(dim=(2, 3), keepdim=True))
            variances.append((x - means[-1]).square().mean(dim=(2, 3), keepdim=True))
        return torch.cat([*means, (torch.cat(variances, dim=1) + 1e-4).log() / 2], dim=1).flatten(1)


class Standardise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, values: Tensor) -> None:
        self.mean, self.deviation = values.mean(dim=0), values.std(dim=0, correction=0) + 1e-3

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.deviation).clamp(-_FARTHEST, _FARTHEST)


def log_texture(features: Tensor) -> Tensor:
    """The features span ten orders of magnitude. What matters in a correlation is how far it is from 1."""
    is_correlation = torch.zeros(features.shape[-1], device=features.device)
    is_correlation[CORRELATIONS] = 1
    return ((features - is_correlation).abs() + 1e-4).log()


class TextureBranch(nn.Module):
    """Each of the six families is a token, so the attention and the scan have a sequence to work on."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.families = nn.ModuleList(nn.Linear(length, _TOKEN_WIDTH) for length in FAMILIES.values())
        self.attention = (
            nn.MultiheadAttention(_TOKEN_WIDTH, _ATTENTION_HEADS, batch_first=True) if parts.attention else None
        )
        self.mamba = Mamba(_TOKEN_WIDTH, _STATE) if parts.mamba else None
        self.norms = nn.ModuleList(nn.LayerNorm(_TOKEN_WIDTH) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        pieces = zip(self.families, features.split(list(FAMILIES.values()), dim=1), strict=True)
        tokens = torch.stack([embed(piece) for embed, piece in pieces], dim=1)
        if self.attention:
            normed = self.norms[0](tokens)
            tokens = tokens + self.attention(normed, normed, normed, need_weights=False)[0]
        if self.mamba:
            tokens = tokens + self.mamba(self.norms[1](tokens))
        return functional.hardswish(tokens).mean(dim=1)


class Heads(nn.Module):
    """All that learns, from the trunk's statistics and `log_texture`.

    Each head gives a logit for every grade, and then the natural log of Ra in µm.
    """

    ra_origin: Tensor

    def __init__(self, grades: int, parts: Parts) -> None:
        super().__init__()
        self.standard_image, self.standard_texture = Standardise(STATISTICS), Standardise(sum(FAMILIES.values()))
        self.image = (
            nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(STATISTICS, _IMAGE_WIDTH), nn.Hardswish())
            if parts.image
            else None
        )
        self.texture = TextureBranch(parts) if parts.texture else None
        widths = [_IMAGE_WIDTH] * parts.image + [_TOKEN_WIDTH] * parts.texture
        self.heads = nn.ModuleList(nn.Linear(width, grades + 1) for width in (*widths, sum(widths)))
        self.register_buffer("ra_origin", torch.zeros(grades + 1))

    def fit_scales(self, statistics: Tensor, texture: Tensor, log_ra: Tensor) -> None:
        self.standard_image.fit(statistics)
        self.standard_texture.fit(texture)
        self.ra_origin[-1] = log_ra.nanmean().nan_to_num()

    def forward(self, statistics: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        """The joined vector of equation 18, and (batch, heads, grades + 1) with the joined head last."""
        branches = [self.image(self.standard_image(statistics))] if self.image else []
        branches += [self.texture(self.standard_texture(texture))] if self.texture else []
        joined = torch.cat(branches, dim=1)
        outputs = [head(each) for head, each in zip(self.heads, (*branches, joined), strict=True)]
        return joined, torch.stack(outputs, dim=1) + self.ra_origin


class MtfeNet(nn.Module):
    def __init__(self, trunk: Trunk, heads: Heads) -> None:
        super().__init__()
        self.trunk, self.heads = trunk, heads

    def forward(self, image: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        """The joined vector, and the joined head's outputs."""
        joined, outputs = self.heads(self.trunk(image), log_texture(texture))
        return joined, outputs[:, -1]
