"""Scoring each part of a bundle that the photos have answers for."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edge_galleries.errors import InputError
from edge_runtime.bench.anomalies import AnomalyFigures, measure_anomalies
from edge_runtime.bench.defects import LabelFigures, measure_labels
from edge_runtime.bench.recognition import RecognitionFigures, measure_recognition
from edge_runtime.bench.roughness import RoughnessFigures, measure_roughness
from edge_runtime.inputs.annotations import list_annotated
from edge_runtime.inputs.listing import list_photos
from edge_runtime.inspector import Inspector

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AccuracyFigures:
    bundle: str
    recognition: RecognitionFigures | None
    roughness: RoughnessFigures | None
    not_inspected: list[str]
    anomaly: AnomalyFigures | None = None
    defects: LabelFigures | None = None

    def to_dict(self) -> dict[str, Any]:
        """Recognition's figures are at the top level."""
        fields = asdict(self)
        return (fields.pop("recognition") or {}) | {name: each for name, each in fields.items() if each is not None}


def measure_accuracy(inspector: Inspector, photos: Path, perturb: bool = True) -> AccuracyFigures:
    """Where the photos have a test split, only that is used."""
    surfaces, grader, past = inspector.surfaces, inspector.grader, inspector.past
    listed = list_photos(photos, labelled=not (grader or past)) if surfaces or grader else []
    marked = list_annotated(photos) if past and (not listed or any(photo.mask for photo in listed)) else []
    listed = listed or [each.photo for each in marked]
    if tests := [photo for photo in listed if photo.split == "test"]:
        log.info("Using the %d photo(s) of the test split.", len(tests))
        listed, marked = tests, [each for each in marked if each.photo.split == "test"]
    failures: list[str] = []
    recognition = measure_recognition(inspector, surfaces, listed, perturb, failures) if surfaces else None
    roughness = measure_roughness(inspector, grader, listed, perturb, failures) if grader else None
    good = surfaces.gallery.good if surfaces else ()
    anomaly = measure_anomalies(inspector, good, listed, failures) if good else None
    defects = measure_labels(inspector, marked, failures) if marked else None
    if not (recognition or roughness or anomaly or defects):
        if failures:
            raise InputError(f"No photo of the bundle's classes could be inspected. {failures[0]}")
        first = (*inspector.labels, *inspector.grades, *(past.labels if past else ()))[0]
        no_ra = ", and no photo has an Ra" * inspector.gives_ra
        raise InputError(f"No label in {photos} is one of the bundle's, which start with {first!r}{no_ra}.")
    failures = list(dict.fromkeys(failures))
    return AccuracyFigures(inspector.bundle.version, recognition, roughness, failures, anomaly, defects)
