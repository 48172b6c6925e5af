"""Fitting a vision transformer's tokens into whole blocks, which is how engines share a product among cores.

A 12 by 16 grid and its class token are 193, and the one that is over costs two cores a fifth of their time.
"""

from typing import Any

import torch
from torch import Tensor, nn

_BLOCK = 64
_MOST_MERGED = 8


class _Merge(nn.Module):
    def __init__(self, pairs: int) -> None:
        super().__init__()
        self.pairs = pairs

    def forward(self, tokens: Tensor) -> Tensor:
        start = tokens.shape[1] - 2 * self.pairs
        return torch.cat([tokens[:, :start], tokens[:, start:].unflatten(1, (self.pairs, 2)).mean(dim=2)], dim=1)


class _Unmerge(_Merge):
    def forward(self, tokens: Tensor) -> Tensor:
        start = tokens.shape[1] - self.pairs
        return torch.cat([tokens[:, :start], torch.stack([tokens[:, start:]] * 2, dim=2).flatten(1, 2)], dim=1)


def merge_surplus(backbone: Any) -> None:
    """If a timm VisionTransformer has a few tokens too many, its last cells share one token to a pair."""
    rows, columns = backbone.patch_embed.grid_size
    pairs = (rows * columns + backbone.num_prefix_tokens) % _BLOCK
    if 0 < pairs <= min(_MOST_MERGED, columns // 2):
        backbone.norm_pre = nn.Sequential(_Merge(pairs), backbone.norm_pre)
        backbone.norm = nn.Sequential(backbone.norm, _Unmerge(pairs))
