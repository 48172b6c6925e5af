"""Learning an embedding with ArcFace, as a task for the loop."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_calibration.metrics import Accuracy, balanced_weights
from edge_export.checkpoints import save_embedder
from edge_export.checkpoints.architectures import probe
from edge_export.checkpoints.heads import UnitLength
from edge_export.embedder import TorchEmbedder
from edge_export.training.arcface import ArcFace
from edge_export.training.loop import Score
from edge_export.training.photos import TrainingPhotos
from edge_export.training.recipe import BACKBONE_RATE, HEAD_RATE, Recipe
from edge_export.training.views import Views

_PHOTOS_FOR_A_CENTRE = 16


class EmbeddingTask:
    """A linear head on the backbone's unit vectors. `embedder` gives all else that the checkpoint says."""

    def __init__(
        self,
        embedder: TorchEmbedder,
        photos: TrainingPhotos,
        views: Views,
        recipe: Recipe,
        device: torch.device,
        out: Path,
    ) -> None:
        self._photos, self._views, self._batch_size, self._out = photos, views, recipe.batch_size, out
        self._labels = torch.from_numpy(photos.labels).to(device)
        self._linear = nn.Linear(probe(embedder.backbone).shape[1], recipe.dim)
        self._arcface = ArcFace(len(photos.names), recipe.dim, recipe.margin, recipe.scale)
        head = nn.ModuleList([self._linear, self._arcface])
        self.learning_rates: dict[nn.Module, float] = (
            {head: recipe.learning_rate or HEAD_RATE}
            if recipe.head_only
            else {head: HEAD_RATE, views.backbone: recipe.learning_rate or BACKBONE_RATE}
        )
        self.model: nn.Module = nn.ModuleList(self.learning_rates).to(device)
        self.steps = photos.steps(recipe.batch_size)
        self._embedder = replace(
            embedder,
            backbone=views.backbone,
            head=nn.Sequential(UnitLength(), self._linear),
            trained_on=embedder.trained_on | photos.trained_on,
            tuned_on=embedder.tuned_on | {photos.stored[row].sha256 for row in photos.choosing},
        )

    def initialise(self) -> None:
        """Starts as a nearest-mean classifier. A random head's first gradients would damage a pretrained backbone."""
        training, labels = self._photos.training, self._photos.labels[self._photos.training]
        classes = [np.random.default_rng(0).permutation(training[labels == label]) for label in np.unique(labels)]
        means = torch.stack([self._features(rows[:_PHOTOS_FOR_A_CENTRE]).mean(dim=(0, 1)) for rows in classes])
        nn.init.orthogonal_(self._linear.weight)
        self._linear.bias.copy_(-self._linear.weight @ means.mean(dim=0))
        self._arcface.centres.copy_(functional.normalize(self._linear(means)))

    def losses(self, random: np.random.Generator) -> Iterator[Tensor]:
        for rows in self._photos.batches(self._batch_size, random):
            vectors = self._linear(self._views(rows.tolist(), random))
            yield self._arcface(vectors.flatten(0, 1), self._labels[rows].repeat_interleave(vectors.shape[1]))

    def validate(self) -> Score:
        """A photo's views vote, without the margin, and each class counts the same."""
        rows = self._photos.choosing
        cosines = self._arcface.cosines(self._linear(self._features(rows)))
        votes = (self._arcface.scale * cosines.double()).softmax(dim=-1).mean(dim=1).cpu().numpy()
        labels = self._photos.labels[rows]
        loss = balanced_weights(labels) @ -np.log(votes[np.arange(len(rows)), labels])
        return Score(Accuracy.of(votes, labels).macro, loss)

    def save(self, extra: dict[str, Any]) -> None:
        save_embedder(self._out, self._embedder, extra)

    def _features(self, rows: np.ndarray) -> Tensor:
        """Of the same views at every call, so that epochs can be compared."""
        random, size = np.random.default_rng(0), self._batch_size
        return torch.cat([self._views(rows[at : at + size].tolist(), random) for at in range(0, len(rows), size)])
