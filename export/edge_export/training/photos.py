"""The photos that a model learns from: read, grouped and split exactly as an export does it."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.metrics import balanced_weights
from edge_export.training.runs import Run
from edge_galleries.bundle import Store
from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape, StoredPhoto
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas
from edge_runtime.gallery.fitting import divide
from edge_runtime.gallery.intake import Intake
from edge_runtime.inputs.depth import gallery_depth

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingPhotos:
    """Copies at working resolution wait on disk. The rows that an export holds out are in neither set."""

    store: Store
    stored: Sequence[StoredPhoto]
    names: tuple[str, ...]
    labels: np.ndarray  # (photos,) index into `names`
    training: np.ndarray  # Rows to learn from, which cover every class.
    choosing: np.ndarray  # Rows that choose the epoch.

    def canvas(self, row: int) -> Canvas:
        return Canvas.stored(self.store, self.stored[row])

    @property
    def trained_on(self) -> frozenset[str]:
        return frozenset(self.stored[row].sha256 for row in self.training)

    def batches(self, size: int, random: np.random.Generator) -> list[np.ndarray]:
        """One epoch's rows: as many as there are training photos, with the same share for every class."""
        rows = random.permutation(self.training)
        rows = rows[np.argsort(self.labels[rows], kind="stable")]
        # Evenly spaced draws, so that no photo comes twice before all of its class have come once.
        draws = (np.arange(len(rows)) + random.random()) / len(rows)
        drawn = rows[np.cumsum(balanced_weights(self.labels[rows]))[:-1].searchsorted(draws)]
        return np.array_split(random.permutation(drawn), self.steps(size))

    def steps(self, batch_size: int) -> int:
        return -(-len(self.training) // batch_size)


def read_photos(run: Run, intake: Intake, shapes: Sequence[Shape], bit_depth: int | None) -> TrainingPhotos:
    """Near-duplicates are found in the copies, so the split is an export's wherever `shapes` are."""
    if len({original.photo.label for original in intake.originals}) < 2:
        raise InputError("Training needs photos of at least two classes, each in its own sub-folder or label.")
    writer = Writer(run.scratch, None)
    bits = gallery_depth([original.photo.path for original in intake.originals], bit_depth)
    stored = intake.store(writer, shapes, bits)
    for sentence in intake.left_out():
        log.warning("Left out: %s", sentence)
    division = divide(writer, stored)
    if not division.plan.folds:
        raise InputError("No photo can be spared to choose the best epoch; add photos of a second part to a class.")
    fold = max(division.plan.folds, key=lambda each: len(np.unique(division.labels[each.queries])))
    for label in division.parts.alike:
        log.warning("The photos of %r are all near-duplicates, so validation is optimistic.", division.names[label])
    log.info(
        "%d photos of %d classes: %d to train on, %d to choose the epoch, and %d held out for edge-export.",
        *(len(stored), len(division.names)),
        *(len(rows) for rows in (fold.reference, fold.queries, division.plan.held_out.queries)),
    )
    used = [[(stored[row].sha256, stored[row].label) for row in rows] for rows in (fold.reference, fold.queries)]
    run.depends_on(photos=hashlib.sha256(repr((used, list(shapes))).encode()).hexdigest(), bit_depth=bits)
    return TrainingPhotos(writer, stored, division.names, division.labels, fold.reference, fold.queries)
