"""What a result was made from, for whoever wants to see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edge_runtime.anomaly.heat import Heat
from edge_runtime.explain import NearPatch


@dataclass(frozen=True)
class Insight:
    nearest: Callable[[], list[NearPatch]] = list  # Searches for the gallery's nearest patches.
    heats: Sequence[Heat] = ()
    surfaces: Sequence[str] = ()  # Where a defect can decide the label: each tile's, by its whole surface alone.
