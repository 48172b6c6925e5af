"""The photos that MTFE-Net learns from: graded, viewed, grouped and split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from msgspec import structs

from edge_calibration.parts import find_parts
from edge_calibration.roughness.conditions import fit_conditions, spoiled_photos
from edge_calibration.roughness.grades import grade_of
from edge_calibration.roughness.measures import mean_contrast
from edge_calibration.splits import Plan, plan_validation
from edge_export.roughness.changes import spoiled_measures
from edge_export.roughness.network import Trunk
from edge_export.roughness.scale import choose_scale, order_by_contrast
from edge_export.roughness.views import Viewer
from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError
from edge_galleries.grading import Conditions, Grades
from edge_galleries.manifest import View
from edge_runtime.gallery.intake import Intake, Original
from edge_runtime.inputs.depth import gallery_depth
from edge_runtime.inputs.listing import Photo
from edge_runtime.roughness.truth import measured_ra, true_grades
from edge_runtime.sampling import spread

MOST_PHOTOS = 50_000
# A stylus measures over some millimetres, and a smaller window finds a narrower rough band.
_LARGEST_WINDOW, _WINDOW_STEP = 256, 32
_EXAMPLES = 64
_ONE_LAY = 0.6


@dataclass(frozen=True)
class Samples:
    """Each array has a row for each photo."""

    originals: list[Original]
    views: list[Arrays]
    grades: Grades
    truth: np.ndarray
    ra: np.ndarray  # To learn from: a photo's own or its part's, or NaN.
    measured: np.ndarray  # To be scored against: its own, or NaN.
    parts: np.ndarray
    plan: Plan
    view: View
    examples: list[tuple[int, np.ndarray]]  # Rows, with a window of each, from smooth to rough.
    optimistic: str | None
    notes: list[str]

    @property
    def side(self) -> int:
        return len(self.examples[0][1])

    def conditions(self, rows: np.ndarray) -> Conditions:
        views = [self.views[row] for row in rows]
        taken = np.concatenate([each["measures"][: each["taken"]] for each in views])
        turned = np.concatenate([each["measures"][each["taken"] : each["sharp"]] for each in views])
        own = np.isin([row for row, _ in self.examples], rows)
        spoiled = {kind: np.concatenate(measures[own]) for kind, measures in self._spoiled.items()}
        return fit_conditions([self.originals[row].frame for row in rows], taken, turned, spoiled)

    @cached_property
    def _spoiled(self) -> Arrays:
        return spoiled_measures([window for _, window in self.examples])


def read_samples(
    listed: Sequence[Photo], grades: str | None, window: int | None, view: View, trunk: Trunk, device: torch.device
) -> Samples:
    """`view.bit_depth` is the user's --bit-depth."""
    measured_ra(listed)  # Names an unreadable cell, even in the test split.
    wanted = [photo for photo in listed if photo.split != "test"]
    if not 0 < len(wanted) <= MOST_PHOTOS:
        raise InputError(f"Training takes up to {MOST_PHOTOS:,} photos outside the test split, not {len(wanted):,}.")
    scale = choose_scale(wanted, grades)
    names, truth = scale.grades.names, true_grades(wanted, scale.grades, scale.by_label)[0]
    if len(set(truth) - {-1}) < 2:
        raise InputError(f"Training needs photos of two grades or more, and all of these are {names[truth.max()]!r}.")
    graded = [replace(photo, label=names[grade]) for photo, grade in zip(wanted, truth, strict=True) if grade >= 0]
    intake = Intake(graded, structs.replace(view, tiles=(1, 1)))
    bits = gallery_depth([original.photo.path for original in intake.originals], view.bit_depth)
    viewer = Viewer(trunk, window or _window_for(intake.originals), bits, len(intake.originals), device)

    def views_of(original: Original) -> Arrays:
        if min(original.size) < viewer.side:
            raise InputError(f"{original.photo.name} is smaller than a window, which is {viewer.side} pixels a side.")
        return viewer.views(original)

    views = _without_spoiled(intake, intake.each(views_of, "Measuring windows"), viewer)
    photos = [original.photo for original in intake.originals]
    notes = [*intake.notes, *(f"Left out: {reason}" for reason in intake.left_out()), *filter(None, [scale.note])]
    if ungraded := len(wanted) - len(graded):
        notes.append(f"{ungraded} photo(s) with neither a grade nor an Ra were left out.")
    if not scale.ordered:
        contrast = np.array([mean_contrast(each["measures"][: each["taken"]]) for each in views])
        scale = order_by_contrast(names, true_grades(photos, scale.grades)[0], contrast)
        notes += filter(None, [scale.note])
    truth, ra = true_grades(photos, scale.grades)
    parts, plan, optimistic = _split(photos, truth, views)
    rows = spread(np.lexsort((ra, truth)).tolist(), _EXAMPLES)
    examples = [(row, each) for row in rows for each in viewer.windows(intake.originals[row], _EXAMPLES // len(rows))]
    samples = Samples(
        originals=intake.originals,
        views=views,
        grades=scale.grades,
        truth=truth,
        ra=ra,
        measured=measured_ra(photos),
        parts=parts,
        plan=plan,
        view=structs.replace(intake.view, bit_depth=bits),
        examples=examples,
        optimistic=optimistic,
        notes=notes,
    )
    notes += _notes(samples)
    return samples


def _window_for(originals: Sequence[Original]) -> int:
    """The largest that fits nearly all photos, so that one thumbnail among them does not shrink it."""
    short = int(np.quantile([min(original.size) for original in originals], 0.05, method="higher"))
    return min(max(short // _WINDOW_STEP, 1) * _WINDOW_STEP, _LARGEST_WINDOW)


def _without_spoiled(intake: Intake, views: list[Arrays], viewer: Viewer) -> list[Arrays]:
    typical = np.array([np.median(each["measures"][: each["taken"]], axis=0) for each in views])
    windows = [viewer.windows(original, 1)[0] for original in spread(intake.originals, _EXAMPLES)]
    labels = np.unique([original.photo.label for original in intake.originals], return_inverse=True)[1]
    faults = spoiled_photos(typical, np.concatenate(spoiled_measures(windows, ["defocus"])["defocus"]), labels)
    intake.leave_out({row: f"is {fault}, beside the other photos." for row, fault in faults.items()})
    return [each for row, each in enumerate(views) if row not in faults]


def _notes(samples: Samples) -> Iterator[str]:
    known = ~np.isnan(samples.measured) & bool(samples.grades.limits)
    astray = np.flatnonzero(known & (grade_of(samples.measured, samples.grades) != samples.truth))
    if len(astray):
        place = samples.originals[astray[0]].photo.name
        yield f"{len(astray)} photo(s) have an Ra outside their label's limits, such as {place}. The labels stand."
    if abs(np.mean([each["lay"] for each in samples.views])) > _ONE_LAY:
        yield (
            "The lay runs the same way in these photos. Unless the light is the same from every side, a turned part "
            "will get a wrong grade: add photos at other angles, or keep parts aligned."
        )


def _split(photos: list[Photo], truth: np.ndarray, views: list[Arrays]) -> tuple[np.ndarray, Plan, str | None]:
    labels, marked = np.unique(truth, return_inverse=True)[1], np.array([photo.split == "val" for photo in photos])
    stated = [photo.group for photo in photos]
    loose = "no group column says which photos show one part, and spots on one coupon look alike"
    for groups, optimistic in (
        (stated, loose if sum(name is None for name in stated) > len(stated) / 10 else None),
        ([None] * len(photos), "each grade has just one part, so it was validated on other spots of that part"),
    ):
        parts = find_parts(labels, groups, lambda row: views[row]["thumbnail"]).groups
        if (plan := plan_validation(labels, parts, marked)).folds:
            return parts, plan, optimistic
    raise InputError("No photo can be spared for validation; add more photos of each grade.")
