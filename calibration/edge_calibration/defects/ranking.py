"""A store's arrays, and the order that they put its defects in for a region."""

from collections.abc import Iterator

import numpy as np

from edge_calibration.defects.characteristics import normalise, ranges_of
from edge_calibration.defects.known import Known
from edge_calibration.defects.metric import Metric, fit_metric
from edge_calibration.splits import sample_rows
from edge_galleries.arrays import Arrays
from edge_galleries.defect_index import DefectIndex
from edge_galleries.defect_settings import DefectSettings

_MOST_FITTED = 1500


def fitted_part(known: Known) -> Known:
    """The defects that a metric learns from: all of a small store, and an even sample of a large one."""
    return known[sample_rows(known.labels, known.groups, _MOST_FITTED)] if len(known.labels) > _MOST_FITTED else known


def fit_arrays(known: Known, settings: DefectSettings) -> Arrays:
    """For one way to search. The `points` are in the order of the defects."""
    if not settings.learned:
        ranges = ranges_of(known.features)
        return {"ranges": ranges, "points": normalise(known.features, ranges)}
    known = known if settings.looks else known.without_looks()
    metric = fit_metric(fitted_part(known), int(known.labels.max()) + 1)
    return {**metric._asdict(), "points": metric.points(known)}


class Ranker:
    def __init__(self, settings: DefectSettings, arrays: Arrays, labels: np.ndarray) -> None:
        self.labels, self._looks, self._ranges = labels, settings.looks, arrays.get("ranges", np.zeros(0))
        self._metric = Metric(*(arrays[name] for name in Metric._fields)) if settings.learned else None
        self._index = DefectIndex(arrays["points"], settings.distance)

    def rank(
        self, features: np.ndarray, looks: np.ndarray | None, count: int, left_out: Iterator[np.ndarray] | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each region, the nearest rows and their distances. `left_out` gives each a (defects,) bool."""
        stretches = None
        if self._metric:
            weighted = self._metric.weighted(features, looks if self._looks else None)
            points, stretches = weighted @ self._metric.axes, self._metric.stretches(weighted)
        else:
            points = normalise(features, self._ranges)
        for number, point in enumerate(points):
            stretch = None if stretches is None else stretches[number].take(self.labels)
            yield self._index.nearest(point, count, next(left_out) if left_out else None, stretch)
