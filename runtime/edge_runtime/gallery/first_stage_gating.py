"""The accuracy gate for a cascade's small network, at export or on the device that will run it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.gate import MOST_DRIFT, Verdict, too_far, vector_drift
from edge_calibration.metrics import balanced_weights
from edge_calibration.screening import EXPECTED_LOSS, cross_guess
from edge_calibration.splits import queries_of
from edge_galleries.manifest import Recognition, StoredPhoto
from edge_galleries.settings import Screening
from edge_runtime.canvas import Canvas
from edge_runtime.engines.network import Network
from edge_runtime.gallery.first_stage import small_gallery, small_vector, stored_vectors
from edge_runtime.gallery.fitting import plan_for
from edge_runtime.progress import track
from edge_runtime.sampling import spread

_SPOT_CHECKS = 16


@dataclass(frozen=True)
class FirstStageExam:
    recognition: Recognition
    screening: Screening

    def drift(self, network: Network) -> float:
        sample = spread(self.recognition.photos, _SPOT_CHECKS)
        return vector_drift(stored_vectors(network.store, sample)["wholes"], _fresh(network, sample))

    def verdict(self, network: Network) -> Verdict:
        """Only the wrong answers that it is sure of count, since the large model gives all the others."""
        photos, gallery = self.recognition.photos, small_gallery(network.store, self.recognition)
        folds = plan_for(photos, gallery.labels, gallery.groups).folds
        rows, given = queries_of(folds), gallery.wholes.copy()
        if not len(rows):
            return Verdict(self.drift(network), "there are too few photos to show that it is as good as FP32")
        given[rows], labels = _fresh(network, [photos[row] for row in rows]), gallery.labels[rows]
        if (distance := vector_drift(gallery.wholes[rows], given[rows])) > MOST_DRIFT:
            return Verdict(distance, too_far(distance))

        def mistakes(wholes: np.ndarray) -> float:
            guesses = cross_guess(gallery, folds, self.recognition.settings, self.screening, wholes)
            return float(balanced_weights(labels) @ (guesses.sure & (guesses.scores.argmax(axis=1) != labels)))

        before, after = mistakes(gallery.wholes), mistakes(given)
        failure = f"photos that it answers wrongly rise from {before:.1%} to {after:.1%}"
        return Verdict(distance, failure if after - before > EXPECTED_LOSS + 1e-9 else None)


def _fresh(network: Network, photos: Sequence[StoredPhoto]) -> np.ndarray:
    canvases = (Canvas.stored(network.store, photo) for photo in track(photos, len(photos), f"Checking {network}"))
    return np.array([small_vector(network, canvas) for canvas in canvases])
