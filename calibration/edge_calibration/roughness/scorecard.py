"""Every figure for grades with known answers, as training, the report and `edge-bench accuracy` give them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.metrics import calibration_error, reliability, wilson_interval
from edge_calibration.roughness.answers import COVERAGE, Graded

NO_GRADE = "no grade"


@dataclass(frozen=True)
class GradeScore:
    photos: int
    precision: float
    recall: float
    f1: float
    answers: dict[str, int]  # This grade's row of the confusion matrix.


@dataclass(frozen=True)
class RaError:
    """Over the graded photos whose Ra was measured."""

    photos: int
    median_relative: float
    mean_absolute_um: float
    in_interval: float


@dataclass(frozen=True)
class GradeCard:
    """A photo that got no grade counts as wrong. Precision, recall and F1 are means over the true grades."""

    photos: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    precision: float
    recall: float
    f1: float
    ece: float | None
    no_grade: int
    grades: dict[str, GradeScore]
    ra: RaError | None
    optimistic: str | None  # Why the figures may flatter the model.

    def lines(self) -> Iterator[str]:
        low, high = self.accuracy_interval
        ece = "" if self.ece is None else f", ECE {self.ece:.3f}"
        yield (
            f"Roughness on {self.photos} photo(s): accuracy {self.accuracy:.1%} ({low:.0%} to {high:.0%} with 95% "
            f"confidence), precision {self.precision:.1%}, recall {self.recall:.1%}, F1 {self.f1:.1%}{ece}, "
            f"{self.no_grade} with no grade."
        )
        if ra := self.ra:
            yield (
                f"Ra on {ra.photos} measured photo(s): median error {ra.median_relative:.1%}, mean error "
                f"{ra.mean_absolute_um:.2g} µm, {ra.in_interval:.0%} inside their {COVERAGE:.0%} interval."
            )
        if self.optimistic:
            yield f"These figures are optimistic: {self.optimistic}."


def score_grades(
    answers: Sequence[Graded | None],
    truth: np.ndarray,
    ra: np.ndarray,
    names: Sequence[str],
    parts: int,
    optimistic: str | None,
) -> GradeCard:
    """`ra` is NaN where it was not measured. `parts`, the number of physical parts, sets the interval."""
    given = np.array([answer.grade if answer else -1 for answer in answers])
    correct, grades = given == truth, {}
    for grade in np.unique(truth):
        own = truth == grade
        hits, photos, claims = int(correct[own].sum()), int(own.sum()), int((given == grade).sum())
        row = {(*names, NO_GRADE)[answer]: count for answer, count in sorted(Counter(given[own].tolist()).items())}
        grades[names[grade]] = GradeScore(
            photos, hits / max(claims, 1), hits / photos, 2 * hits / (photos + claims), row
        )
    confidence = np.array([answer.confidence for answer in answers if answer])
    precision, recall, f1 = np.mean([(each.precision, each.recall, each.f1) for each in grades.values()], 0).tolist()
    return GradeCard(
        photos=len(truth),
        accuracy=float(correct.mean()),
        accuracy_interval=wilson_interval(float(correct.mean()), parts),
        precision=precision,
        recall=recall,
        f1=f1,
        ece=calibration_error(reliability(confidence, correct[given >= 0])) if len(confidence) else None,
        no_grade=int((given < 0).sum()),
        grades=grades,
        ra=_ra_error(answers, ra),
        optimistic=optimistic,
    )


def _ra_error(answers: Sequence[Graded | None], ra: np.ndarray) -> RaError | None:
    pairs = zip(answers, ra, strict=True)
    rows = [(true, each.ra, *each.interval) for each, true in pairs if each and each.interval and not np.isnan(true)]
    if not rows:
        return None
    true, given, low, high = np.array(rows).T
    errors, inside = np.abs(given - true), (low <= true) & (true <= high)
    return RaError(len(rows), float(np.median(errors / true)), float(errors.mean()), float(inside.mean()))
