"""Measures of ranked answers."""

import math
from dataclasses import dataclass

import numpy as np

_BINS = 10


def ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The place of the true class, from 1. Ties fall as they do in a result: to the earlier class."""
    true = scores[np.arange(len(labels)), labels][:, None]
    ahead = (scores > true) | ((scores == true) & (np.arange(scores.shape[1]) < labels[:, None]))
    return 1 + ahead.sum(axis=1)


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and give each class present the same total."""
    counts = np.bincount(labels)
    return 1 / (counts[labels] * np.count_nonzero(counts))


@dataclass(frozen=True)
class Accuracy:
    top1: float
    top5: float
    top10: float
    mrr: float
    macro: float

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> "Accuracy":
        places = ranks(scores, labels)
        top1, top5, top10 = (float((places <= k).mean()) for k in (1, 5, 10))
        return cls(top1, top5, top10, float((1 / places).mean()), float(balanced_weights(labels) @ (places == 1)))


@dataclass(frozen=True)
class ReliabilityBin:
    count: int
    confidence: float
    accuracy: float


def reliability(confidence: np.ndarray, correct: np.ndarray) -> list[ReliabilityBin]:
    """Those of ten equal-width confidence bins that hold an answer."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    members = [bins == number for number in np.unique(bins)]
    return [ReliabilityBin(int(m.sum()), float(confidence[m].mean()), float(correct[m].mean())) for m in members]


def calibration_error(bins: list[ReliabilityBin]) -> float:
    """ECE: the mean gap between confidence and accuracy."""
    return sum(each.count * abs(each.confidence - each.accuracy) for each in bins) / sum(each.count for each in bins)


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value that two methods are equally often right."""
    tail = sum(math.comb(fixed + broken, count) for count in range(min(fixed, broken) + 1))
    return min(1.0, 2 * tail / 2 ** (fixed + broken))


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of a share measured on `count` independent cases."""
    z2 = 1.96**2 / count
    half = math.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    return max(0.0, (share + z2 / 2 - half) / (1 + z2)), min(1.0, (share + z2 / 2 + half) / (1 + z2))
