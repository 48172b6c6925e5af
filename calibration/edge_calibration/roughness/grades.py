"""Scales of grades. `ra` is in µm, with NaN where it was not measured, and a grade of -1 is unknown."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.grading import Grades

# ISO 1302 gives each N grade in both units, and the two differ by up to 2%.
_ISO_LIMITS = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.3, 12.5, 25.0, 50.0)
_ISO_INCH_LIMITS = 0.0254 * np.array([1, 2, 4, 8, 16, 32, 63, 125, 250, 500, 1000, 2000])
ISO = Grades((*(f"N{number}" for number in range(1, 13)), "over N12"), _ISO_LIMITS)
MOST_GRADES = 50
_MOST_OVERLAP = 0.25  # Of the measured photos, outside their own grade's limits.


def grades_at(limits: Sequence[float]) -> Grades:
    if list(limits) != sorted(set(limits)):
        raise InputError(f"The limits of --grades must rise, and they are {', '.join(f'{n:g}' for n in limits)}.")
    between = (f"{low:g} to {high:g}" for low, high in pairwise(limits))
    return Grades((f"up to {limits[0]:g}", *between, f"over {limits[-1]:g}"), tuple(limits))


def grade_of(ra: np.ndarray, grades: Grades) -> np.ndarray:
    """A limit belongs to the grade below it, so Ra 0.8 µm is N6, and so is 32 µin."""
    inch = np.isclose(ra[:, None], _ISO_INCH_LIMITS, rtol=1e-9)
    ra = np.where(inch.any(axis=1), np.minimum(ra, np.take(_ISO_LIMITS, inch.argmax(axis=1))), ra)
    return np.where(np.isnan(ra), -1, np.searchsorted(grades.limits, ra))


def grades_from_labels(labels: Sequence[str], ra: np.ndarray) -> Grades:
    """From measured photos alone: their labels in order of Ra, with the limits that divide them best."""
    if set(stated := np.char.upper(list(labels))) <= set(ISO.names):
        astray = np.flatnonzero(np.take(ISO.names, grade_of(ra, ISO)) != stated)
        if len(astray) > len(labels) / 2:
            example = f"Ra {ra[astray[0]]:g} µm is not {labels[astray[0]]}"
            raise InputError(
                f"Most labels disagree with ISO's limits: {example}. Check the unit, or give --grades iso."
            )
        return ISO
    values = {name: ra[np.array(labels) == name] for name in sorted(set(labels))}
    names = sorted(values, key=lambda name: np.median(values[name]))
    grades = Grades(tuple(names), tuple(_divide(values[one], values[other]) for one, other in pairwise(names)))
    outside = np.array(names)[grade_of(ra, grades)] != np.array(labels)
    if outside.mean() > _MOST_OVERLAP or any(low >= high for low, high in pairwise(grades.limits)):
        ranges = ", ".join(f"{name!r} {values[name].min():g} to {values[name].max():g}" for name in names[:6])
        raise InputError(
            f"The labels are not roughness grades, since their Ra overlaps ({ranges} µm). To grade by Ra alone, "
            "give --grades iso, or limits such as --grades 0.4,0.8,1.6."
        )
    return grades


def _divide(smoother: np.ndarray, rougher: np.ndarray) -> float:
    values = np.unique(np.concatenate([smoother, rougher]))
    cuts = np.sqrt(values[1:] * values[:-1]) if len(values) > 1 else values
    errors = np.sort(rougher).searchsorted(cuts) / len(rougher) - np.sort(smoother).searchsorted(cuts) / len(smoother)
    return float(f"{np.median(cuts[errors == errors.min()]):.4g}")


def share_within_parts(ra: np.ndarray, parts: Sequence[str | None], grades: Grades) -> np.ndarray:
    """Gives an unmeasured photo the mean Ra of its part, unless that part's measurements span two grades."""
    numbers: dict[object, int] = {}
    part = np.array([numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(parts)])
    measured, grade, shared = ~np.isnan(ra), grade_of(ra, grades), ra.copy()
    for number in np.intersect1d(part[measured], part[~measured]):
        own = part == number
        if len(set(grade[own & measured])) == 1:
            shared[own & ~measured] = ra[own & measured].mean().round(9)
    return shared


def grade_weights(truth: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """By grade: what each part counts, so that a rare grade counts nearly as much as a common one. The mean is 1."""
    counts = np.bincount(truth, 1 / np.bincount(parts)[parts])
    weights = 1 / (counts + 2)  # One odd part must not count for a whole grade.
    return weights * counts.sum() / (weights @ counts)


def photo_weights(truth: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """By photo: its share of its part's weight."""
    return grade_weights(truth, parts)[truth] / np.bincount(parts)[parts]
