"""Choosing how much the odd cells count, and where the threshold lies."""

import numpy as np
from msgspec.structs import replace

from edge_calibration.anomaly.bank import odd_cells, oddness
from edge_calibration.anomaly.scores import Oddities, anomaly_threshold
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
    odd = odd_cells(gallery[np.flatnonzero(good.classes[gallery.labels])].features)
    everything = np.ones((len(odd), len(good.classes)))
    oddities = Oddities(oddness(odd), everything, good.classes * everything > 0)
    # At worst, recognition takes them all for defects.
    return _with_threshold(gallery, oddities.levels(everything / max((~good.classes).sum(), 1)), asked)


def choose_anomaly(
    gallery: Gallery, judge: Judge, oddities: Oddities, scores: np.ndarray, default: AnomalySetting
) -> AnomalySetting:
    """`oddities` and `scores` are for the judge's queries, and the scores do not have the odd cells' votes yet."""
    candidates = [replace(default, surface_weight=weight) for weight in _SURFACE_WEIGHTS]
    chosen = candidates[judge.choose(oddities.with_votes(scores, each) for each in candidates)]
    levels = oddities.levels(oddities.with_votes(scores, chosen))[oddities.good[0, judge.labels]]
    return _with_threshold(gallery, levels, chosen) if len(levels) >= _LEAST_GOOD else chosen


def _with_threshold(gallery: Gallery, levels: np.ndarray, setting: AnomalySetting) -> AnomalySetting:
    tiles = gallery.good.tiles if gallery.good else 1  # Any one of them can raise the frame's alarm.
    return replace(setting, threshold=anomaly_threshold(levels, setting.false_alarms / tiles, setting.least))
