"""A store's mean average precision, as the paper defines it (section 4.5)."""

from dataclasses import dataclass

import numpy as np

from edge_calibration.defects.fitting import choose_settings
from edge_calibration.defects.known import Known
from edge_calibration.defects.scoring import DEPTHS, askable, cross_validate, folds_of, score
from edge_calibration.splits import sample_rows
from edge_galleries.defect_settings import DefectSettings, Method

_MOST_QUERIES = 2500


@dataclass(frozen=True)
class Precision:
    at: dict[int, float]  # mAP at each of DEPTHS.
    mean: float
    by_class: dict[int, float]  # The mean over DEPTHS, for each class that was asked about.
    queries: int

    @classmethod
    def of(cls, table: np.ndarray, labels: np.ndarray) -> "Precision":
        """From (queries, depths) precisions: the mean within each class, and then over the classes."""
        classes = {int(label): table[labels == label].mean(axis=0) for label in np.unique(labels)}
        at, by_class = np.mean(list(classes.values()), axis=0), {key: float(own.mean()) for key, own in classes.items()}
        return cls(dict(zip(DEPTHS, at.tolist(), strict=True)), float(at.mean()), by_class, len(table))


def mean_average_precision(known: Known, method: Method = "auto") -> Precision | None:
    """A plain form searches all but the query's group. `auto` learns from labels, so it gets only the other folds.

    A class with one group is searched among, but not asked about. None where every class is such.
    """
    asked = askable(known)
    if not asked.any():
        return None
    if asked.sum() > _MOST_QUERIES:
        rows = np.flatnonzero(asked)
        sample = rows[sample_rows(known.labels[rows], known.groups[rows], _MOST_QUERIES)]
        asked = np.isin(np.arange(len(asked)), sample)
    if method == "auto":
        table = cross_validate(known, folds_of(known), asked, choose_settings)
    else:
        table = score(known, DefectSettings(method), known[asked], (known.groups == own for own in known.groups[asked]))
    return Precision.of(table, known.labels[asked])
