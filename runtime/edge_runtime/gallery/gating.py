"""Putting a lower precision through the accuracy gate, at export or on the device that will run it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from edge_calibration.gate import Verdict, drift, judge_variant
from edge_calibration.validation import Trial, Validation
from edge_galleries.arrays import Arrays
from edge_galleries.bundle import Bundle
from edge_galleries.cache import Entry
from edge_galleries.manifest import StoredPhoto
from edge_runtime.engines.contract import WrongAnswersError
from edge_runtime.engines.network import Network
from edge_runtime.gallery.fitting import plan_for
from edge_runtime.gallery.loading import load_gallery
from edge_runtime.gallery.vectors import fresh_features, stored_features
from edge_runtime.machine import one_blas_thread
from edge_runtime.progress import track
from edge_runtime.sampling import spread

GATES = "gates"  # The kind of cache entry.
_SPOT_CHECKS = 16
# How far a device's drift may exceed that which passed at export before the device runs the whole gate itself.
_DRIFT_FACTOR, _DRIFT_MARGIN = 1.5, 0.001


def gate_network(network: Network, photos: Sequence[StoredPhoto], validation: Validation) -> Verdict:
    """Gates it as it will run: its queries against the stored FP32 vectors."""
    rows = validation.choosing.rows.tolist() if validation.choosing else spread(range(len(photos)), _SPOT_CHECKS)
    given = {row: fresh_features(network, photos[row]) for row in track(rows, len(rows), f"Checking {network}")}
    return judge_variant(validation, given)


class DeviceGate:
    """Low precision differs between devices: INT8 saturates on a processor without VNNI, and FP16 can overflow."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._photos = bundle.manifest.recognition.photos

    def __call__(self, network: Network) -> None:
        """Proves a network once for this version of the gallery and this device, and remembers the verdict."""

        def verdict() -> Arrays:
            try:
                for shape in range(len(network.variant.graphs)):  # Now, so that no frame waits for an engine's build.
                    network.load(shape)
                    network.unload(keep=0)
                self._judge(network)
            except WrongAnswersError as error:
                return {"refusal": np.array(str(error))}
            finally:
                network.unload(keep=0)
            return {"refusal": np.array("")}

        if refusal := Entry(GATES, self._bundle.manifest.id, network.identity()).get(verdict)["refusal"].item():
            raise WrongAnswersError(refusal)

    def _judge(self, network: Network) -> None:
        variant = network.variant
        if variant.precision == "fp32":
            return
        if variant.drift is not None and self._drift(network) <= _DRIFT_FACTOR * variant.drift + _DRIFT_MARGIN:
            return
        with one_blas_thread():
            failure = gate_network(network, self._photos, self._validation).failure
        if failure:
            raise WrongAnswersError(f"{network} failed the accuracy gate on this device: {failure}.")

    def _drift(self, network: Network) -> float:
        sample = spread(self._photos, _SPOT_CHECKS)
        return drift(
            [stored_features(self._bundle, photo) for photo in sample],
            [fresh_features(network, photo) for photo in sample],
        )

    @cached_property
    def _validation(self) -> Validation:
        gallery, settings = load_gallery(self._bundle), self._bundle.manifest.recognition.settings
        folds = plan_for(self._photos, gallery.labels, gallery.groups).folds
        return Validation(gallery, settings, Trial(gallery, folds, settings) if folds else None, None)
