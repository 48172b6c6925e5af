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


def fit_defects(known: Known, method: Method = "auto") -> tuple[DefectSettings, Arrays]:
    settings = choose_settings(known) if method == "auto" else DefectSettings(method)
    if not settings.looks:
        return settings, fit_arrays(known, settings)
    joined = {WITH_LOOKS + name: array for name, array in fit_arrays(known, JOINED).items()}
    return settings, {**fit_arrays(known, LEARNED), **joined}


def choose_settings(known: Known) -> DefectSettings:
    """The plain form, the learned metric, or that with looks: each only for a gain beyond noise over the simpler."""
    known = fitted_part(known)
    asked = askable(known)
    if not asked.any() or not np.ptp(known.labels):
        return PLAIN
    folds, judge = folds_of(known), Judge(known.labels[asked], known.groups[asked])

    def merits(settings: DefectSettings) -> np.ndarray:
        return cross_validate(known, folds, asked, lambda _: settings).mean(axis=1)

    best, standard = PLAIN, merits(PLAIN)
    if judge.beyond_noise((own := merits(LEARNED)) - standard):
        best, standard = LEARNED, own
    if known.looks is None or judge.mean(standard) > 1 - _WORTH_A_LOOK:
        return best
    gains = merits(JOINED) - standard
    return JOINED if judge.mean(gains) >= _WORTH_A_LOOK and judge.beyond_noise(gains) else best
