"""The accuracy gate for MTFE-Net: a lower precision must grade windows of the training photos as FP32 does."""

from dataclasses import dataclass
from functools import cached_property

from edge_calibration.gate import Verdict, judge_grader
from edge_galleries.arrays import Arrays, unpack
from edge_galleries.bundle import Store
from edge_galleries.manifest import Grading
from edge_runtime.engines.network import Network
from edge_runtime.roughness.windows import network_inputs, run_windows


@dataclass
class WindowExam:
    store: Store
    grading: Grading

    @cached_property
    def inputs(self) -> list[Arrays]:
        return [network_inputs(window) for window in self._checks["windows"]]

    def drift(self, network: Network) -> float:
        """Infinite where it fails, since the whole gate is as quick as a spot check."""
        verdict = self.verdict(network)
        return float("inf") if verdict.failure else verdict.drift

    def verdict(self, network: Network) -> Verdict:
        return judge_grader(self._checks, run_windows(network, self.inputs), self.grading.settings)

    @cached_property
    def _checks(self) -> Arrays:
        return unpack(self.store.read(self.grading.checks))
