"""What validation shows of the gallery itself: classes that could pass for others, and labels that look wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.recogniser import Answers

_SUSPECTS = 12


@dataclass(frozen=True)
class SlipThrough:
    """Were this class not in the gallery: the share of its photos not called unknown, and what they are most like."""

    label: int
    share: float
    taken_for: int | None


@dataclass(frozen=True)
class Suspect:
    """A photo that the rest of the gallery puts in another class."""

    row: int
    label: int
    looks_like: int
    score: float
    own_score: float


def slip_through(answers: Sequence[Answers], labels: np.ndarray, threshold: float) -> list[SlipThrough]:
    """No refit is needed, because the distance to a class does not use the learned projection."""
    distances = np.concatenate([each.distances for each in answers])
    if distances.shape[1] < 2:
        return []
    distances[np.arange(len(labels)), labels] = np.inf
    passes, nearest = distances.min(axis=1) <= threshold, distances.argmin(axis=1)
    found = []
    for label in np.unique(labels).tolist():
        taken = np.bincount(nearest[passes & (labels == label)])
        found.append(
            SlipThrough(label, float(passes[labels == label].mean()), int(taken.argmax()) if len(taken) else None)
        )
    return found


def suspects(answers: Sequence[Answers], labels: np.ndarray, rows: np.ndarray, most: int = _SUSPECTS) -> list[Suspect]:
    """The wrong answers whose own class scored furthest below the winner."""
    scores = np.concatenate([each.scores for each in answers])
    best, own = scores.max(axis=1), scores[np.arange(len(labels)), labels]
    worst = [number for number in np.argsort(own - best, kind="stable")[:most] if own[number] < best[number]]
    return [
        Suspect(int(rows[n]), int(labels[n]), int(scores[n].argmax()), float(best[n]), float(own[n])) for n in worst
    ]
