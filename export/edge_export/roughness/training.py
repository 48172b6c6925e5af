"""From photos with grades or measured Ra to MTFE-Net's checkpoint."""

import hashlib
import logging
import os
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np
import torch

from edge_export.checkpoints.architectures import pretrained_backbone
from edge_export.embedder import Architecture
from edge_export.roughness.checkpoint import KIND, TrainedGrader, load_grader
from edge_export.roughness.network import BACKBONE, Parts, Trunk
from edge_export.roughness.samples import Samples, read_samples
from edge_export.roughness.task import GradingTask
from edge_export.training.loop import choose_device, finished, seeded, train
from edge_export.training.recipe import RoughnessRecipe
from edge_export.training.runs import open_run
from edge_galleries.manifest import View
from edge_runtime.inputs.listing import list_photos
from edge_runtime.machine import one_blas_thread

log = logging.getLogger(__name__)


def train_roughness(
    photos: str | os.PathLike[str],
    out: str | os.PathLike[str],
    recipe: RoughnessRecipe = RoughnessRecipe(),
    *,
    device: str = "auto",
    view: View = View(),
    parts: Parts = Parts(),
) -> TrainedGrader:
    """Resumes an unfinished `out`."""
    where, listed = choose_device(device), list_photos(Path(photos), labelled=False)
    with open_run(Path(out), KIND) as run, one_blas_thread(), ExitStack() as stack:
        run.depends_on(**asdict(recipe), network=asdict(parts))
        trunk = Trunk(pretrained_backbone(Architecture(BACKBONE)))
        samples = read_samples(listed, recipe.grades, recipe.window, view, trunk, where)
        run.depends_on(photos=_digest(samples), view=repr(msgspec.to_builtins(samples.view)))
        if not finished(run):
            _describe(samples)
            seeded(recipe.seed)
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)  # The heads are too small to share out, and waiting threads spin.
            train(
                GradingTask(trunk, samples, parts, recipe.learning_rate, where, run.out),
                run,
                recipe.epochs,
                recipe.seed,
            )
    return load_grader(out)


def _digest(samples: Samples) -> str:
    known = samples.truth, samples.ra, samples.parts, samples.plan.held_out.queries
    facts = [original.sha256 for original in samples.originals], samples.grades, [each.tolist() for each in known]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _describe(samples: Samples) -> None:
    counts = zip(*np.unique(samples.truth, return_counts=True), strict=True)
    log.info(
        "Photos of each grade, from smooth to rough: %s. Windows are %d pixels a side.",
        ", ".join(f"{samples.grades.names[grade]} ({count})" for grade, count in counts),
        samples.side,
    )
