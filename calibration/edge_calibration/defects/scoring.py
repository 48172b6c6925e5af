"""Precision at the paper's depths (section 4.5), for defects that the search has not seen."""

from collections.abc import Callable, Iterator

import numpy as np

from edge_calibration.defects.known import Known
from edge_calibration.defects.ranking import Ranker, fit_arrays
from edge_calibration.splits import FOLDS, deal
from edge_galleries.defect_settings import DefectSettings

DEPTHS = (1, 5, 10, 15, 20)


def precisions(hits: np.ndarray) -> list[float]:
    """Precision@K from whether each match has the query's class. A store with fewer than K gives what it has."""
    return [np.count_nonzero(hits[:depth]) / len(hits[:depth]) for depth in DEPTHS]


def askable(known: Known) -> np.ndarray:
    """(defects,) bool. A class with one group has nothing to find once that group is left out."""
    pairs = np.unique(known.labels * (known.groups.max() + 1) + known.groups)
    return np.bincount(pairs // (known.groups.max() + 1))[known.labels] > 1


def folds_of(known: Known) -> list[np.ndarray]:
    """Each is (defects,) bool, and has whole groups."""
    dealt = deal(known.labels, np.unique(known.groups, return_inverse=True)[1], FOLDS)
    return [dealt == hand for hand in np.unique(dealt)]


def cross_validate(
    known: Known, folds: list[np.ndarray], asked: np.ndarray, choose: Callable[[Known], DefectSettings]
) -> np.ndarray:
    """(asked, depths). A fold searches a store of the other folds, for which all is chosen and fitted afresh."""
    table = np.zeros((len(asked), len(DEPTHS)))
    for fold in folds:
        if (fold & asked).any():
            store = known[~fold]
            table[fold & asked] = score(store, choose(store), known[fold & asked])
    return table[asked]


def score(
    store: Known, settings: DefectSettings, queries: Known, left_out: Iterator[np.ndarray] | None = None
) -> np.ndarray:
    """(queries, depths)."""
    ranker = Ranker(settings, fit_arrays(store, settings), store.labels)
    found = ranker.rank(queries.features, queries.looks, max(DEPTHS), left_out)
    return np.array(
        [precisions(store.labels[rows] == own) for (rows, _), own in zip(found, queries.labels, strict=True)]
    )
