"""Whether a window is like those that training saw. A blurred or overexposed surface looks smooth, and is not."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from edge_calibration.confidence import fit_logistic
from edge_calibration.roughness.measures import BLACK, DETAIL, EXPOSURE, WHITE
from edge_galleries.grading import Conditions, Detector

EXPOSURE_MARGIN = 1.3  # Training varies its photos' exposure by as much.
_DETAIL_MARGIN = np.array([0.35, *[0.15] * 6])
_DETECTOR_MARGIN, _CLEARLY_SPOILED = 0.5, -1.5  # In log-odds.
_SIZE_MARGIN = 0.75
_MOST_FAULTY = 0.2  # Of a frame's windows: a glint or a dark corner.
_MOST_HIDDEN = 0.5  # Of any one window, in white or black, where a rough spot could lie unseen.
_FAULTS = {
    "bright": "overexposed: it is brighter than the training photos",
    "dark": "underexposed: it is darker than the training photos",
    "defocus": "blurred: it is less sharp than the training photos, or taken at a higher magnification",
    "motion": "blurred one way, as by motion, or has a stronger lay than the training photos",
    "haze": "hazy or slightly blurred: it has less contrast than training photos of such a texture",
    "detail": "unlike the training photos in its detail: it is another surface, or noisy, or at a lower magnification",
}


def fit_conditions(
    sizes: Sequence[tuple[int, int]], taken: np.ndarray, turned: np.ndarray, spoiled: Mapping[str, np.ndarray]
) -> Conditions:
    """From the photos' sizes, and the measures of their windows as taken, turned at random, and spoiled in each way."""
    sound, detectors = np.concatenate([taken, turned])[:, DETAIL], {}
    seen = np.quantile(sound, (0.001, 0.999), axis=0)
    low, high = seen + np.outer((-1, 1), _DETAIL_MARGIN + 0.05 * (seen[1] - seen[0]))
    for kind, measures in spoiled.items():
        weights, even = _tell_apart(sound, measures[:, DETAIL])
        least = min(np.quantile(sound @ weights, 0.005), even) - _DETECTOR_MARGIN
        detectors[kind] = Detector(tuple(weights.tolist()), float(least))
    exposure = taken[:, EXPOSURE]
    return Conditions(
        least_size=(min(map(min, sizes)), min(map(max, sizes))),
        exposure=(float(exposure.min() / EXPOSURE_MARGIN), float(exposure.max() * EXPOSURE_MARGIN)),
        most_white=float(taken[:, WHITE].max() * 1.5 + 0.02),
        most_black=float(taken[:, BLACK].max() * 1.5 + 0.02),
        detail=tuple(zip(low.tolist(), high.tolist(), strict=True)),
        detectors=detectors,
    )


def _tell_apart(sound: np.ndarray, spoiled: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that give log-odds of being sound, but for a constant; and their sum where the odds are even.

    Blur moves a rough surface into the range of the smooth ones, but not onto their combination of measures.
    """
    mean, deviation = np.median(sound, axis=0), sound.std(axis=0) + 0.02
    sample = sound[np.linspace(0, len(sound) - 1, len(spoiled)).astype(int)]
    cues = np.insert((np.concatenate([sample, spoiled]) - mean) / deviation, 0, 1, axis=1)
    fitted = fit_logistic(cues, np.arange(len(cues)) < len(sample), np.zeros(cues.shape[1]), np.ones(cues.shape[1]))
    return fitted[1:] / deviation, float(mean @ (fitted[1:] / deviation) - fitted[0])


def spoiled_photos(typical: np.ndarray, defocused: np.ndarray, grades: np.ndarray) -> dict[int, str]:
    """Training photos that would widen the conditions to let spoiled frames in. `typical` has a row for each.

    Where half of a grade looks so, that is how the grade looks.
    """
    weights, even = _tell_apart(typical[:, DETAIL], defocused[:, DETAIL])
    exposure, (dark, bright) = typical[:, EXPOSURE], np.quantile(typical[:, EXPOSURE], (0.2, 0.8))
    faults = {
        "out of focus": typical[:, DETAIL] @ weights - even < _CLEARLY_SPOILED,
        "too dark": exposure < dark / 3,
        "too bright": 255 - exposure < (255 - bright) / 3,
    }
    found = {int(row): fault for fault, rows in faults.items() for row in np.flatnonzero(rows)}
    counts, sizes = Counter(grades[row] for row in found), np.bincount(grades)
    return {row: fault for row, fault in sorted(found.items()) if 2 * counts[grades[row]] < sizes[grades[row]]}


def size_fault(size: tuple[int, int], conditions: Conditions) -> str | None:
    """A smaller frame may be a crop, but is more often a camera at a lower resolution."""
    short, long = conditions.least_size
    if min(size) >= _SIZE_MARGIN * short and max(size) >= _SIZE_MARGIN * long:
        return None
    return (
        f"The frame's resolution is too low to grade: it is {size[1]}×{size[0]} pixels, and the training photos were "
        f"at least {long}×{short}."
    )


def window_faults(measures: np.ndarray, conditions: Conditions) -> np.ndarray:
    """For each of (windows, 10), the first kind of fault that it has, or an empty string."""
    exposure, detail, (low, high) = measures[:, EXPOSURE], measures[:, DETAIL], np.array(conditions.detail).T
    caught = {kind: detail @ each.weights < each.least for kind, each in conditions.detectors.items()}
    below, above = detail < low, detail > high
    faults = {
        "bright": (exposure > conditions.exposure[1]) | (measures[:, WHITE] > conditions.most_white),
        "dark": (exposure < conditions.exposure[0]) | (measures[:, BLACK] > conditions.most_black),
        "defocus": caught["defocus"] | below[:, :4].any(axis=1),
        "motion": caught["motion"] | above[:, 4:].any(axis=1),
        "detail": (below | above).any(axis=1),
        "haze": caught["haze"],
    }
    return np.select(list(faults.values()), list(faults), "")


def judge_windows(measures: np.ndarray, conditions: Conditions) -> tuple[np.ndarray, str | None]:
    """Which windows are sound, and why the frame gets no grade, if too many are not."""
    faults = window_faults(measures, conditions)
    sound, finest = faults == "", measures[:, DETAIL][:, 0]
    blamed = ~sound
    if sound.mean() >= 0.5:  # A rough band makes a window odd too, but it adds fine contrast, which blur takes away.
        blamed &= np.isin(faults, ("bright", "dark")) | (finest < np.median(finest[sound]) + 0.1)
    hidden = np.isin(faults, ("bright", "dark")) & (measures[:, [WHITE, BLACK]].sum(axis=1) > _MOST_HIDDEN)
    if blamed.mean() <= _MOST_FAULTY and not hidden.any():
        return sound, None
    where = "The frame" if blamed.all() else f"{blamed.mean():.0%} of the frame"
    return sound, f"{where} is {_FAULTS[Counter(faults[blamed].tolist()).most_common(1)[0][0]]}."
