"""Mean average precision as the paper defines it (section 4.5)."""

from dataclasses import dataclass

import numpy as np

from edge_calibration.defects.fitting import fit_defects
from edge_calibration.defects.known import Known
from edge_galleries.defect_index import DefectIndex
from edge_galleries.defect_settings import Method

DEPTHS = (1, 5, 10, 15, 20)


@dataclass(frozen=True)
class Precision:
    at: dict[int, float]  # mAP at each of DEPTHS.
    mean: float
    by_class: dict[int, float]  # The mean over DEPTHS, for each class that was asked about.
    queries: int


def mean_average_precision(known: Known, method: Method = "auto") -> Precision | None:
    """None where all the defects are of one group."""
    if not np.ptp(known.groups):
        return None
    settings, arrays = fit_defects(known, method)
    index, each = DefectIndex(arrays["points"], settings.distance), []
    for point, label, group in zip(arrays["points"], known.labels, known.groups, strict=True):
        hits = known.labels[index.nearest(point, max(DEPTHS), known.groups == group)[0]] == label
        each.append([hits[:depth].mean() for depth in DEPTHS])
    table = {int(label): np.array(each)[known.labels == label].mean(axis=0) for label in np.unique(known.labels)}
    at = np.mean(list(table.values()), axis=0)
    by_class = {label: float(own.mean()) for label, own in table.items()}
    return Precision(dict(zip(DEPTHS, at.tolist(), strict=True)), float(at.mean()), by_class, len(each))
