"""A cascade's first stage: a linear classifier on a small network's vectors, and which frames it may answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from edge_calibration.colour import ClassColours
from edge_calibration.confidence import confidence, confidence_cues
from edge_calibration.features import Gallery, colours_of, rows_by
from edge_calibration.projection import Scatter
from edge_calibration.recogniser import Answers
from edge_calibration.unknown import COLOUR_MARGIN, class_spacings
from edge_galleries.arrays import Arrays, softmax
from edge_galleries.settings import ColourSetting, ProjectionSetting, Screening

_ANSWER = ("scores", "confidence", "novelty")
_SHRINKAGE = ProjectionSetting().shrinkage
_FAR = 2.0  # In spacings. It stands for any greater distance among the cues.
# A class of fewer parts, as a newly taught one is, is poorly learned, and validation cannot show what it loses.
_FEW_PARTS = 10
_RARE_MARGIN = 1.5  # So a frame must be this many times further from such a class than from its first one.


@dataclass(frozen=True)
class Guesses:
    """The first stage's answers. Only those that it is `sure` of count."""

    scores: np.ndarray  # (queries, classes), summing to 1
    confidence: np.ndarray  # (queries,)
    novelty: np.ndarray  # (queries,), at most 1 where it is sure
    sure: np.ndarray  # (queries,) bool
    # A gallery that finds defects has no first stage.
    anomaly: None = None
    surfaces: None = None

    @classmethod
    def join(cls, parts: Sequence["Guesses"], rows: slice = slice(None)) -> "Guesses":
        """Those rows of each."""
        scores, chance, novelty, sure = (
            np.concatenate([getattr(each, name)[rows] for each in parts]) for name in (*_ANSWER, "sure")
        )
        return cls(scores, chance, novelty, sure)

    @property
    def unknown(self) -> np.ndarray:
        return self.novelty > 1

    def completed(self, rest: Answers) -> "Guesses":
        """With the large model's answers for the queries that it is not sure of, in their order."""
        return _with_rows(self, ~self.sure, rest, slice(None))

    def over(self, large: Answers) -> Answers:
        """What the cascade answers, given the large model's answers for every query."""
        return _with_rows(large, self.sure, self, self.sure)


Given = TypeVar("Given", Guesses, Answers)


def _with_rows(given: Given, rows: np.ndarray, other: Guesses | Answers, its_rows: np.ndarray | slice) -> Given:
    arrays = {name: getattr(given, name).astype(float) for name in _ANSWER}
    for name, array in arrays.items():
        array[rows] = getattr(other, name)[its_rows]
    return replace(given, **arrays)


def fit_first_stage(gallery: Gallery) -> Arrays:
    """Shrinkage LDA, with each class counting the same. The gallery has the small network's vectors."""
    scatter = Scatter(gallery.wholes, gallery.labels)
    offsets, dim = scatter.offsets * np.sqrt(len(scatter.offsets)), len(scatter.within)
    shrunk = (1 - _SHRINKAGE) * scatter.within + (_SHRINKAGE * scatter.within.trace() / dim + 1e-9) * np.eye(dim)
    weights = np.linalg.solve(shrunk, offsets.T)
    # Fewer photos give larger weights. At one length, a margin from cross-validation holds for the final fit too.
    weights /= np.sqrt(np.square(weights).sum() / len(offsets)) + 1e-9
    colours = ClassColours.fit(colours_of(gallery.features), gallery.labels, gallery.alike)
    parts = np.array([len(np.unique(gallery.parts[rows])) for rows in rows_by(gallery.labels)])
    return {
        "weights": weights.astype(np.float32),
        "biases": -((offsets / 2 + scatter.centre) * weights.T).sum(axis=1),
        "spacings": class_spacings(gallery),
        "rare": np.flatnonzero(parts < _FEW_PARTS),
        "colour_centres": colours.centres,
        "colour_spreads": colours.spreads,
    }


class FirstStage:
    """`wholes` are the small network's vectors of the gallery. Colour counts as it does for the large model."""

    def __init__(self, fitted: Arrays, wholes: np.ndarray, labels: np.ndarray, colour: ColourSetting) -> None:
        self._fitted, self._colour, self._sizes = fitted, colour, np.bincount(labels)
        self._members = [wholes[rows] for rows in rows_by(labels)]
        rare = np.isin(labels, fitted.get("rare", ()))
        self._rare_wholes, self._rare_labels = wholes[rare], labels[rare]
        self._colours = ClassColours(fitted["colour_centres"], fitted["colour_spreads"])

    def logits(self, wholes: np.ndarray) -> np.ndarray:
        return wholes @ self._fitted["weights"] + self._fitted["biases"]

    def distances(self, wholes: np.ndarray, colours: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """From each query to the nearest photo of its one class, in spacings.

        Infinite for a tint that is not usual, and for a query that may be of a rare class instead.
        """
        nearest = np.array([(self._members[label] @ each).max() for each, label in zip(wholes, classes, strict=True)])
        distances = np.maximum(1 - nearest, 0) / self._fitted["spacings"][classes]
        if len(self._rare_labels):
            rival = np.where(self._rare_labels == classes[:, None], -np.inf, wholes @ self._rare_wholes.T).max(axis=1)
            distances[1 - rival < _RARE_MARGIN * (1 - nearest)] = np.inf
        if self._colour.weight:
            tints = self._colours.compare(colours, self._colour.lightness)[1]
            distances[tints[np.arange(len(classes)), classes] > COLOUR_MARGIN] = np.inf
        return distances

    def guess(self, wholes: np.ndarray, colours: np.ndarray, screening: Screening) -> Guesses:
        logits = self.logits(wholes) / screening.temperature
        distances = self.distances(wholes, colours, logits.argmax(axis=1))
        scores = softmax(logits)
        chance = confidence(first_cues(scores, distances, self._sizes), screening.confidence)
        sure = (margins_of(logits) >= screening.least_margin) & (distances <= screening.most_distance)
        return Guesses(scores, chance, distances / screening.unknown_threshold, sure)


def margins_of(logits: np.ndarray) -> np.ndarray:
    """(queries,): the log-odds of the first class against the second."""
    top = np.partition(logits, -2, axis=1)
    return top[:, -1] - top[:, -2]


def first_cues(scores: np.ndarray, distances: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """As `confidence_cues`, from the (queries,) distances to the first class."""
    return confidence_cues(scores, np.broadcast_to(np.minimum(distances, _FAR)[:, None], scores.shape), class_sizes)
