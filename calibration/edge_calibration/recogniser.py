"""RAGL-MR from features to an answer. Validation and the station both run this."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge_calibration.anomaly.bank import Bank, odd_cells, oddness
from edge_calibration.anomaly.marks import harmless_cells
from edge_calibration.anomaly.scores import Oddities, usual_distances
from edge_calibration.anomaly.votes import fit_odd_votes, odd_votes
from edge_calibration.colour import ClassColours, with_colour
from edge_calibration.confidence import confidence, confidence_cues
from edge_calibration.features import Features, Gallery, colours_of, wholes_of
from edge_calibration.fusion import fuse
from edge_calibration.patches import gallery_patches
from edge_calibration.projection import Projection, Scatter
from edge_calibration.unknown import (
    COLOUR_MARGIN,
    Neighbourhoods,
    class_spacings,
    least_radii,
    with_colour_distance,
    with_least_radii,
)
from edge_calibration.votes import INDEXERS, PatchVotes, window_scatter
from edge_galleries.arrays import Arrays, softmax
from edge_galleries.prototypes import PrototypeBank
from edge_galleries.settings import PrototypeSetting, Settings


@dataclass(frozen=True)
class Evidence:
    """What a gallery says of some queries, before it is weighed."""

    branches: np.ndarray  # (queries, 3, classes): q_s, q_m and q_g
    distances: np.ndarray  # (queries, classes), in each class's spacings
    colour: np.ndarray  # (queries, classes) scores
    colour_distances: np.ndarray  # (queries, classes), in each class's spreads
    least_radii: np.ndarray  # (queries, classes), in each class's spacings
    oddities: Oddities | None = None  # Of a gallery with good labels.

    @classmethod
    def join(cls, parts: Sequence["Evidence"]) -> "Evidence":
        arrays = {each.name: np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)[:-1]}
        oddities = [part.oddities for part in parts if part.oddities]
        return cls(**arrays, oddities=Oddities.join(oddities) if oddities else None)


@dataclass(frozen=True)
class Answers:
    evidence: Evidence
    scores: np.ndarray  # (queries, classes), summing to 1
    distances: np.ndarray  # (queries, classes), with colour where it counts
    cues: np.ndarray  # (queries, 4)
    confidence: np.ndarray  # (queries,)
    novelty: np.ndarray  # (queries,): above 1 is unknown
    anomaly: np.ndarray | None = None  # (queries,): above 1, some part is unlike the good photos
    flaw: np.ndarray | float = 0.0  # The same where the first label is a good one, and otherwise 0.
    surfaces: np.ndarray | None = None  # (queries,) with good labels: the first class before the odd cells voted

    @property
    def unknown(self) -> np.ndarray:
        """A good surface with a flaw is like nothing in the gallery, and must not pass as good."""
        return np.maximum(self.novelty, self.flaw) > 1


def weigh(evidence: Evidence, settings: Settings, class_sizes: np.ndarray) -> Answers:
    scores = with_colour(fuse(evidence.branches, settings.fusion), evidence.colour, settings.colour)
    anomaly, flaw, surfaces = None, np.zeros(len(scores)), None
    if (oddities := evidence.oddities) and settings.anomaly:
        surfaces, scores = scores.argmax(axis=1), oddities.with_votes(scores, settings.anomaly)
        anomaly = oddities.levels(scores) / settings.anomaly.threshold
        flaw = anomaly * oddities.good[0, scores.argmax(axis=1)]
    distances = with_least_radii(evidence.distances, evidence.least_radii, settings.unknown_threshold)
    if settings.colour.weight:
        distances = with_colour_distance(distances, evidence.colour_distances)
    cues = confidence_cues(scores, distances, class_sizes)
    novelty = distances.min(axis=1) / settings.unknown_threshold
    # The map is fitted on known surfaces. Past the threshold, it grows ever likelier that no label is right.
    chance = confidence(cues, settings.confidence) / np.maximum(np.maximum(novelty, flaw), 1) ** 2
    if oddities and settings.anomaly:
        # A small flaw moves the whole frame's vector, yet the surface round it is known. Cells hardly see a tint.
        tint = evidence.colour_distances[np.arange(len(scores)), scores.argmax(axis=1)]
        explained = (flaw > 1) & oddities.mostly_good(settings.anomaly) & (tint <= COLOUR_MARGIN)
        novelty = np.where(explained, np.minimum(novelty, 1), novelty)
    return Answers(evidence, scores, distances, cues, chance, novelty, anomaly, flaw, surfaces)


def global_scores(bank: PrototypeBank, projected: np.ndarray, setting: PrototypeSetting) -> np.ndarray:
    """Equation 12: q_g, (queries, classes)."""
    return softmax(setting.tau * bank.similarities(projected, setting.aggregation, setting.tau))


def fit_arrays(gallery: Gallery, settings: Settings) -> Arrays:
    """All that is learned from a gallery and stored in its bundle."""
    windows = window_scatter(gallery).projection(settings.votes.projection)
    wholes = Scatter(gallery.wholes, gallery.labels).projection(settings.prototypes.projection)
    bank = PrototypeBank.build(wholes(gallery.wholes), gallery.labels, settings.prototypes.count)
    colours = ClassColours.fit(colours_of(gallery.features), gallery.labels, gallery.alike)
    spacings, finding = class_spacings(gallery), {}
    if (good := gallery.good) and settings.anomaly:
        weights = fit_odd_votes(odd_cells(gallery.features), gallery.labels, good.classes)
        cells = good.banks.whole.centres, harmless_cells(gallery, good.classes, settings.anomaly.threshold)
        finding = {"good": good.classes, "good_cells": np.concatenate(cells).astype(np.float16), "odd": weights}
    return {
        **finding,
        "window_centre": windows.centre,
        "window_matrix": windows.matrix,
        "whole_centre": wholes.centre,
        "whole_matrix": wholes.matrix,
        "prototypes": bank.vectors,
        "prototype_counts": bank.counts,
        "colour_centres": colours.centres,
        "colour_spreads": colours.spreads,
        "spacings": spacings,
        "least_radii": least_radii(gallery, spacings),
    }


def fitted_projection(fitted: Arrays, name: str) -> Projection:
    return Projection(fitted[f"{name}_centre"], fitted[f"{name}_matrix"])


class Recogniser:
    """`votes` and `wholes` are all that is searched. They follow from a bundle, so a station builds and caches them."""

    def __init__(
        self, settings: Settings, labels: np.ndarray, fitted: Arrays, votes: PatchVotes, wholes: np.ndarray
    ) -> None:
        self.settings = settings
        self.class_sizes = np.bincount(labels)
        self.votes = votes
        self._project = fitted_projection(fitted, "whole")
        self._bank = PrototypeBank(fitted["prototypes"], fitted["prototype_counts"])
        self._colours = ClassColours(fitted["colour_centres"], fitted["colour_spreads"])
        self._neighbourhoods = Neighbourhoods(wholes, labels, fitted["spacings"])
        self._least_radii = fitted["least_radii"]
        self._good_cells = Bank(fitted["good_cells"].astype(np.float32)) if "good" in fitted else None
        self._good, self._odd_weights = fitted.get("good", np.zeros(0)), fitted.get("odd", np.zeros(0))

    @classmethod
    def fit(cls, gallery: Gallery, settings: Settings) -> "Recogniser":
        fitted = fit_arrays(gallery, settings)
        windows = fitted_projection(fitted, "window")
        patches = gallery_patches(windows, gallery.features.__getitem__, gallery.labels, settings.votes.merge)
        votes = PatchVotes.build(windows, patches, gallery.labels, INDEXERS[settings.index])
        return cls(settings, gallery.labels, fitted, votes, gallery.wholes)

    def evidence(self, queries: Sequence[Features]) -> Evidence:
        wholes = wholes_of(queries)
        local = self.votes.scores(queries, self.settings.votes)
        whole = global_scores(self._bank, self._project(wholes), self.settings.prototypes)
        return Evidence(
            np.concatenate([local, whole[:, None]], axis=1),
            self._neighbourhoods.distances(wholes),
            *self._colours.compare(colours_of(queries), self.settings.colour.lightness),
            self._least_radii[None].repeat(len(whole), axis=0),
            self._oddities(self.compare(queries)) if self._good_cells else None,
        )

    def compare(self, queries: Sequence[Features]) -> list[Features]:
        """With their distances from the good cells, if the gallery has any."""
        return [self._good_cells.compare(each) if self._good_cells else each for each in queries]

    def _oddities(self, compared: Sequence[Features]) -> Oddities:
        odd = odd_cells(compared)
        votes = odd_votes(odd, self._odd_weights)
        return Oddities(oddness(odd), usual_distances(compared), votes, np.broadcast_to(self._good, votes.shape))

    def recognise(self, queries: Sequence[Features]) -> Answers:
        return weigh(self.evidence(queries), self.settings, self.class_sizes)
