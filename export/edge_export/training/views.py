"""What the head is shown of a photo: the backbone's vectors for the whole image and for windows of each scale."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from edge_export.embedder import TorchEmbedder
from edge_export.graphs import TorchSource
from edge_export.modules import Crops, Pooled, cut_crops
from edge_export.training.loop import roughly
from edge_export.training.photos import TrainingPhotos
from edge_export.working_size import WorkingSize
from edge_galleries.arrays import Arrays
from edge_galleries.cache import Entry
from edge_galleries.manifest import Shape
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track
from edge_runtime.windows import window_grid

log = logging.getLogger(__name__)


class Views(Protocol):
    backbone: nn.Module

    def __call__(self, rows: Sequence[int], random: np.random.Generator) -> Tensor:
        """(photos, views, features) float32, unit length."""


def pick_views(shape: Shape, each_scale: int, random: np.random.Generator) -> list[int]:
    """Among a tile's 1 + windows views: the whole image, and some windows of each scale, as often each."""
    scales = window_grid(shape).scales
    choices = [np.zeros(1, int), *(1 + np.flatnonzero(scales == scale) for scale in np.unique(scales))]
    return [int(view) for views in choices for view in random.choice(views, each_scale)]


class LiveCrops:
    """The paper's way: crops go through a copy of the backbone, which learns."""

    def __init__(self, embedder: TorchEmbedder, side: int, photos: TrainingPhotos, device: torch.device) -> None:
        self._crops, self._photos, self._device = Crops(embedder, (side, side)).to(device), photos, device
        self.backbone = self._crops.backbone.requires_grad_()

    def __call__(self, rows: Sequence[int], random: np.random.Generator) -> Tensor:
        # Batch norms keep their statistics: those of a few photos' crops are noisy enough to undo the learning.
        self.backbone.eval()
        crops = []
        for canvas in prefetch(self._photos.canvas, rows):
            tiles = canvas.tiles()
            tile = tiles[random.integers(len(tiles))]
            image = self._crops.normalise(torch.from_numpy(tile).to(self._device))
            crops.append(cut_crops(image, self._crops.size)[pick_views(tile.shape[1:3], 1, random)])
        return self._crops.vectors(self.backbone.forward_features(torch.cat(crops))).unflatten(0, (len(rows), -1))


class FrozenVectors:
    """Each photo goes once through the module that an export will write, so the head learns on what it will get."""

    _EACH_SCALE = 4

    def __init__(
        self, embedder: TorchEmbedder, size: WorkingSize, photos: TrainingPhotos, device: torch.device
    ) -> None:
        self.backbone = embedder.backbone
        self._photos, self._shapes, self._device = photos, size.shapes, device
        source = TorchSource(embedder)
        self._modules = [
            (Pooled(embedder, shape) if size.patches == "pooled" else Crops(embedder, (source.crop_side,) * 2))
            for shape in size.shapes
        ]
        rows = [*photos.training, *photos.choosing]
        entries = {
            row: Entry("training", source.fingerprint, size, device.type, photos.stored[row].copy) for row in rows
        }
        self._forecast([row for row in rows if not entries[row].path.exists()])
        self._vectors = {
            row: entries[row].get(partial(self._embed, row))["vectors"]
            for row in track(rows, len(rows), "Embedding photos")
        }
        self._modules.clear()

    def __call__(self, rows: Sequence[int], random: np.random.Generator) -> Tensor:
        picked = []
        for row in rows:
            tiles, shape = self._vectors[row], self._shapes[self._photos.stored[row].layout.shape]
            views = pick_views(shape, self._EACH_SCALE, random)
            picked.append(tiles[random.integers(len(tiles), size=len(views)), views])
        return torch.from_numpy(np.stack(picked)).to(self._device).float()

    @torch.no_grad()
    def _embed(self, row: int) -> Arrays:
        """(tiles, 1 + windows, features) float16."""
        canvas = self._photos.canvas(row)
        module = self._modules[canvas.layout.shape].to(self._device)
        outputs = (module(torch.from_numpy(tile).to(self._device)) for tile in canvas.tiles())
        vectors = torch.stack([torch.cat([whole, windows[0]]) for whole, windows, _ in outputs])
        return {"vectors": vectors.half().cpu().numpy()}

    def _forecast(self, rows: Sequence[int]) -> None:
        if not rows:
            return
        tiles = [self._photos.stored[row].layout.rows * self._photos.stored[row].layout.columns for row in rows]
        self._embed(rows[0])  # The first call is slow.
        started = time.perf_counter()
        self._embed(rows[0])
        seconds = (time.perf_counter() - started) * sum(tiles) / tiles[0]
        log.info("Embedding %d photos, which is most of the work, should take %s.", len(rows), roughly(seconds))
