"""How often a bundle grades roughness rightly, on photos as they are and disturbed."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_calibration.roughness.answers import Graded
from edge_calibration.roughness.scorecard import GradeCard, score_grades
from edge_galleries.arrays import unpack
from edge_galleries.errors import InputError
from edge_runtime.bench.perturbations import turn
from edge_runtime.inputs.images import decode_image, read_file
from edge_runtime.inputs.listing import Photo
from edge_runtime.inspector import Inspector
from edge_runtime.prefetch import prefetch
from edge_runtime.progress import track
from edge_runtime.roughness.grader import Grader, Windows
from edge_runtime.roughness.truth import measured_ra, true_grades
from edge_runtime.view import region_box

log = logging.getLogger(__name__)

# All at the camera's own resolution, where roughness is seen.
_CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rotation_45": turn(45),
    "brightness_0.8": lambda frame: cv2.convertScaleAbs(frame, alpha=0.8),
    "brightness_2": lambda frame: cv2.convertScaleAbs(frame, alpha=2),
    "blur_0.7": lambda frame: cv2.GaussianBlur(frame, (0, 0), 0.7),
    "blur_1.5": lambda frame: cv2.GaussianBlur(frame, (0, 0), 1.5),
    "blur_3": lambda frame: cv2.GaussianBlur(frame, (0, 0), 3),
    "motion_9": lambda frame: cv2.blur(frame, (9, 1)),
}


@dataclass(frozen=True)
class Outcomes:
    """Shares of the disturbed photos. No grade is a good answer for a spoiled one."""

    right: float
    wrong: float
    no_grade: float


@dataclass(frozen=True)
class RoughnessFigures(GradeCard):
    engine: str
    perturbations: dict[str, Outcomes]


def measure_roughness(
    inspector: Inspector, grader: Grader, listed: Sequence[Photo], perturb: bool, failures: list[str]
) -> RoughnessFigures | None:
    """None if no photo has a grade or an Ra. Adds to `failures` the photos that cannot be read."""
    grades, changes = grader.settings.grades, _CHANGES if perturb else {}
    truth, ra = true_grades(listed, grades)[0], measured_ra(listed)
    depth, known = inspector.new_depth(peers=[photo.path for photo in listed]), np.flatnonzero(truth >= 0).tolist()

    def prepare(row: int) -> tuple[str, list[Windows | str]] | InputError:
        try:
            data = read_file(listed[row].path)
            frame = depth.to_8_bits(decode_image(data, str(listed[row].path)))
            region = region_box(inspector.view, (frame.shape[0], frame.shape[1]), listed[row].name)
        except InputError as error:
            return error
        frames = (frame, *(change(frame) for change in changes.values()))
        return hashlib.sha256(data).hexdigest(), [grader.prepare(each, region) for each in frames]

    checks = unpack(inspector.bundle.read(grader.grading.checks))
    hashes, parts = set(checks["hashes"].tolist()), set(checks["parts"].tolist())
    rows, seen = [], 0
    answers: list[list[Graded | None]] = []
    for prepared, row in zip(track(prefetch(prepare, known), len(known), "Grading"), known, strict=True):
        if isinstance(prepared, InputError):
            failures.append(str(prepared))
            continue
        rows.append(row)
        seen += prepared[0] in hashes or listed[row].group in parts
        answers.append([grader.as_graded(grader.grade(each)) for each in prepared[1]])
    if not rows:
        return None
    optimistic = f"{seen} photo(s), or their parts, were trained on" if seen else None
    if not seen and not (parts and all(listed[row].group for row in rows)):
        optimistic = "without a group column here and in training, these may be other spots on the same coupons"
    count = len({listed[row].group or row for row in rows})
    card = score_grades([each[0] for each in answers], truth[rows], ra[rows], grades.names, count, optimistic)
    given = np.array([[each.grade if each else -1 for each in views[1:]] for views in answers])
    right, refused = (given == truth[rows, None]).mean(axis=0), (given < 0).mean(axis=0)
    outcomes = zip(changes, right.tolist(), (1 - right - refused).round(9).tolist(), refused.tolist(), strict=True)
    disturbed = {name: Outcomes(*shares) for name, *shares in outcomes}
    return RoughnessFigures(**vars(card), engine=str(grader.network), perturbations=disturbed)
