"""From MTFE-Net's outputs for a frame's windows to a grade, a calibrated confidence, and Ra with its interval.

`scores` is (windows, taught grades + 1): a logit for each grade that training had photos of, then the log of Ra.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from msgspec.structs import replace

from edge_calibration.roughness.grades import photo_weights
from edge_galleries.arrays import softmax
from edge_galleries.grading import GradeCalibration, Grades

COVERAGE = 0.9
_UNTAUGHT = -2.0  # A grade with no photos is given only where the estimate of Ra is clearly inside it.
_CLASS_WEIGHTS, _RA_WEIGHTS, _POWERS = (0.25, 0.5, 1.0, 2.0), (0.25, 0.5, 1.0), (0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 4.0)
_RANGE_MARGIN = 1.25
_LEAST_SPREAD = 0.05  # A stylus repeats no better.


@dataclass(frozen=True)
class Graded:
    grade: int
    confidence: float
    ra: float | None  # µm, inside the grade's limits.
    interval: tuple[float, float] | None


def window_chances(scores: np.ndarray, grades: Grades, calibration: GradeCalibration) -> np.ndarray:
    """(windows, grades): the class scores, joined with the chance that Ra lies within each grade's limits."""
    between, handicap = _spread_over(len(grades.names), calibration.taught)
    logits = calibration.class_weight * scores[:, :-1] @ between + handicap
    if grades.limits:
        edges = np.concatenate([[-1e3], np.log(grades.limits), [1e3]])
        beyond = (edges - scores[:, -1:]) * (math.pi / math.sqrt(3) / calibration.ra_spread)
        # The log of a logistic distribution's mass between two edges, in a form that stays exact in its tails.
        mass = np.log(-np.expm1(-np.diff(beyond))) - np.logaddexp(0, beyond[:, :-1]) - np.logaddexp(0, -beyond[:, 1:])
        logits += calibration.ra_weight * mass
    return softmax(logits)


@cache
def _spread_over(grades: int, taught: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A grade with no photos takes a logit between its neighbours', less a handicap."""
    every = np.arange(grades)
    return np.array([np.interp(every, taught, row) for row in np.eye(len(taught))]), _UNTAUGHT * ~np.isin(every, taught)


def _sharpened(votes: np.ndarray, calibration: GradeCalibration) -> np.ndarray:
    return softmax(calibration.power * np.log(votes + 1e-12))


def grade_frame(scores: np.ndarray, grades: Grades, calibration: GradeCalibration) -> Graded:
    """Windows vote, so a frame that is half smooth and half rough is not called medium with confidence."""
    chances = _sharpened(window_chances(scores, grades, calibration).mean(axis=0), calibration)
    grade = int(chances.argmax())
    confidence = min(float(chances[grade]), calibration.most_confidence)
    if not grades.limits:
        return Graded(grade, confidence, None, None)
    low, high = (0.0, *grades.limits, math.inf)[grade : grade + 2]
    free, factor = _mean_ra(scores), math.exp(calibration.interval)
    ra = min(max(_three_digits(free), _three_digits(low * 1.011)), high)  # A limit is the lower grade's.
    return Graded(grade, confidence, ra, (min(_three_digits(free / factor), ra), max(_three_digits(free * factor), ra)))


def range_fault(scores: np.ndarray, calibration: GradeCalibration) -> str | None:
    """Beyond its samples the network falls far short of the true Ra, so its estimate there is only a bound."""
    if calibration.ra_range is None:
        return None
    (low, high), ra, margin = calibration.ra_range, _mean_ra(scores), max(math.exp(calibration.interval), _RANGE_MARGIN)
    if low / margin <= ra <= high * margin:
        return None
    beyond = "rougher" if ra > high else "smoother"
    return f"The surface looks {beyond} than the training photos' Ra of {low:g} to {high:g} µm."


def roughest_window(scores: np.ndarray, grades: Grades, calibration: GradeCalibration) -> int:
    chances = window_chances(scores, grades, calibration)
    degree = scores[:, -1] if grades.limits else chances @ np.arange(len(grades.names))
    return int(np.lexsort((degree, chances.argmax(axis=1)))[-1])


def _mean_ra(scores: np.ndarray) -> float:
    return float(np.exp(scores[:, -1].clip(-20, 20)).mean())


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def calibrate(
    frames: Sequence[np.ndarray],
    truth: np.ndarray,
    ra: np.ndarray,
    parts: np.ndarray,
    grades: Grades,
    taught: Sequence[int],
) -> GradeCalibration:
    """From the scores of photos that their network had not seen. Each grade counts the same, and each part in it."""
    weights, count = photo_weights(truth, parts), len(np.unique(parts))
    base = GradeCalibration(tuple(taught), most_confidence=(count + 1) / (count + 2))
    measured = np.flatnonzero(~np.isnan(ra)).tolist()
    if grades.limits and measured:
        errors = np.log([_mean_ra(frames[row]) for row in measured]) - np.log(ra[measured])
        spread = math.sqrt(np.average(errors**2, weights=weights[measured]))
        base = replace(base, ra_spread=max(spread, _LEAST_SPREAD))
    sizes = np.array([len(frame) for frame in frames])
    scores, starts, rows = np.concatenate(frames), sizes.cumsum() - sizes, np.arange(len(frames))

    def loss(calibration: GradeCalibration) -> float:
        chances = _sharpened(np.add.reduceat(window_chances(scores, grades, calibration), starts), calibration)
        # The floor keeps one mislabelled part from flattening every confidence.
        return -float(weights @ np.log(chances[rows, truth] + 0.1 / count))

    choices = itertools.product(_CLASS_WEIGHTS, _RA_WEIGHTS, _POWERS)
    best = min(
        (replace(base, class_weight=one, ra_weight=other, power=power) for one, other, power in choices), key=loss
    )
    if not grades.limits or not measured:
        return best
    # The conformal quantile. Below nine parts there is none, and the largest error is widened instead.
    known = len(np.unique(parts[measured]))
    share = COVERAGE * (known + 1) / known
    interval = np.quantile(np.abs(errors), min(share, 1), method="higher") * max(share, 1) ** 2
    return replace(best, interval=max(float(interval), _LEAST_SPREAD))
