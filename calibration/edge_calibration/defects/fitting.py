"""Chooses how a store of defects is searched, and fits that."""

import numpy as np

from edge_calibration.defects.known import Known
from edge_calibration.defects.ranking import fit_arrays, fitted_part
from edge_calibration.defects.scoring import askable, cross_validate, folds_of
from edge_calibration.selection import Judge
from edge_galleries.arrays import Arrays
from edge_galleries.defect_settings import DefectSettings, Method

PLAIN, LEARNED, JOINED = DefectSettings(), DefectSettings(learned=True), DefectSettings(learned=True, looks=True)
WITH_LOOKS = "looks_"  # Starts the names of the arrays for regions that have a look. The rest serve the others.
_WORTH_A_LOOK = 0.01  # Of mAP. A look costs a network call, which is fifty times the features.
# In standard errors. The queries are one another's matches, so the noise is larger than it seems: with two, one store
# of pure noise in seven left the plain form. Of the two learned forms, the cheaper wins if it is within one.
_OVER_PLAIN, _OVER_LEARNED = 3, 1


def fit_defects(known: Known, method: Method = "auto") -> tuple[DefectSettings, Arrays]:
    settings = choose_settings(known) if method == "auto" else DefectSettings(method)
    return settings, fit_settings(known, settings)


def fit_settings(known: Known, settings: DefectSettings) -> Arrays:
    if not settings.looks:
        return fit_arrays(known, settings)
    joined = {WITH_LOOKS + name: array for name, array in fit_arrays(known, JOINED).items()}
    return {**fit_arrays(known, LEARNED), **joined}


def choose_settings(known: Known) -> DefectSettings:
    """The plain form, the learned metric, or that with looks: each only for a cross-validated gain."""
    known = fitted_part(known)
    asked = askable(known)
    if not asked.any() or not np.ptp(known.labels):
        return PLAIN
    folds, judge = folds_of(known), Judge(known.labels[asked], known.groups[asked])

    def merits(settings: DefectSettings) -> np.ndarray:
        return cross_validate(known, folds, asked, lambda _: settings).mean(axis=1)

    def clear(gains: np.ndarray, errors: float) -> bool:
        """Whether the mean gain is over this many standard errors. The judge asks for two, so the mean is moved."""
        return judge.beyond_noise(gains + (2 / errors - 1) * judge.mean(gains))

    plain, learned = merits(PLAIN), merits(LEARNED)
    if known.looks is not None and judge.mean(learned) <= 1 - _WORTH_A_LOOK:
        joined = merits(JOINED)
        gains = joined - learned
        if clear(joined - plain, _OVER_PLAIN) and clear(gains, _OVER_LEARNED) and judge.mean(gains) >= _WORTH_A_LOOK:
            return JOINED
    return LEARNED if clear(learned - plain, _OVER_PLAIN) else PLAIN
