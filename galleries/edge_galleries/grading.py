"""The settings that turn MTFE-Net's outputs into a roughness grade. Training fits them, and a bundle stores them."""

from edge_galleries.settings import Stored

Range = tuple[float, float]


class Grades(Stored, frozen=True):
    """From smooth to rough. `limits` has the highest Ra of each grade but the last, in µm, if Ra was measured."""

    names: tuple[str, ...]
    limits: tuple[float, ...] = ()


class GradeCalibration(Stored, frozen=True):
    """How the class scores and the estimate of Ra are weighed. Spreads are in the natural log of Ra."""

    taught: tuple[int, ...]  # The grades that training had photos of. The network has a logit for each.
    class_weight: float = 1.0
    ra_weight: float = 1.0
    ra_spread: float = 0.3
    power: float = 1.0  # Of the windows' mean probabilities.
    most_confidence: float = 1.0  # A few parts, all graded right, cannot show certainty.
    interval: float = 0.7
    ra_range: Range | None = None  # Of the training photos, in µm.


class Detector(Stored, frozen=True):
    """A window is sound if the weighted sum of its detail measures reaches `least`."""

    weights: tuple[float, ...]
    least: float


class Conditions(Stored, frozen=True):
    """The windows that training saw, with a margin. See `edge_calibration.roughness.conditions`."""

    least_size: tuple[int, int]  # The short and long side of a frame.
    exposure: Range
    most_white: float
    most_black: float
    detail: tuple[Range, ...]
    detectors: dict[str, Detector]  # For each way of spoiling a window.


class GradingSettings(Stored, frozen=True):
    window: int
    grades: Grades
    calibration: GradeCalibration
    conditions: Conditions
