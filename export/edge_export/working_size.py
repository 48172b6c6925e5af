"""Choosing the working resolution and the way to get window vectors, on a sample of the gallery."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from edge_calibration.features import Gallery
from edge_calibration.splits import plan_validation, sample_rows
from edge_calibration.validation import Trial
from edge_export.graphs import PAPER_CROP, Source
from edge_export.models import store_model
from edge_galleries.errors import InputError
from edge_galleries.manifest import Patches, Shape, StoredPhoto
from edge_galleries.settings import ColourSetting, Settings
from edge_galleries.writer import Writer
from edge_runtime.engines.choice import choose, usable_engines
from edge_runtime.gallery.fitting import Division
from edge_runtime.gallery.intake import Original, store_photo
from edge_runtime.gallery.vectors import fresh_features
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track
from edge_runtime.shapes import choose_aspects, shape_with_area
from edge_runtime.windows import SHORT_SIDE

_SAMPLE = 200
_WITHOUT_COLOUR = Settings(colour=ColourSetting(0.0))


@dataclass(frozen=True)
class WorkingSize:
    patches: Patches
    shapes: tuple[Shape, ...]

    def __str__(self) -> str:
        return f"{self.patches} at {', '.join(f'{width}×{height}' for height, width in self.shapes)}"


def working_sizes(source: Source, sizes: Sequence[Shape], patches: Patches | None) -> list[WorkingSize]:
    """Those worth trying for photos of these sizes, the default first."""
    if patches and patches not in source.modes:
        raise InputError(f"{source.name} has no feature map that can be pooled, so it needs --patches crops.")
    aspects = choose_aspects(sizes)
    short = SHORT_SIDE * source.crop_side / PAPER_CROP
    crops = [shape_with_area(aspect, short * math.sqrt(max(aspect, 1 / aspect)), 1) for aspect in aspects]
    by_crops = WorkingSize("crops", tuple(dict.fromkeys(crops)))
    if (patches or source.modes[0]) == "crops":
        return [by_crops]
    first, *finer = source.pooled_sides
    detail = math.sqrt(np.median([height * width for height, width in sizes]))
    options = [
        WorkingSize("pooled", tuple(dict.fromkeys(shape_with_area(aspect, side, source.stride) for aspect in aspects)))
        for side in (first, *(side for side in finer if detail > (first + side) / 2))
    ]
    has_gpu = any(engine.gpu for engine in usable_engines())
    return [*options, by_crops] if has_gpu and patches is None and "crops" in source.modes else options


def choose_working_size(
    writer: Writer,
    source: Source,
    options: Sequence[WorkingSize],
    originals: Sequence[Original],
    stored: Sequence[StoredPhoto],
    division: Division,
    bits: int | None,
) -> WorkingSize:
    """The first, which is the fastest, unless another is better beyond noise. Held-out photos have no say.

    `stored` are the photos as the first sees them.
    """
    pool = division.plan.queries
    if len(options) == 1 or not len(pool):
        return options[0]
    rows = pool[sample_rows(division.labels[pool], division.parts.groups[pool], _SAMPLE)]
    labels, groups = np.unique(division.labels[rows], return_inverse=True)[1], division.parts.groups[rows]
    plan = plan_validation(labels, groups)
    folds = [fold for fold in (*plan.folds, plan.held_out) if len(fold.queries)]
    if not folds or not labels.any():
        return options[0]
    tiles = [(original, box) for original in originals for box in original.boxes]
    chosen = [replace(tiles[row][0], boxes=(tiles[row][1],)) for row in rows]
    scores: list[np.ndarray] = []
    for option in options:
        network = choose(writer, store_model(writer, source, option.patches, option.shapes))
        anew = prefetch(partial(store_photo, writer, option.shapes, bits), chosen)
        photos = chain.from_iterable(anew) if scores else iter([stored[row] for row in rows])
        features = [fresh_features(network, photo) for photo in track(photos, len(rows), f"Trying {option}")]
        trial = Trial(Gallery(features, labels, groups), folds, _WITHOUT_COLOUR)
        scores.append(trial.weigh(trial.evidence(features.__getitem__), _WITHOUT_COLOUR).scores)
        if not trial.judge.can_improve(scores[0]):
            break
    return options[trial.judge.choose(scores)]
