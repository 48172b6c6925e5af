"""The ArcFace loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class ArcFace(nn.Module):
    """Equation 2 of RAGL-MR. `margin` is in radians."""

    def __init__(self, classes: int, dim: int, margin: float, scale: float) -> None:
        super().__init__()
        self.centres = nn.Parameter(functional.normalize(torch.randn(classes, dim)))
        self.margin, self.scale = margin, scale

    def cosines(self, vectors: Tensor) -> Tensor:
        """(..., dim) to (..., classes)."""
        return functional.normalize(vectors, dim=-1) @ functional.normalize(self.centres).T

    def forward(self, vectors: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of (n, dim) vectors with (n,) class numbers."""
        cosines = self.cosines(vectors)
        angles = cosines.clamp(-1 + 1e-6, 1 - 1e-6).acos()  # The slope is infinite at ±1.
        # Past π the cosine rises again, which would reward a vector for leaving its class.
        beyond = cosines - self.margin * math.sin(self.margin)
        widened = torch.where(angles + self.margin <= math.pi, (angles + self.margin).cos(), beyond)
        own = functional.one_hot(labels, len(self.centres)).bool()
        return functional.cross_entropy(self.scale * torch.where(own, widened, cosines), labels)
