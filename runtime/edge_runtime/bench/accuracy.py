"""Scoring each part of a bundle that the photos have answers for."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edge_galleries.errors import InputError
from edge_runtime.bench.recognition import RecognitionFigures, measure_recognition
from edge_runtime.bench.roughness import RoughnessFigures, measure_roughness
from edge_runtime.inputs.listing import list_photos
from edge_runtime.inspector import Inspector

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AccuracyFigures:
    bundle: str
    recognition: RecognitionFigures | None
    roughness: RoughnessFigures | None
    not_inspected: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Recognition's figures are at the top level."""
        fields = asdict(self)
        return (fields.pop("recognition") or {}) | {name: each for name, each in fields.items() if each is not None}


def measure_accuracy(inspector: Inspector, photos: Path, perturb: bool = True) -> AccuracyFigures:
    """Where the photos have a test split, only that is used."""
    listed = list_photos(photos, labelled=not inspector.grader)
    if tests := [photo for photo in listed if photo.split == "test"]:
        log.info("Using the %d photo(s) of the test split.", len(tests))
        listed = tests
    failures: list[str] = []
    surfaces, grader = inspector.surfaces, inspector.grader
    recognition = measure_recognition(inspector, surfaces, listed, perturb, failures) if surfaces else None
    roughness = measure_roughness(inspector, grader, listed, perturb, failures) if grader else None
    if not recognition and not roughness:
        if failures:
            raise InputError(f"No photo of the bundle's classes could be inspected. {failures[0]}")
        first, no_ra = (*inspector.labels, *inspector.grades)[0], ", and no photo has an Ra" * inspector.gives_ra
        raise InputError(f"No label in {photos} is one of the bundle's, which start with {first!r}{no_ra}.")
    return AccuracyFigures(inspector.bundle.version, recognition, roughness, list(dict.fromkeys(failures)))
