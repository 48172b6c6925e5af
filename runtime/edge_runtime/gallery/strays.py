"""Naming the photos that are unlike all the others. They set no threshold, but frames that resemble them pass."""

from collections.abc import Container, Sequence

import numpy as np

from edge_calibration.anomaly.marks import excess
from edge_calibration.features import Gallery
from edge_calibration.recogniser import Answers
from edge_calibration.unknown import strays
from edge_calibration.validation import LEAST_QUERIES
from edge_galleries.manifest import StoredPhoto
from edge_runtime.gallery.wording import listed


def stray_notes(
    photos: Sequence[StoredPhoto],
    gallery: Gallery,
    rows: np.ndarray,
    answers: Sequence[Answers],
    among: Container[str] | None = None,
) -> list[str]:
    """`answers` are validation's, for those `rows`. `among` has the hashes of the photos to speak of."""
    if len(rows) < LEAST_QUERIES:
        return []
    novelty = np.concatenate([each.novelty for each in answers])
    distances = np.concatenate([each.distances.min(axis=1) for each in answers])
    # A good photo with a mark has a sentence of its own.
    far = rows[strays(distances, gallery.groups[rows]) & (novelty > 1) & (excess(gallery)[rows] == 1)]
    names = sorted({photos[row].name for row in far if among is None or photos[row].sha256 in among})
    advice = "Frames that resemble them now pass as their class. Remove a photo that is blank, damaged or misplaced."
    return [f"Some photos are unlike all the others: {listed(names)}. {advice}"] if names else []
