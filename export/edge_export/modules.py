"""The torch modules that become a bundle's graphs: a uint8 image in, and its whole and window vectors out."""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_export.embedder import TorchEmbedder
from edge_galleries.manifest import Shape
from edge_runtime.windows import window_grid

_CELL_SIZE = 256


class Normalise(nn.Module):
    """(n, height, width, 3) uint8 BGR, as OpenCV has it, to (n, 3, height, width) normalised RGB."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean, dtype=torch.float32).view(1, -1, 1, 1))
        self.register_buffer("scale", 1 / (255 * torch.tensor(std, dtype=torch.float32).view(1, -1, 1, 1)))

    def forward(self, image: Tensor) -> Tensor:
        # TensorRT takes uint8 only into a cast.
        blue, green, red = image.float().permute(0, 3, 1, 2).split(1, dim=1)
        return (torch.cat([red, green, blue], dim=1) - self.mean) * self.scale


def cut_crops(image: Tensor, size: Shape) -> Tensor:
    """(1, 3, height, width) to (1 + windows, 3, *size): the whole image, and then each window."""
    height, width = (int(side) for side in image.shape[2:])
    grid, groups = window_grid((height, width)), [image]
    for scale in np.unique(grid.scales):
        boxes = grid.boxes[grid.scales == scale] * (width, height, width, height)
        side = min(round(boxes[0, 2]), height, width)
        corners = np.minimum(boxes[:, :2].round(), (width - side, height - side)).astype(int).tolist()
        groups.append(torch.cat([image[:, :, top : top + side, left : left + side] for left, top in corners]))
    return torch.cat([functional.interpolate(group, size, mode="bilinear") for group in groups])


class _Embedding(nn.Module):
    """What both ways to get window vectors share. The backbone is fixed to inputs of `size`."""

    def __init__(self, embedder: TorchEmbedder, size: Shape) -> None:
        super().__init__()
        self.normalise = Normalise(embedder.mean, embedder.std)
        self.backbone: Any = copy.deepcopy(embedder.backbone)
        self.head = embedder.head
        # Even at a Swin's own size, older timm would replace the windows that it was trained with.
        built_for = getattr(getattr(self.backbone, "patch_embed", None), "img_size", None)
        if hasattr(self.backbone, "set_input_size") and built_for != tuple(size):
            # Position embeddings are resampled now, because TensorRT refuses the operation that would do it later.
            cast(Any, self.backbone).set_input_size(img_size=size)
        self.size = size
        self.eval()

    def vectors(self, features: Tensor) -> Tensor:
        return functional.normalize(self.head(self.backbone.forward_head(features, pre_logits=True)), dim=-1)

    def feature_map(self, features: Tensor) -> Tensor:
        """(n, rows, columns, channels), from whichever layout the backbone uses."""
        if features.ndim == 3:
            patch = self.backbone.patch_embed.patch_size
            rows, columns = self.size[0] // patch[0], self.size[1] // patch[1]
            return features[:, -rows * columns :].unflatten(1, (rows, columns))
        return features if self._channels_last else features.permute(0, 2, 3, 1)

    @property
    def _channels_last(self) -> bool:
        return getattr(self.backbone, "output_fmt", None) == "NHWC"


class Crops(_Embedding):
    """The paper's way: every window is cut out and resized, and they all go through the backbone as one batch."""

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.backbone.forward_features(cut_crops(self.normalise(image), self.size))
        vectors = self.vectors(features)
        return vectors[:1], vectors[None, 1:], self.feature_map(features[:1])


class Pooled(_Embedding):
    """The backbone runs once, and each window is the mean of the cells that it covers."""

    shares: Tensor

    def __init__(self, embedder: TorchEmbedder, size: Shape) -> None:
        super().__init__(embedder, size)
        with torch.no_grad():
            _, rows, columns, _ = self.feature_map(self.backbone.forward_features(torch.zeros(1, 3, *size))).shape
        self.register_buffer("shares", torch.from_numpy(cell_shares(window_grid(size).boxes, rows, columns)))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.pool(self.backbone.forward_features(self.normalise(image)))

    def pool(self, features: Tensor) -> tuple[Tensor, ...]:
        cells = self.feature_map(features)
        means = self.shares @ cells.flatten(0, 2)
        # Each mean goes through the model's own head as a map of one cell, whatever pooling that head does.
        if features.ndim == 3:
            alone = means[:, None].expand(-1, 1 + features.shape[1] - self.shares.shape[1], -1)
        else:
            alone = means[:, None, None] if self._channels_last else means[:, :, None, None]
        return self.vectors(features), self.vectors(alone)[None], cells


class PooledWithCells(Pooled):
    """Also gives the cells in which defects are found. A late layer knows what a thing is, and an earlier one how it
    looks, so they join both. A fixed random projection keeps their distances, and makes them small enough to store.
    """

    projection: Tensor

    def __init__(self, embedder: TorchEmbedder, size: Shape) -> None:
        super().__init__(embedder, size)
        reductions = [layer["reduction"] for layer in self.backbone.feature_info]
        self._earlier = [-1 - len(reductions) // 4 if len(set(reductions)) == 1 else -2]
        image = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            usual = self.backbone.forward_features(image)
            if hasattr(self.backbone, "forward_intermediates") and len(reductions) > 1:
                features = self._layers(image)[0]
                self._earlier *= features.shape == usual.shape and torch.allclose(features, usual, atol=1e-4)
            else:
                self._earlier = []
            width = self._layers(image)[1].shape[-1]
        drawn = np.random.default_rng(0).standard_normal((width, min(width, _CELL_SIZE)))
        self.register_buffer("projection", torch.from_numpy(np.linalg.qr(drawn)[0]).float().contiguous())

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        features, cells = self._layers(self.normalise(image))
        return *self.pool(features), cells @ self.projection

    def _layers(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's usual output, and the (1, rows, columns, channels) cells."""
        if not self._earlier:
            features = self.backbone.forward_features(image)
            return features, self.feature_map(features)
        features, (earlier,) = self.backbone.forward_intermediates(image, self._earlier, norm=True, output_fmt="NCHW")
        last = self.feature_map(features).permute(0, 3, 1, 2)
        if last.shape[2:] != earlier.shape[2:]:
            last = functional.interpolate(last, earlier.shape[2:], mode="bilinear")
        return features, torch.cat(
            [functional.normalize(each.permute(0, 2, 3, 1), dim=-1) for each in (earlier, last)], -1
        )


def cell_shares(boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """(windows, rows × columns) float32: the share of each window that lies in each cell."""

    def overlap(starts: np.ndarray, ends: np.ndarray, cells: int) -> np.ndarray:
        edges = np.linspace(0, 1, cells + 1)
        return np.diff(edges.clip(starts[:, None], ends[:, None])) / (ends - starts)[:, None]

    down, across = overlap(boxes[:, 1], boxes[:, 3], rows), overlap(boxes[:, 0], boxes[:, 2], columns)
    return (down[:, :, None] * across[:, None]).reshape(len(boxes), -1).astype(np.float32)
