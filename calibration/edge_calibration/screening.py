"""Choosing by cross-validation which frames a cascade's first stage may answer, so that next to nothing is lost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.cascade import FirstStage, first_cues, fit_first_stage
from edge_calibration.confidence import confidence, fit_confidence
from edge_calibration.features import Gallery, colours_of
from edge_calibration.metrics import balanced_weights
from edge_calibration.recogniser import Answers
from edge_calibration.splits import Fold, queries_of
from edge_calibration.unknown import has_measured_spacings, unknown_threshold
from edge_galleries.arrays import softmax
from edge_galleries.settings import Screening, Settings

_MOST_LOSS = 0.006  # Of macro accuracy, with one more mistake than validation saw.
LEAST_QUERIES = round(1 / _MOST_LOSS)  # With fewer, that one mistake is too much.
_MOST_SLIPS = 0.04  # How many more strangers may pass, as a share of those that pass the large model.
_LEAST_SHARE = 0.3  # Below this, the small network costs about as much time as it saves.
_NEAR_SHARES = (0.9, 0.75, 0.5)  # The shares of known photos that may count as clearly like the gallery.
_TEMPERATURES = 2.0 ** np.arange(16)
_LEAST_CHANCE = 1e-3


@dataclass(frozen=True)
class _Asked:
    logits: np.ndarray  # (queries, classes)
    distances: np.ndarray  # (queries,) to the first class


def choose_screening(gallery: Gallery, folds: Sequence[Fold], large: Answers, settings: Settings) -> Screening | None:
    """None where a first stage would not pay.

    `gallery` has the small network's vectors, and `large` the large model's answers for the folds' queries.
    """
    labels, sizes = gallery.labels[queries_of(folds)], np.bincount(gallery.labels)
    if len(labels) < LEAST_QUERIES or len(sizes) < 2 or not has_measured_spacings(gallery):
        return None
    known, strangers = _ask(gallery, folds, settings)
    if not len(usual := known.distances[np.isfinite(known.distances)]):
        return None
    temperature = min(_TEMPERATURES.tolist(), key=lambda each: _surprise(softmax(known.logits / each), labels))
    cues = [first_cues(softmax(each.logits / temperature), each.distances, sizes) for each in (known, strangers)]
    right = known.logits.argmax(axis=1) == labels
    weights = fit_confidence(cues[0], right)
    chances, strangers_chances = (confidence(each, weights) for each in cues)
    losses = balanced_weights(labels) * (1.0 * (large.scores.argmax(axis=1) == labels) - right)
    caught = _without_own(large.distances, labels, np.inf).min(axis=1) > settings.unknown_threshold
    threshold = max(unknown_threshold(usual, settings.unknown_rate), 0.1)

    def within(radius: float) -> Screening:
        near, slips = known.distances <= radius, caught & (strangers.distances <= radius)
        bar = max(
            _first_over(chances[near], losses[near], _MOST_LOSS - 1 / len(labels)),
            _first_over(strangers_chances[slips], np.ones(slips.sum()), _MOST_SLIPS * (~caught).sum()),
        )
        sure = chances[near & (chances > bar)]
        return Screening(temperature, weights, float(sure.min(initial=1)), radius, threshold, len(sure) / len(labels))

    radii = np.minimum(np.quantile(usual, _NEAR_SHARES), threshold).tolist()
    best = max(map(within, radii), key=lambda each: each.share)
    return best if best.share >= _LEAST_SHARE else None


def _ask(gallery: Gallery, folds: Sequence[Fold], settings: Settings) -> list[_Asked]:
    """Each query as it is, and as the stranger that it would be if the gallery lacked its class."""
    known: list[tuple[np.ndarray, np.ndarray]] = []
    strangers: list[tuple[np.ndarray, np.ndarray]] = []
    for fold in folds:
        reference, queries = gallery[fold.reference], gallery[fold.queries]
        stage = FirstStage(fit_first_stage(reference), reference.wholes, reference.labels, settings.colour)
        logits = stage.logits(queries.wholes)
        for asked, each in ((known, logits), (strangers, _without_own(logits, queries.labels, -np.inf))):
            asked.append((each, stage.distances(queries.wholes, colours_of(queries.features), each.argmax(axis=1))))
    return [_Asked(*map(np.concatenate, zip(*asked, strict=True))) for asked in (known, strangers)]


def _without_own(values: np.ndarray, labels: np.ndarray, instead: float) -> np.ndarray:
    return np.where(np.arange(values.shape[1]) == labels[:, None], instead, values)


def _surprise(scores: np.ndarray, labels: np.ndarray) -> float:
    """Cross-entropy with slightly soft targets, so that a gallery without mistakes does not promise certainty."""
    logs = np.log(scores + 1e-30)
    return float(-(logs[np.arange(len(labels)), labels].mean() + _LEAST_CHANCE * logs.mean()))


def _first_over(chances: np.ndarray, costs: np.ndarray, most: float) -> float:
    """Taking the surest first, the chance at which the costs first add up to more than `most`; or 0 if never."""
    order = np.argsort(-chances, kind="stable")
    return float(chances[order][np.cumsum(costs[order]) > most + 1e-9].max(initial=0))
