"""The accuracy gate for the embedder's view of defects, at export or on the device that will run it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_calibration.defects.precision import DEPTHS
from edge_calibration.gate import MOST_DRIFT, MOST_LOSS, Verdict, too_far, vector_drift
from edge_galleries.arrays import Arrays, unit
from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.defect_chunks import read_looks
from edge_runtime.defects.looks import looks_of
from edge_runtime.defects.past import Past
from edge_runtime.engines.contract import WrongAnswersError
from edge_runtime.engines.gate import GATES
from edge_runtime.engines.network import Network
from edge_runtime.machine import one_blas_thread
from edge_runtime.progress import track

_SPOT_CHECKS, _QUERIES = 16, 120


@dataclass(frozen=True)
class LooksExam:
    store: Store
    past: Past

    def drift(self, network: Network) -> float:
        return self._drift(self._fresh(network, self._sample[:_SPOT_CHECKS]))

    def verdict(self, network: Network) -> Verdict:
        """Gates it as it will run: its queries against the stored FP32 vectors."""
        fresh = self._fresh(network, track(self._sample, len(self._sample), f"Checking {network} on defects"))
        if (drift := self._drift(fresh)) > MOST_DRIFT:
            return Verdict(drift, too_far(drift))
        with one_blas_thread():
            before, after = self._precision(self._stored), self._precision(fresh)
        falls = before - after > MOST_LOSS
        return Verdict(
            drift, f"the precision of defect matches falls from {before:.1%} to {after:.1%}" if falls else None
        )

    def require(self, network: Network) -> None:
        """For an embedder that passed the gallery's gate, which says nothing about defects. It is remembered."""

        def judge() -> Arrays:
            return {"failure": np.array(self.verdict(network).failure or "")}

        entry = Entry(GATES, self.past.defects.arrays, network.identity())
        if network.variant.precision != "fp32" and (failure := entry.get(judge)["failure"].item()):
            raise WrongAnswersError(f"{network} failed the accuracy gate for defects on this device: {failure}.")

    @cached_property
    def _sample(self) -> list[int]:
        """Each class in turn, by the lowest ids, so that an edit changes few of them."""
        order = np.lexsort((self.past.ids, self.past.classes))
        classes = self.past.classes[order]
        places = np.arange(len(order)) - np.searchsorted(classes, classes)
        return order[np.argsort(places, kind="stable")[:_QUERIES]].tolist()

    @cached_property
    def _stored(self) -> np.ndarray:
        files = [chunk.looks for chunk in self.past.defects.chunks if chunk.looks]
        return np.concatenate([read_looks(self.store, name) for name in files])[self._sample]

    def _fresh(self, network: Network, rows: Iterable[int]) -> np.ndarray:
        identity = network.identity()

        def look(row: int) -> np.ndarray:
            entry = Entry("looks", identity, self.past.ids[row].decode())
            return entry.get(lambda: {"looks": looks_of(network, [self.past.crop(row)])})["looks"][0]

        return np.array([look(row) for row in rows])

    def _drift(self, fresh: np.ndarray) -> float:
        return vector_drift(unit(self._stored[: len(fresh)]), unit(fresh))

    def _precision(self, looks: np.ndarray) -> float:
        past, shares = self.past, []
        for row, look in zip(self._sample, looks, strict=True):
            rows = past.searcher.nearest(past.features[row], look, max(DEPTHS), past.groups == past.groups[row])
            shares += [(past.classes[rows[:depth]] == past.classes[row]).sum() / depth for depth in DEPTHS]
        return float(np.mean(shares))
