"""The accuracy gate for an embedder, at export or on the device that will run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from edge_calibration.gate import Verdict, drift, judge_variant
from edge_calibration.validation import Trial, Validation
from edge_galleries.bundle import Store
from edge_galleries.manifest import Recognition, StoredPhoto
from edge_runtime.engines.network import Network
from edge_runtime.gallery.fitting import plan_for
from edge_runtime.gallery.loading import load_gallery
from edge_runtime.gallery.vectors import fresh_features, stored_features
from edge_runtime.progress import track
from edge_runtime.sampling import spread

_SPOT_CHECKS = 16


@dataclass(frozen=True)
class GalleryExam:
    photos: Sequence[StoredPhoto]
    validation: Callable[[], Validation]

    @classmethod
    def stored(cls, store: Store, recognition: Recognition) -> "GalleryExam":
        """Most starts never need the validation, so it is made only when asked for."""

        @cache
        def validation() -> Validation:
            gallery, settings = load_gallery(store, recognition), recognition.settings
            folds = plan_for(recognition.photos, gallery.labels, gallery.groups).folds
            return Validation(gallery, settings, Trial(gallery, folds, settings) if folds else None, None)

        return cls(recognition.photos, validation)

    def drift(self, network: Network) -> float:
        sample = spread(self.photos, _SPOT_CHECKS)
        return drift(
            [stored_features(network.store, photo) for photo in sample],
            [fresh_features(network, photo) for photo in sample],
        )

    def verdict(self, network: Network) -> Verdict:
        """Gates it as it will run: its queries against the stored FP32 vectors."""
        validation, photos = self.validation(), self.photos
        rows = validation.choosing.rows.tolist() if validation.choosing else spread(range(len(photos)), _SPOT_CHECKS)
        given = {row: fresh_features(network, photos[row]) for row in track(rows, len(rows), f"Checking {network}")}
        return judge_variant(validation, given)
