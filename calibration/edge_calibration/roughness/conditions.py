"""Whether a window is like those that training saw. A blurred or overexposed surface looks smooth, and is not."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from edge_calibration.confidence import fit_logistic
from edge_galleries.grading import Conditions

EXPOSURE_MARGIN = 1.3  # Training varies its photos' exposure by as much.
_WHITE, _BLACK, _OCTAVES = 250, 5, 4
_DETAIL_MARGIN = np.array([0.35, 0.15, 0.15, 0.15])
_SIZE_MARGIN = 0.75
_MOST_FAULTY = 0.2  # Of a frame's windows: a glint or a dark corner.
_FAULTS = (
    "overexposed: it is brighter than the training photos",
    "underexposed: it is darker than the training photos",
    "blurred: it is less sharp than the training photos, or taken at a higher magnification",
    "unlike the training photos in its detail: it is noisier or rougher than any, or taken at a lower magnification",
)


def measure_window(window: np.ndarray) -> np.ndarray:
    """(7,): mean grey; the white and black shares; the log of the finest contrast; 3 slopes between octaves."""
    counts = cv2.calcHist([window], [0], None, [256], [0, 256]).ravel() / window.size
    exposure, contrasts = float(counts @ np.arange(256)), []
    level: np.ndarray = window.astype(np.float32)
    for octave in range(_OCTAVES):
        level = cv2.pyrDown(level) if octave else level
        contrasts.append(cv2.norm(cv2.Laplacian(level, -1), cv2.NORM_L1) / level.size + 0.05)
    logs = np.log(np.array(contrasts) / (exposure + 1))
    return np.array([exposure, counts[_WHITE:].sum(), counts[: _BLACK + 1].sum(), logs[0], *-np.diff(logs)])


def fit_conditions(
    sizes: Sequence[tuple[int, int]], taken: np.ndarray, turned: np.ndarray, blurred: np.ndarray
) -> Conditions:
    """From the photos' sizes, and the measures of their windows as taken, turned at random, and out of focus."""
    exposure, white, black = taken[:, :3].T
    sharp, soft = np.concatenate([taken, turned])[:, 3:], blurred[:, 3:]
    low, high = np.quantile(sharp, (0.001, 0.999), axis=0) + np.outer((-1, 1), _DETAIL_MARGIN)
    # Blur moves a rough surface into the range of the smooth ones, but not onto their combination of measures.
    mean, deviation = sharp.mean(axis=0), sharp.std(axis=0) + 0.02
    sample = sharp[np.linspace(0, len(sharp) - 1, len(soft)).astype(int)]
    cues = np.insert((np.concatenate([sample, soft]) - mean) / deviation, 0, 1, axis=1)
    weights = fit_logistic(cues, np.arange(len(cues)) < len(sample), np.zeros(cues.shape[1]), np.ones(cues.shape[1]))
    focus = weights[1:] / deviation
    least_focus = min(np.quantile(sharp @ focus, 0.005), mean @ focus - weights[0]) - 0.5
    return Conditions(
        least_size=(min(map(min, sizes)), min(map(max, sizes))),
        exposure=(float(exposure.min() / EXPOSURE_MARGIN), float(exposure.max() * EXPOSURE_MARGIN)),
        most_white=float(white.max() * 1.5 + 0.02),
        most_black=float(black.max() * 1.5 + 0.02),
        detail=tuple(zip(low.tolist(), high.tolist(), strict=True)),
        focus_weights=tuple(focus.tolist()),
        least_focus=float(least_focus),
    )


def size_fault(size: tuple[int, int], conditions: Conditions) -> str | None:
    """A smaller frame may be a crop, but is more often a camera at a lower resolution."""
    short, long = conditions.least_size
    if min(size) >= _SIZE_MARGIN * short and max(size) >= _SIZE_MARGIN * long:
        return None
    return (
        f"The frame's resolution is too low to grade: it is {size[1]}×{size[0]} pixels, and the training photos were "
        f"at least {long}×{short}."
    )


def judge_windows(measures: np.ndarray, conditions: Conditions) -> tuple[np.ndarray, str | None]:
    """Which of (windows, 7) are sound, and why the frame gets no grade, if too many are not."""
    (exposure, white, black), detail = measures[:, :3].T, measures[:, 3:]
    low, high = np.array(conditions.detail).T
    faults = np.stack(
        [
            (exposure > conditions.exposure[1]) | (white > conditions.most_white),
            (exposure < conditions.exposure[0]) | (black > conditions.most_black),
            (detail < low).any(axis=1) | (detail @ conditions.focus_weights < conditions.least_focus),
            (detail > high).any(axis=1),
        ]
    )
    faulty = faults.sum(axis=0) > 0
    if faulty.mean() <= _MOST_FAULTY:
        return ~faulty, None
    commonest = Counter(faults.argmax(axis=0)[faulty].tolist()).most_common(1)[0][0]
    where = "The frame" if faulty.all() else f"{faulty.mean():.0%} of the frame"
    return ~faulty, f"{where} is {_FAULTS[commonest]}."
