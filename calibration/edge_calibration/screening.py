"""Choosing by cross-validation which frames a cascade's first stage may answer, so that next to nothing is lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.cascade import FirstStage, Guesses, first_cues, fit_first_stage, margins_of
from edge_calibration.confidence import confidence, fit_confidence, fit_logistic
from edge_calibration.features import Gallery, colours_of
from edge_calibration.gate import MOST_LOSS
from edge_calibration.metrics import balanced_weights
from edge_calibration.recogniser import Answers
from edge_calibration.splits import Fold, queries_of
from edge_calibration.unknown import has_measured_spacings, unknown_threshold
from edge_galleries.arrays import softmax
from edge_galleries.settings import Screening, Settings

EXPECTED_LOSS = 0.0075  # Of macro accuracy, by a forecast that errs on the high side.
LEAST_QUERIES = 200  # With fewer, so small a loss cannot be seen.
_MOST_SLIPS = 0.04  # How many more strangers may pass, as a share of those that pass the large model.
_LEAST_SHARE = 0.3  # Below this, the small network costs about as much time as it saves.
_NEAR_SHARES = (0.9, 0.75, 0.5)  # The shares of known photos that may count as clearly like the gallery.
_TEMPERATURES = 2.0 ** np.arange(-12, 0, 0.5)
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
    right, large_right = (each.argmax(axis=1) == labels for each in (known.logits, large.scores))
    weights = fit_confidence(first_cues(softmax(known.logits / temperature), known.distances, sizes), right)
    threshold = max(unknown_threshold(usual, settings.unknown_rate), 0.1)

    margins, strangers_margins = (margins_of(each.logits / temperature) for each in (known, strangers))
    shares = balanced_weights(labels)
    # Few photos are lost, so a count of them is mostly luck. A curve through them all sets the bar, and it checks that.
    expected = shares * (_by_margin(margins, large_right & ~right) - _by_margin(margins, right & ~large_right))
    counted = shares * (1.0 * large_right - right)
    caught = _without_own(large.distances, labels, np.inf).min(axis=1) > settings.unknown_threshold

    def within(radius: float) -> Screening:
        near, slips = known.distances <= radius, caught & (strangers.distances <= radius)
        bar = max(
            _first_over(margins[near], expected[near], EXPECTED_LOSS),
            _first_over(margins[near], counted[near], MOST_LOSS),
            _first_over(strangers_margins[slips], np.ones(slips.sum()), _MOST_SLIPS * (~caught).sum()),
        )
        sure = margins[near & (margins > bar)]
        # Even where no photo was a close call, it answers none closer than validation has seen.
        least = float(sure.min()) if len(sure) else np.inf
        return Screening(temperature, weights, least, radius, threshold, len(sure) / len(labels))

    radii = np.minimum(np.quantile(usual, _NEAR_SHARES), threshold).tolist()
    best = max(map(within, radii), key=lambda each: each.share)
    return best if best.share >= _LEAST_SHARE else None


def cross_guess(
    gallery: Gallery, folds: Sequence[Fold], settings: Settings, screening: Screening, wholes: np.ndarray
) -> Guesses:
    """For the folds' queries, from their rows of `wholes`: the gallery's own vectors, or another precision's."""
    asked = zip(_stages(gallery, folds, settings), folds, strict=True)
    colours = colours_of(gallery.features)
    return Guesses.join([each.guess(wholes[fold.queries], colours[fold.queries], screening) for each, fold in asked])


def _stages(gallery: Gallery, folds: Sequence[Fold], settings: Settings) -> Iterator[FirstStage]:
    for reference in (gallery[fold.reference] for fold in folds):
        yield FirstStage(fit_first_stage(reference), reference.wholes, reference.labels, settings.colour)


def _ask(gallery: Gallery, folds: Sequence[Fold], settings: Settings) -> list[_Asked]:
    """Each query as it is, and as the stranger that it would be if the gallery lacked its class."""
    known: list[tuple[np.ndarray, np.ndarray]] = []
    strangers: list[tuple[np.ndarray, np.ndarray]] = []
    for stage, fold in zip(_stages(gallery, folds, settings), folds, strict=True):
        queries = gallery[fold.queries]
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


def _by_margin(margins: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """For each query, the chance that it happens at its margin."""
    cues = np.stack([np.ones(len(margins)), margins], axis=1)
    return confidence(cues, tuple(fit_logistic(cues, happened, np.zeros(2), np.full(2, 0.05))))


def _first_over(margins: np.ndarray, costs: np.ndarray, most: float) -> float:
    """Taking the widest first, the margin at which the costs first add up to more than `most`; or 0 if never."""
    order = np.argsort(-margins, kind="stable")
    return float(margins[order][np.cumsum(costs[order]) > most + 1e-9].max(initial=0))
