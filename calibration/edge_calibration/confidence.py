"""The calibrated chance that the first label is right: a logistic map over a few cues."""

import numpy as np

from edge_galleries.settings import Settings

# How firmly each weight is held to its default. The intercept is nearly free.
_PULL = np.array([0.05, 2.0, 1.0, 1.0])


def confidence_cues(scores: np.ndarray, distances: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """(queries, 4): 1; the first label's log-odds; its distance; and how common its class is.

    The last matters because scores treat all classes alike, while a rare class is less often the right answer.
    """
    rows, first = np.arange(len(scores)), scores.argmax(axis=1)
    top = np.minimum(np.maximum(scores[rows, first], 1e-3), 1 - 1e-3)
    distance = np.log(np.maximum(distances[rows, first], 0.5))
    commonness = np.log(class_sizes[first] * len(class_sizes) / class_sizes.sum())
    return np.array([np.ones(len(scores)), np.log(top / (1 - top)), distance, commonness]).T


def confidence(cues: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    return (1 + np.tanh(cues @ np.asarray(weights) / 2)) / 2


def fit_confidence(cues: np.ndarray, correct: np.ndarray) -> tuple[float, ...]:
    return tuple(fit_logistic(cues, correct, np.array(Settings().confidence), _PULL).tolist())


def fit_logistic(cues: np.ndarray, correct: np.ndarray, prior: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Penalised logistic regression. Platt's soft targets keep ten right answers from promising certainty."""
    right = correct.sum()
    targets = np.where(correct, (right + 1) / (right + 2), 1 / (len(correct) - right + 2))
    weights = prior.copy()
    for _ in range(100):
        chance = confidence(cues, tuple(weights))
        gradient = cues.T @ (chance - targets) + pull * (weights - prior)
        step = np.linalg.solve((cues.T * chance * (1 - chance)) @ cues + np.diag(pull), gradient)
        weights -= step / max(1, 2 * np.abs(step).max())  # Newton's full step can overshoot.
        if np.abs(step).max() < 1e-8:
            break
    return weights
