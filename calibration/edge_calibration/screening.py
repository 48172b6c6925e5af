"""Choosing by cross-validation which frames a cascade's first stage may answer, so that next to nothing is lost."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from edge_calibration.cascade import FirstStage, Guesses, first_cues, fit_first_stage, margins_of
from edge_calibration.confidence import confidence, fit_confidence, fit_logistic
from edge_calibration.features import Gallery, colours_of, rows_by
from edge_calibration.gate import MOST_LOSS
from edge_calibration.metrics import balanced_weights
from edge_calibration.recogniser import Answers
from edge_calibration.splits import Fold, queries_of
from edge_calibration.unknown import has_measured_spacings, unknown_threshold
from edge_galleries.arrays import softmax
from edge_galleries.settings import Screening, Settings

EXPECTED_LOSS = 0.0075  # Of macro accuracy, by a forecast that errs on the high side.
LEAST_QUERIES = 200  # With fewer, so small a loss cannot be seen.
_MOST_CLASS_LOSS = 0.03  # Of any one class's photos, and one photo more.
_MOST_HANDS = 10  # Classes are left out one at a time, or in so many sets.
_MOST_SLIPS = 0.05  # How many more strangers may pass, as a share of those that pass the large model.
_LEAST_SHARE = 0.3  # Below this, the small network costs about as much time as it saves.
_NEAR_SHARES = (0.9, 0.75, 0.5)  # The shares of known photos that may count as clearly like the gallery.
_TEMPERATURES = 2.0 ** np.arange(-12, 0, 0.5)
_LEAST_CHANCE = 1e-3


def choose_screening(
    gallery: Gallery, folds: Sequence[Fold], large: Answers, settings: Settings
) -> tuple[Screening | None, Settings]:
    """The screening, or None where a first stage would not pay, and the large model's settings behind it.

    `gallery` has the small network's vectors, and `large` the large model's answers for the folds' queries.
    """
    labels, sizes = gallery.labels[queries_of(folds)], np.bincount(gallery.labels)
    if len(labels) < LEAST_QUERIES or len(sizes) < 2 or not has_measured_spacings(gallery):
        return None, settings
    asked = [_ask(_stage(gallery[fold.reference], settings), gallery[fold.queries]) for fold in folds]
    logits, distances = map(np.concatenate, zip(*asked, strict=True))
    if not len(usual := distances[np.isfinite(distances)]):
        return None, settings
    temperature = min(_TEMPERATURES.tolist(), key=lambda each: _surprise(softmax(logits / each), labels))
    right, large_right = (each.argmax(axis=1) == labels for each in (logits, large.scores))
    weights = fit_confidence(first_cues(softmax(logits / temperature), distances, sizes), right)
    threshold = max(unknown_threshold(usual, settings.unknown_rate), 0.1)

    margins, shares = margins_of(logits / temperature), balanced_weights(labels)
    # Few photos are lost, so a count of them is mostly luck. A curve through them all sets the bar, and it checks that.
    expected = shares * (_by_margin(margins, large_right & ~right) - _by_margin(margins, right & ~large_right))
    lost = 1.0 * large_right - right
    # Gains on a common class must not pay for a rare defect that is missed.
    classes = [(own, 1 + _MOST_CLASS_LOSS * len(own)) for own in rows_by(labels)]
    strange_margins, strange_distances = _as_strangers(gallery, queries_of(folds), settings)
    is_own = np.arange(len(sizes)) == labels[:, None]
    caught = np.where(is_own, np.inf, large.distances).min(axis=1) > settings.unknown_threshold

    def within(radius: float) -> Screening:
        near, slips = distances <= radius, caught & (strange_distances <= radius)
        bar = max(
            _first_over(margins[near], expected[near], EXPECTED_LOSS),
            _first_over(margins[near], (shares * lost)[near], MOST_LOSS),
            *(_first_over(margins[own], lost[own] * near[own], most) for own, most in classes),
            _first_over(strange_margins[slips] / temperature, np.ones(slips.sum()), _MOST_SLIPS * (~caught).sum()),
        )
        sure = margins[near & (margins > bar)]
        # Even where no photo was a close call, it answers none closer than validation has seen.
        least = float(sure.min()) if len(sure) else np.inf
        return Screening(temperature, weights, least, radius, threshold, len(sure) / len(labels))

    radii = np.minimum(np.quantile(usual, _NEAR_SHARES), threshold).tolist()
    best = max(map(within, radii), key=lambda each: each.share)
    if best.share < _LEAST_SHARE:
        return None, settings
    sure = (margins >= best.least_margin) & (distances <= best.most_distance)
    lowered = settings.unknown_threshold * same_unknown_rate(large.novelty, sure)
    return best, msgspec.structs.replace(settings, unknown_threshold=lowered)


def same_unknown_rate(novelty: np.ndarray, sure: np.ndarray) -> float:
    """The novelty, at most 1, past which as many queries are unknown behind a first stage as are without one.

    The first stage calls nothing unknown, so it spares some known frames and some strangers. Using up the stated rate
    wins the strangers back. If every frame were passed on, as under a new light, the rate would at most double.
    """
    alone, behind = (np.sort(np.append(each, 0))[::-1] for each in (novelty, np.where(sure, 0, novelty)))
    count = int((alone > 1).sum())
    if count == (behind > 1).sum():
        return 1.0
    return float(max(behind[count - 1 : count + 1].mean(), alone[min(2 * count, len(novelty) - 1)].clip(max=1)))


def cross_guess(
    gallery: Gallery, folds: Sequence[Fold], settings: Settings, screening: Screening, wholes: np.ndarray
) -> Guesses:
    """For the folds' queries, from their rows of `wholes`: the gallery's own vectors, or another precision's."""
    asked = ((_stage(gallery[fold.reference], settings), fold) for fold in folds)
    colours = colours_of(gallery.features)
    return Guesses.join([each.guess(wholes[fold.queries], colours[fold.queries], screening) for each, fold in asked])


def _stage(gallery: Gallery, settings: Settings) -> FirstStage:
    return FirstStage(fit_first_stage(gallery), gallery.wholes, gallery.labels, settings.colour)


def _ask(stage: FirstStage, queries: Gallery) -> tuple[np.ndarray, np.ndarray]:
    """The (queries, classes) logits, and each query's distance to its first class."""
    logits = stage.logits(queries.wholes)
    return logits, stage.distances(queries.wholes, colours_of(queries.features), logits.argmax(axis=1))


def _as_strangers(gallery: Gallery, rows: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The margins and distances of those photos, each from a classifier that never met its class.

    Hiding the class from one that did would flatter it, for it has learned to tell that class from the others.
    """
    margins, distances = np.zeros((2, len(rows)))
    hands = gallery.labels % _MOST_HANDS
    for hand in np.unique(hands[rows]):
        rest, asked = gallery[np.flatnonzero(hands != hand)], hands[rows] == hand
        classes, labels = np.unique(rest.labels, return_inverse=True)
        rest = replace(rest, labels=labels, alike=None if rest.alike is None else rest.alike[classes])
        logits, distances[asked] = _ask(_stage(rest, settings), gallery[rows[asked]])
        margins[asked] = margins_of(logits) if len(classes) > 1 else np.inf
    return margins, distances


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
