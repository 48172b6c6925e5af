"""A frame between the stages of the pipeline."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edge_runtime.canvas import Canvas
from edge_runtime.defects.region import Region
from edge_runtime.insight import Insight
from edge_runtime.roughness.grader import Windows


@dataclass
class Job:
    """A frame on its way through the pipeline. It goes no further once it has a `reason`."""

    source: str
    frame: int | None = None
    reason: str | None = None
    bit_depth: int | None = None
    canvases: list[Canvas] = field(default_factory=list)
    windows: Windows | str = ""
    regions: list[Region] | None = None  # Those of its mask, if it has one.
    pixels: Callable[[], np.ndarray] = field(init=False, repr=False)  # All of it in 8 bits, for the defects.
    insight: Insight = field(default_factory=Insight)
    stage_ms: dict[str, float] = field(default_factory=dict)
    clock: float = field(default_factory=time.perf_counter)

    def finished(self, stage: str) -> None:
        started, self.clock = self.clock, time.perf_counter()
        self.stage_ms[stage] = 1000 * (self.clock - started)
