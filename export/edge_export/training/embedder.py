"""From labelled photos and a backbone to an embedder's checkpoint."""

import logging
import os
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from edge_export.embedder import TorchEmbedder
from edge_export.graphs import TorchSource
from edge_export.modules import Crops
from edge_export.training.embedding_task import EmbeddingTask
from edge_export.training.loop import History, choose_device, finished, seeded, train
from edge_export.training.photos import read_photos
from edge_export.training.recipe import Recipe
from edge_export.training.runs import open_run
from edge_export.training.views import FrozenVectors, LiveCrops, Views
from edge_export.working_size import working_sizes
from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime.gallery.intake import Intake
from edge_runtime.inputs.listing import list_photos

log = logging.getLogger(__name__)


def train_embedder(
    start: TorchEmbedder,
    photos: str | os.PathLike[str],
    out: str | os.PathLike[str],
    recipe: Recipe = Recipe(),
    *,
    device: str = "auto",
    view: View = View(),
    bit_depth: int | None = None,
) -> History:
    """Trains a new head on `start`'s backbone, or on a copy that learns too. Resumes an unfinished `out`."""
    where, listed = choose_device(device), list_photos(Path(photos))
    with open_run(Path(out), "embedder") as run:
        run.depends_on(**asdict(recipe), starting_weights=TorchSource(start).fingerprint)
        embedder = _as_it_will_run(start, recipe)
        source, intake = TorchSource(embedder), Intake(listed, view)
        size = working_sizes(source, [original.size for original in intake.originals], None)[0]
        split = read_photos(run, intake, size.shapes, view.bit_depth if bit_depth is None else bit_depth)
        if history := finished(run):
            return history
        log.info("Training %s%s on %s: %s.", "a head for " * recipe.head_only, source.name, where.type.upper(), size)
        seeded(recipe.seed)
        views: Views = (
            FrozenVectors(embedder, size, split, where)
            if recipe.head_only
            else LiveCrops(embedder, source.crop_side, split, where)
        )
        return train(EmbeddingTask(embedder, split, views, recipe, where, run.out), run, recipe.epochs, recipe.seed)


def _as_it_will_run(start: TorchEmbedder, recipe: Recipe) -> TorchEmbedder:
    """`start` without its head, and with the side and the way of getting windows that the checkpoint will record."""
    if list(start.head.parameters()):
        log.warning("The checkpoint's own projection head is left out, and a new one is trained.")
    source = TorchSource(start)
    # A frozen backbone stays in its own mode: pooled, unless it was trained on crops or has no feature map.
    on_crops = not recipe.head_only or source.modes[0] == "crops"
    side = recipe.side or (source.crop_side if on_crops else source.pooled_sides[0])
    embedder = replace(start, head=nn.Identity(), trained_side=side, trained_on_crops=on_crops)
    try:
        with torch.no_grad():
            Crops(embedder, (side, side)).backbone.forward_features(torch.zeros(1, 3, side, side))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{start.name} cannot take images of {side} pixels; choose another --side.") from error
    return embedder
