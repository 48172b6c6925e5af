"""Fits the search to a store of defects."""

from edge_calibration.defects.characteristics import normalise, ranges_of
from edge_calibration.defects.known import Known
from edge_galleries.arrays import Arrays
from edge_galleries.defect_settings import DefectSettings, Method


def fit_defects(known: Known, method: Method = "auto") -> tuple[DefectSettings, Arrays]:
    ranges = ranges_of(known.features)
    return DefectSettings(method), {"ranges": ranges, "points": normalise(known.features, ranges)}
