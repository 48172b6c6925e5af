"""How well a bundle tells good photos from defective ones, with no mask."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge_runtime.inputs.listing import Photo
from edge_runtime.inspector import Inspector
from edge_runtime.progress import track


@dataclass(frozen=True)
class AnomalyFigures:
    """A photo of any label but a good one is defective. A figure is None where it has no photos."""

    good: int
    defective: int
    auroc: float | None
    false_alarms: float | None  # The share of good photos with an anomaly over 1.
    caught: float | None  # That of defective ones.


def measure_anomalies(
    inspector: Inspector, good: Collection[str], listed: Sequence[Photo], failures: list[str]
) -> AnomalyFigures | None:
    """None if no labelled photo gets a score. Adds to `failures` the photos not inspected."""
    photos, depth = [each for each in listed if each.label], inspector.new_depth(peers=[each.path for each in listed])
    scores: dict[bool, list[float]] = {True: [], False: []}
    for photo in track(photos, len(photos), "Looking for anomalies"):
        job = inspector.prepare(photo.path, None, depth)
        job.regions = []  # The score is all that counts here, so no outline is drawn and none is matched.
        if (result := inspector.finish(job)).reason:
            failures.append(job.reason or f"{photo.name}: {result.reason}")
        elif result.anomaly is not None:
            scores[photo.label in good].append(result.anomaly)
    sound, bad = np.sort(scores[True]), np.array(scores[False])
    if not (len(sound) or len(bad)):
        return None
    # The chance that a defective photo scores above a good one, with a tie counting half.
    below = np.searchsorted(sound, bad, "left") + np.searchsorted(sound, bad, "right")
    auroc = float(below.mean() / 2 / len(sound)) if len(sound) and len(bad) else None
    alarms, caught = (float((each > 1).mean()) if len(each) else None for each in (sound, bad))
    return AnomalyFigures(len(sound), len(bad), auroc, alarms, caught)
