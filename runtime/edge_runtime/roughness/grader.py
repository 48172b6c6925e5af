"""How rough a frame is."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np

from edge_calibration.roughness.answers import Graded, grade_frame, range_fault, roughest_window
from edge_calibration.roughness.conditions import judge_windows, size_fault
from edge_calibration.roughness.measures import measure_window
from edge_galleries.bundle import Bundle
from edge_galleries.manifest import Box, Grading
from edge_runtime.engines.choice import announce, choose
from edge_runtime.engines.gate import DeviceGate
from edge_runtime.machine import usable_cores
from edge_runtime.results import RoughestWindow, Roughness
from edge_runtime.roughness.gating import WindowExam
from edge_runtime.roughness.windows import cut_windows, network_inputs, run_windows


@dataclass(frozen=True)
class Windows:
    boxes: list[Box]
    pixels: list[np.ndarray]
    sound: np.ndarray  # (windows,) whether each is like those that training saw.


class Grader:
    """A bundle's MTFE-Net, ready to run. Threads may share it."""

    def __init__(self, bundle: Bundle, grading: Grading, engine: str, precision: str) -> None:
        self.grading, self.settings = grading, grading.settings
        self._region_size = (bundle.manifest.view.region or ())[2:]  # Such an image is already cut.
        gate = DeviceGate(bundle, WindowExam(bundle, grading))
        self.network = choose(bundle, bundle.manifest.models[grading.model], engine, precision, gate)
        announce(self.network, engine, "Roughness engine")
        self._helpers = ThreadPoolExecutor(2 if usable_cores() > 2 else 1)

    def prepare(self, frame: np.ndarray, region: Box) -> Windows | str:
        """From an 8-bit frame at full resolution: its windows, or why it gets no grade."""
        side, conditions = self.settings.window, self.settings.conditions
        size = frame.shape[0], frame.shape[1]
        if size[::-1] != self._region_size and (fault := size_fault(size, conditions)):
            return fault
        if min(region[2:]) < side:
            return f"The frame's resolution is too low to grade: each side needs {side} pixels."
        boxes, windows = cut_windows(frame, region, side)
        sound, fault = judge_windows(np.array([measure_window(window) for window in windows]), conditions)
        return fault or Windows(boxes, windows, sound)

    def grade(self, windows: Windows | str) -> Roughness:
        if isinstance(windows, str):
            return Roughness(reason=windows)
        grades, calibration = self.settings.grades, self.settings.calibration
        first, *rest = windows.pixels
        later = self._helpers.map(network_inputs, rest)  # Their features are made while the engine runs.
        scores = run_windows(self.network, chain([network_inputs(first)], later))["scores"]
        if fault := range_fault(scores[windows.sound], calibration):
            return Roughness(reason=fault)
        whole, roughest = grade_frame(scores[windows.sound], grades, calibration), None
        if len(scores) > 1:
            # Among all windows, because a band may be unlike the training photos just by being so rough.
            row = roughest_window(scores, grades, calibration)
            own = grade_frame(scores[[row]], grades, calibration)
            worst = max(own, whole, key=lambda each: (each.grade, each.ra or 0))
            roughest = RoughestWindow(windows.boxes[row], grades.names[worst.grade], worst.ra)
        name, confidence = grades.names[whole.grade], round(whole.confidence, 6)
        unsound = [box for box, sound in zip(windows.boxes, windows.sound, strict=True) if not sound]
        return Roughness(name, confidence, whole.ra, whole.interval, roughest, len(scores), unsound)

    def as_graded(self, roughness: Roughness) -> Graded | None:
        """As a scorecard takes it."""
        if roughness.grade is None:
            return None
        number = self.settings.grades.names.index(roughness.grade)
        return Graded(number, roughness.confidence or 0, roughness.ra_um, roughness.ra_interval_um)
