"""Why a frame got its answer: each branch's scores and weight, and the nearest gallery patches."""

import os
from dataclasses import dataclass, replace

import numpy as np

from edge_calibration.features import SCALES, Features
from edge_calibration.fusion import BRANCHES, branch_weights
from edge_calibration.recogniser import Answers, Recogniser
from edge_calibration.votes import Match
from edge_galleries.bundle import Bundle
from edge_galleries.manifest import Recognition
from edge_runtime.canvas import Canvas
from edge_runtime.picture import PictureFolder, draw_explanation
from edge_runtime.results import Branch, Explanation, PatchMatch, Result, top_candidates

_MATCHES_A_SCALE = 2


@dataclass(frozen=True)
class NearPatch:
    match: PatchMatch
    window: np.ndarray  # BGR, from the frame at working resolution.
    patch: np.ndarray  # From the gallery's copy.


class Explainer:
    def __init__(
        self,
        bundle: Bundle,
        recognition: Recognition,
        recogniser: Recogniser,
        top_k: int,
        pictures: str | os.PathLike[str] | None,
    ) -> None:
        self._bundle, self._recogniser, self._top_k = bundle, recogniser, top_k
        self._recognition = recognition
        self._pictures = PictureFolder(pictures) if pictures else None

    def explain(
        self, result: Result, canvas: Canvas, features: Features, answers: Answers, row: int, first: np.ndarray | None
    ) -> Result:
        """Explains the tile in that `row` of the answers. If the `first` stage's scores answered, no other counted."""
        settings, evidence = self._recognition.settings, answers.evidence
        weights = branch_weights(evidence.branches, settings.fusion)[row] * (first is None)
        branches = dict(zip(BRANCHES, map(self._branch, weights, evidence.branches[row]), strict=True))
        if first is not None:
            branches["first_stage"] = self._branch(1, first)
        colour = self._branch(settings.colour.weight * (first is None), evidence.colour[row])
        nearest = self.nearest(canvas, features)
        patches, pairs = [each.match for each in nearest], [(each.window, each.patch) for each in nearest]
        explanation = Explanation(branches, colour, patches)
        if self._pictures:
            page = draw_explanation(result, explanation, canvas, pairs)
            explanation = replace(explanation, picture=self._pictures.save(result, page))
        return replace(result, explain=explanation)

    def nearest(self, canvas: Canvas, features: Features) -> list[NearPatch]:
        """The best matches at each scale."""
        found = []
        for match in self._best_matches(features):
            photo = self._recognition.photos[match.photo]
            other = Canvas.stored(self._bundle, photo)
            box = canvas.window_box(match.window, in_frame=True)
            source_box = other.window_box(match.photo_window, in_frame=True)
            scale = SCALES[features.scales[match.window]][0]
            described = PatchMatch(box, scale, photo.label, photo.name, source_box, round(match.similarity, 4))
            found.append(NearPatch(described, _cut(canvas, match.window), _cut(other, match.photo_window)))
        return found

    def _branch(self, weight: float, scores: np.ndarray) -> Branch:
        return Branch(round(float(weight), 6), top_candidates(scores, self._recognition.labels, self._top_k))

    def _best_matches(self, features: Features) -> list[Match]:
        matches = sorted(self._recogniser.votes.matches(features), key=lambda match: -match.similarity)
        by_scale = (
            [match for match in matches if features.scales[match.window] == scale] for scale in range(len(SCALES))
        )
        return [match for each in by_scale for match in each[:_MATCHES_A_SCALE]]


def _cut(canvas: Canvas, window: int) -> np.ndarray:
    x, y, width, height = canvas.window_box(window)
    return canvas.pixels[y : y + height, x : x + width]
