"""What a user's folders or table say about each photo's roughness."""

from collections.abc import Sequence

import numpy as np

from edge_calibration.roughness.grades import grade_of, share_within_parts
from edge_galleries.errors import InputError
from edge_galleries.grading import Grades
from edge_runtime.inputs.listing import Photo
from edge_runtime.inputs.ra import column_unit, mentions_ra, parse_ra, unit_named

_UNIT_COLUMNS = ("unit", "units", "ra unit", "ra_unit")


def measured_ra(photos: Sequence[Photo]) -> np.ndarray:
    """(photos,) in µm, with NaN where it was not measured. InputError names a row that cannot be read."""
    units = {column: unit for column in photos[0].notes if (unit := column_unit(column))}
    if len(units) > 1:
        raise InputError(f"The table has Ra in the columns {' and '.join(units)}; rename all but one.")
    if not units and (unclear := [column for column in photos[0].notes if mentions_ra(column)]):
        raise InputError(f"The table's Ra may be in {' or '.join(map(repr, unclear))}; name the column to use ra.")
    ra = np.full(len(photos), np.nan)
    for column, unit in units.items():
        for row, photo in enumerate(photos):
            try:
                named = (unit_named(photo.notes.get(name, "")) for name in _UNIT_COLUMNS)
                ra[row] = parse_ra(photo.notes[column], next(filter(None, named), unit)) or np.nan
            except InputError as error:
                raise InputError(f"{photo.place}: {error}") from None
    return ra


def true_grades(photos: Sequence[Photo], grades: Grades, by_label: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's grade, or -1; and its own Ra, or else that of its part where this agrees with its grade.

    A label that names a grade goes before Ra.
    """
    numbers = {name.lower(): number for number, name in enumerate(grades.names) if by_label}
    named = np.array([numbers.get(photo.label.lower(), -1) for photo in photos])
    own = measured_ra(photos)
    if not grades.limits:
        return named, np.full(len(photos), np.nan)
    shared = share_within_parts(own, [photo.group for photo in photos], grades)
    truth = np.where(named < 0, grade_of(shared, grades), named)
    return truth, np.where(grade_of(shared, grades) == truth, shared, own)
