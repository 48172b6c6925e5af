"""Low precision differs between devices: INT8 saturates on a processor without VNNI, and FP16 can overflow."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edge_calibration.gate import Verdict
from edge_galleries.arrays import Arrays
from edge_galleries.bundle import Bundle
from edge_galleries.cache import Entry
from edge_runtime.engines.contract import WrongAnswersError
from edge_runtime.engines.network import Network
from edge_runtime.machine import one_blas_thread

GATES = "gates"  # The kind of cache entry.
# How far a device's drift may exceed that which passed at export before the device runs the whole gate itself.
_DRIFT_FACTOR, _DRIFT_MARGIN = 1.5, 0.001


class Exam(Protocol):
    """The user's own photos, on which a model's lower precisions are compared with FP32."""

    def drift(self, network: Network) -> float:
        """A spot check: the mean cosine distance from FP32."""

    def verdict(self, network: Network) -> Verdict:
        """The whole accuracy gate."""


@dataclass(frozen=True)
class DeviceGate:
    bundle: Bundle
    exam: Exam

    def __call__(self, network: Network) -> None:
        """Proves a network once for this version of the bundle and this device, and remembers the verdict."""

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

        if refusal := Entry(GATES, self.bundle.manifest.id, network.identity()).get(verdict)["refusal"].item():
            raise WrongAnswersError(refusal)

    def _judge(self, network: Network) -> None:
        variant = network.variant
        if variant.precision == "fp32":
            return
        if variant.drift is not None and self.exam.drift(network) <= _DRIFT_FACTOR * variant.drift + _DRIFT_MARGIN:
            return
        with one_blas_thread():
            failure = self.exam.verdict(network).failure
        if failure:
            raise WrongAnswersError(f"{network} failed the accuracy gate on this device: {failure}.")
