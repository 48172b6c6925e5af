"""Every figure for a set of answers with known labels, as the report and `edge-bench accuracy` give them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.fusion import BRANCHES
from edge_calibration.metrics import Accuracy, ReliabilityBin, calibration_error, mcnemar, reliability, wilson_interval
from edge_calibration.recogniser import Answers


@dataclass(frozen=True)
class BranchScore(Accuracy):
    """A branch alone, and the answers of its that fusion fixed and broke."""

    fixed: int
    broken: int
    mcnemar_p: float


@dataclass(frozen=True)
class ClassScore:
    photos: int
    accuracy: float
    answers: dict[str, int]  # This class's row of the confusion matrix.


@dataclass(frozen=True)
class Scorecard(Accuracy):
    photos: int
    top1_interval: tuple[float, float]
    ece: float
    unknown_rate: float
    branches: dict[str, BranchScore]
    classes: dict[str, ClassScore]
    reliability: list[ReliabilityBin]


def score(answers: Answers, labels: np.ndarray, names: Sequence[str], parts: int) -> Scorecard:
    """`parts` is the number of independent physical parts among the photos, which sets the interval."""
    given = answers.scores.argmax(axis=1)
    correct = given == labels
    branches = {}
    for number, name in enumerate(BRANCHES):
        alone = answers.evidence.branches[:, number]
        right_alone = alone.argmax(axis=1) == labels
        fixed, broken = int((correct & ~right_alone).sum()), int((~correct & right_alone).sum())
        figures = vars(Accuracy.of(alone, labels))
        branches[name] = BranchScore(**figures, fixed=fixed, broken=broken, mcnemar_p=mcnemar(fixed, broken))
    classes = {}
    for label in np.unique(labels):
        rows = labels == label
        row = dict(Counter(names[answer] for answer in given[rows]).most_common())
        classes[names[label]] = ClassScore(int(rows.sum()), float(correct[rows].mean()), row)
    bins = reliability(answers.confidence, correct)
    return Scorecard(
        **vars(Accuracy.of(answers.scores, labels)),
        photos=len(labels),
        top1_interval=wilson_interval(float(correct.mean()), parts),
        ece=calibration_error(bins),
        unknown_rate=float(answers.unknown.mean()),
        branches=branches,
        classes=classes,
        reliability=bins,
    )
