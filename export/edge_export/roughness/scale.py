"""Choosing the grades from a user's labels, Ra values and --grades. They are ordered by Ra, never by name."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge_calibration.roughness.grades import ISO, MOST_GRADES, grades_at, grades_from_labels
from edge_galleries.errors import InputError
from edge_galleries.grading import Grades
from edge_runtime.inputs.listing import Photo
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.ra import parse_ra
from edge_runtime.roughness.truth import measured_ra

_LEAST_ORDERED = 0.7  # Of the pairs of photos from two neighbouring grades.


@dataclass(frozen=True)
class Scale:
    grades: Grades
    by_label: bool = True  # Or else the labels name something other than grades, such as materials.
    ordered: bool = True  # Or else only the photos can tell which is rougher.
    note: str | None = None


def choose_scale(photos: Sequence[Photo], option: str | None) -> Scale:
    """`option` is --grades: iso, rising limits of Ra, or the labels from smooth to rough."""
    ra, names = measured_ra(photos), tuple(sorted({photo.label for photo in photos} - {""}))
    known = ~np.isnan(ra)
    pieces = [as_text(piece) for piece in re.split(";" if ";" in option else ",", option)] if option else []
    if option and re.fullmatch(r"\d+,\d", option) and not set(pieces) <= set(names):
        raise InputError(
            f"--grades {option} may be one limit or two. Use {option.replace(',', '.')} or {option.replace(',', ';')}."
        )
    spelled = {name.lower(): name for name in names}
    stated = tuple(spelled.get(piece.lower(), "") for piece in pieces)
    are_limits = known.any() and all(_nominal_ra(piece) and piece[0].isdigit() for piece in pieces)
    order = stated if names and sorted(stated) == list(names) and not are_limits else None
    if len(names if order or not pieces else pieces) > MOST_GRADES:
        raise InputError(f"There can be at most {MOST_GRADES} grades. If the labels are not grades, give --grades iso.")
    if (pieces and not order) or not names:
        if not known.any():
            advice = f"name the labels from smooth to rough: {','.join(names)}" if names else "add a label column"
            raise InputError(f"No photo has an Ra to grade it by. Give a table with an ra column, or {advice}.")
        return Scale(ISO if not option or option.strip().lower() == "iso" else grades_at(_limits(pieces)), False)
    both = [row for row, photo in enumerate(photos) if photo.label and known[row]]
    unmeasured = set(names) - {photos[row].label for row in both}
    if not unmeasured:
        grades = grades_from_labels([photos[row].label for row in both], ra[both])
        if order and order != (by_ra := tuple(name for name in grades.names if name in names)):
            raise InputError(f"--grades disagrees with the measured Ra, by which the order is {','.join(by_ra)}.")
        return Scale(grades)
    note = f"Ra is not estimated, because no photo of {min(unmeasured)!r} has a measurement." if both else None
    nominal = {name: _nominal_ra(name) for name in names}
    if not order and all(nominal.values()) and len(set(nominal.values())) == len(names):
        order = tuple(sorted(names, key=nominal.__getitem__))
    return Scale(Grades(order or names), ordered=order is not None, note=note)


def _limits(pieces: list[str]) -> list[float]:
    with contextlib.suppress(InputError):
        if all(limits := [parse_ra(piece) or 0 for piece in pieces]):
            return limits
    raise InputError(
        "--grades takes iso, limits of Ra such as 0.4,0.8,1.6 or 0,4;0,8;1,6, or every label from smooth to rough."
    )


def _nominal_ra(label: str) -> float:
    """That which a label such as N6 or Ra 0.8 states, or 0. A whole number may be a grit, which falls as Ra rises."""
    if label.upper() in ISO.names[:-1]:
        return ISO.limits[ISO.names.index(label.upper())]
    with contextlib.suppress(InputError):
        return 0 if label.isdigit() else parse_ra(label.replace("_", " ")) or 0
    return 0


def order_by_contrast(names: Sequence[str], labels: np.ndarray, contrast: np.ndarray) -> Scale:
    """Where nothing states Ra, the grade with more contrast is taken as the rougher, if the photos leave no doubt."""
    order = sorted(range(len(names)), key=lambda label: np.median(contrast[labels == label]))
    ordered = tuple(names[label] for label in order)
    for smoother, rougher in pairwise(order):
        below = np.sort(contrast[labels == smoother])
        if below.searchsorted(contrast[labels == rougher]).mean() / len(below) < _LEAST_ORDERED:
            raise InputError(
                f"Nothing says whether {names[smoother]!r} or {names[rougher]!r} is rougher. Give a table with an ra "
                f"column, or list the labels from smooth to rough, as in --grades {','.join(ordered)}."
            )
    note = (
        f"No Ra was given, so the grades were ordered by their photos' contrast: {', '.join(ordered)}, from smooth to "
        "rough. If that is wrong, train again with the right order as --grades."
    )
    return Scale(Grades(ordered), note=note)
