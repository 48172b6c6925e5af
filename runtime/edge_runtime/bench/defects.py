"""How well a store of defects is searched: on its own defects, and on annotated photos that it has not seen."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from edge_calibration.report import DefectScores, describe_search
from edge_galleries.bundle import open_bundle
from edge_galleries.defect_chunks import read_defects
from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.defects.stocking import score_store
from edge_runtime.inputs.annotations import Annotated
from edge_runtime.inputs.images import read_file
from edge_runtime.inputs.names import as_text
from edge_runtime.inspector import Inspector
from edge_runtime.progress import track

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RetrievalFigures:
    bundle: str
    defects: int
    form: str
    own: DefectScores
    plain_distance: str
    plain: DefectScores

    def to_dict(self) -> dict[str, Any]:
        """The figures of the bundle's own form are at the top level."""

        def figures(scores: DefectScores) -> dict[str, Any]:
            return {"map": scores.at, "mean_map": scores.mean, "classes": scores.classes, "queries": scores.queries}

        plain = {"distance": self.plain_distance, **figures(self.plain)}
        return {"bundle": self.bundle, "defects": self.defects, "form": self.form, **figures(self.own), "plain": plain}


def measure_retrieval(root: Path) -> RetrievalFigures:
    """From the stored features and look vectors, so it needs neither the photos nor an engine."""
    bundle = open_bundle(root)
    if not (store := bundle.manifest.defects):
        raise InputError(f"The bundle {as_text(root)} holds no defects. Export it with --defects, or add some.")
    own = score_store(bundle, store)
    distance = "manhattan" if store.settings.method == "auto" else store.settings.method
    if not own or not (plain := own if distance == store.settings.method else score_store(bundle, store, distance)):
        raise InputError("No class has defects of two photos or parts, so no defect has another to be matched with.")
    return RetrievalFigures(bundle.version, store.count, describe_search(store.settings), own, distance, plain)


@dataclass(frozen=True)
class LabelFigures:
    """How often the vote gives a drawn region its own label."""

    regions: int
    right: float
    macro: float
    classes: dict[str, float]
    in_store: int  # Photos that the store has defects of, or whose part it has. They make the figures optimistic.


def _drawn(annotated: Annotated, _: Path | None, size: Shape) -> list[Region]:
    return annotated.regions(size)


def measure_labels(inspector: Inspector, listed: Sequence[Annotated], failures: list[str]) -> LabelFigures | None:
    """None if no region has one of the store's labels. Adds to `failures` the photos not inspected."""
    stored = read_defects(inspector.bundle, inspector.bundle.manifest.defect_chunks)
    labels, hashes, parts = ({getattr(each, name) for each in stored} - {None} for name in ("label", "sha256", "group"))
    depth, seen = inspector.new_depth(peers=[each.photo.path for each in listed]), 0
    marks = defaultdict(list)
    for each in track(listed, len(listed), "Matching defects"):
        job = inspector.prepare(each.photo.path, None, depth, partial(_drawn, each))
        drawn = [region for region in job.regions or () if region.label in labels]
        if not (drawn or job.reason):
            continue
        if (result := inspector.finish(job)).reason:
            failures.append(result.reason)
            continue
        seen += each.photo.group in parts or hashlib.sha256(read_file(each.photo.path)).hexdigest() in hashes
        given = {(defect.box, defect.area): defect.label for defect in result.defects or ()}
        for region in drawn:
            if label := given.get((region.box, int(region.mask.sum()))):
                marks[str(region.label)].append(label == region.label)
    if not marks:
        return None
    if seen:
        log.warning("%d photo(s), or their parts, have defects in the store, so these figures are optimistic.", seen)
    every, classes = (
        [mark for own in marks.values() for mark in own],
        {name: fmean(marks[name]) for name in sorted(marks)},
    )
    return LabelFigures(len(every), fmean(every), fmean(classes.values()), classes, seen)
