"""Choosing how much the odd cells count, and where the threshold lies."""

import numpy as np
from msgspec.structs import replace

from edge_calibration.anomaly.bank import odd_cells, oddness
from edge_calibration.anomaly.marks import excess
from edge_calibration.anomaly.scores import Oddities, anomaly_threshold, lifted
from edge_calibration.features import Gallery
from edge_calibration.selection import Judge
from edge_galleries.settings import AnomalySetting

_SURFACE_WEIGHTS = (AnomalySetting().surface_weight, 1.0, None)
_LEAST_GOOD = 4


def default_anomaly(gallery: Gallery) -> AnomalySetting | None:
    """For a gallery too small to validate. Even there, each good photo has met a bank that lacks it."""
    if not (good := gallery.good):
        return None
    asked = AnomalySetting(good.asked.false_alarms, good.asked.least)
    sound = gallery[np.flatnonzero(good.classes[gallery.labels])]
    # At worst, recognition takes them all for defects.
    levels = lifted(oddness(odd_cells(sound.features)), float(not good.classes.all()))
    return _with_threshold(gallery, levels / excess(sound), asked)


def choose_anomaly(
    gallery: Gallery, judge: Judge, oddities: Oddities, scores: np.ndarray, over: np.ndarray, default: AnomalySetting
) -> AnomalySetting:
    """For the judge's queries: `oddities`, `scores` that lack the odd cells' votes, and their `excess` as `over`."""
    candidates = [replace(default, surface_weight=weight) for weight in _SURFACE_WEIGHTS]
    chosen = candidates[judge.choose(oddities.with_votes(scores, each) for each in candidates)]
    levels = (oddities.levels(oddities.with_votes(scores, chosen)) / over)[oddities.good[0, judge.labels]]
    return _with_threshold(gallery, levels, chosen) if len(levels) >= _LEAST_GOOD else chosen


def _with_threshold(gallery: Gallery, levels: np.ndarray, setting: AnomalySetting) -> AnomalySetting:
    tiles = gallery.good.tiles if gallery.good else 1  # Any one of them can raise the frame's alarm.
    return replace(setting, threshold=anomaly_threshold(levels, setting.false_alarms / tiles, setting.least))
