"""The accuracy gate: a lower precision is kept only if validation shows it to be as good as FP32."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.features import Features
from edge_calibration.roughness.answers import window_chances
from edge_calibration.validation import Validation
from edge_galleries.arrays import Arrays, unit
from edge_galleries.grading import GradingSettings

MOST_DRIFT = 0.04
MOST_LOSS = 0.01  # Of macro accuracy, and of the share of known photos that are not called unknown.
# A variant this close to FP32 needs no validation photos to vouch for it.
_NEGLIGIBLE_DRIFT = 0.0005
_MOST_RA_SHIFT = 0.02


@dataclass(frozen=True)
class Verdict:
    drift: float
    failure: str | None


def drift(stored: Sequence[Features], given: Sequence[Features]) -> float:
    """The mean cosine distance between two precisions' vectors of the same photos, whole and by window."""
    cosines = [
        (one.whole @ other.whole + (one.windows.astype(np.float32) * other.windows).sum(axis=1).mean()) / 2
        for one, other in zip(stored, given, strict=True)
    ]
    return max(0.0, float(1 - np.mean(cosines)))


def vector_drift(stored: np.ndarray, given: np.ndarray) -> float:
    """The same for two sets of (count, dim) unit vectors."""
    return max(0.0, float(1 - (stored * given).sum(axis=1).mean()))


def judge_variant(validation: Validation, given: Mapping[int, Features]) -> Verdict:
    """`given` has the variant's features by row: of every photo that chose the settings, or of any if none did."""
    distance = drift([validation.gallery.features[row] for row in given], list(given.values()))
    return Verdict(distance, _failure(validation, given, distance))


def _failure(validation: Validation, given: Mapping[int, Features], distance: float) -> str | None:
    if distance > MOST_DRIFT:
        return too_far(distance)
    trial = validation.choosing
    if trial is None:
        return None if distance < _NEGLIGIBLE_DRIFT else "there are too few photos to show that it is as good as FP32"
    both = validation.answers(trial), validation.answers(trial, given.__getitem__)
    before, after = (trial.judge.mean(answers.scores.argmax(axis=1) == trial.labels) for answers in both)
    if before - after > MOST_LOSS + 1e-9:
        return f"macro accuracy falls from {before:.1%} to {after:.1%}"
    # The threshold lies on a validation photo, so one may cross it by the smallest change.
    before, after = (float(answers.unknown.mean()) for answers in both)
    if after - before > max(MOST_LOSS, 1 / len(trial.rows)) + 1e-9:
        return f"known photos called unknown rise from {before:.1%} to {after:.1%}"
    if good := validation.gallery.good:
        alarms, is_good = [np.asarray(answers.anomaly) > 1 for answers in both], good.classes[trial.labels]
        for rows, sign, name in ((is_good, 1, "false alarms rise"), (~is_good, -1, "defects that are caught fall")):
            before, after = (float(each[rows].sum() / max(rows.sum(), 1)) for each in alarms)
            if sign * (after - before) > max(MOST_LOSS, 1 / max(rows.sum(), 1)) + 1e-9:
                return f"{name} from {before:.1%} to {after:.1%}"
    return None


def judge_grader(stored: Arrays, given: Arrays, settings: GradingSettings) -> Verdict:
    """From MTFE-Net's outputs for the same windows, in FP32 and from the variant."""
    distance = vector_drift(unit(stored["joined"]), unit(given["joined"]))
    before, after = (window_chances(each["scores"], settings.grades, settings.calibration) for each in (stored, given))
    # The share of grades that can be expected to change. A count of those that did would be all chance.
    changed = float(np.abs(before - after).sum(axis=1).mean() / 2)
    shift = float(np.abs(stored["scores"][:, -1] - given["scores"][:, -1]).mean()) if settings.grades.limits else 0
    if distance > MOST_DRIFT:
        return Verdict(distance, too_far(distance))
    if changed > MOST_LOSS:
        return Verdict(distance, f"it would change {changed:.1%} of the grades")
    return Verdict(distance, f"it moves Ra by {shift:.1%}" if shift > _MOST_RA_SHIFT else None)


def too_far(distance: float) -> str:
    return f"its vectors have cosine {1 - distance:.3f} to FP32's, and {1 - MOST_DRIFT} is needed"
