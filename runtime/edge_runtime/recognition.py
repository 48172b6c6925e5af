"""Which surface a frame shows (RAGL-MR), from the canvases of its tiles."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from edge_calibration.cascade import Guesses
from edge_calibration.features import Features
from edge_calibration.recogniser import Answers
from edge_galleries.bundle import Bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import Recognition
from edge_runtime.anomaly.heat import heats_of
from edge_runtime.canvas import Canvas
from edge_runtime.cascade import Screen
from edge_runtime.embedding import canvas_features
from edge_runtime.engines.choice import announce, choose
from edge_runtime.engines.gate import DeviceGate
from edge_runtime.engines.network import Network
from edge_runtime.explain import Explainer
from edge_runtime.gallery.gating import GalleryExam
from edge_runtime.gallery.loading import load_recogniser
from edge_runtime.insight import Insight
from edge_runtime.machine import one_blas_thread
from edge_runtime.quality import Quality
from edge_runtime.results import Result, Tile, top_candidates

log = logging.getLogger(__name__)


class Surfaces:
    """A bundle's embedder and gallery, ready to run. Threads may share it.

    `network` is that embedder, if it is loaded already, and `before` the first stage of the version before.
    """

    def __init__(
        self,
        bundle: Bundle,
        gallery: Recognition,
        engine: str,
        precision: str,
        top_k: int,
        explain: bool,
        pictures: str | os.PathLike[str] | None,
        network: Network | None = None,
        before: Screen | None = None,
    ) -> None:
        self.gallery, self._top_k, self._explains = gallery, top_k, explain or bool(pictures)
        if network is None:
            gate = DeviceGate(bundle, GalleryExam.stored(bundle, gallery))
            network = choose(bundle, bundle.manifest.models[gallery.model], engine, precision, gate)
            announce(network, engine)
        self.network = network
        self.screen = Screen.load(bundle, gallery, network, engine, precision, before)
        self.recogniser = load_recogniser(bundle, gallery)
        self._quality = Quality(gallery.photos)
        self._explainer = Explainer(bundle, gallery, self.recogniser, top_k, pictures)
        self._searching = threading.Lock()
        self._unexplained = False

    def self_test(self, bundle: Bundle) -> None:
        """Takes a gallery photo through the engine and the search, so that no frame is the first to try them."""
        canvases = [Canvas.stored(bundle, self.gallery.photos[-1])]
        answers, guesses = self.recognise(self.embed(canvases)), self.guess(canvases)
        numbers = (answers.scores, answers.confidence, answers.novelty, (guesses or answers).confidence)
        if answers.scores.shape != (1, len(self.gallery.labels)) or any(np.isnan(each).any() for each in numbers):
            raise InputError("It failed its self-test: one of its own photos does not get a score for each class.")

    def guess(self, canvases: list[Canvas]) -> Guesses | None:
        """The first stage's answers, if there is one."""
        if not self.screen:
            return None
        vectors = self.screen.embed(canvases)
        with self._searching, one_blas_thread():
            return self.screen.guess(canvases, vectors)

    def embed(self, canvases: list[Canvas]) -> list[Features]:
        return [canvas_features(self.network, canvas) for canvas in canvases]

    def recognise(self, features: list[Features]) -> Answers:
        with self._searching, one_blas_thread():  # Two threads could otherwise restore each other's limit.
            return self.recogniser.recognise(features)

    def answer(self, result: Result, canvases: list[Canvas], finished: Callable[[str], None]) -> tuple[Result, Insight]:
        """InputError if any tile is unfit to inspect. `finished` is told the name of each network's stage."""
        if guesses := self.guess(canvases):
            finished("first_stage")
        unsure = [row for row in range(len(canvases)) if not (guesses and guesses.sure[row])]
        features = self.embed([canvases[row] for row in unsure])
        finished("embed")
        if self.gallery.good:
            with self._searching, one_blas_thread():
                features = self.recogniser.compare(features)
        answers = self._answers(guesses, features)
        self.check_quality(canvases, answers)
        result = self._of_frame(result, canvases, answers, first_stage=not unsure if guesses else None)
        worst = int(answers.novelty.argmax())

        @cache
        def shown() -> Features:
            """Only the large model has patches, so it runs on a tile that was answered early if someone looks."""
            return features[unsure.index(worst)] if worst in unsure else self.embed([canvases[worst]])[0]

        if self._explains:
            result = self._explained(result, canvases[worst], shown, answers, worst)
        seen = zip(canvases, features, _rounded(answers.anomaly), strict=False)  # Empty without good labels.
        heats = [heat for canvas, each, score in seen for heat in heats_of(canvas, np.asarray(each.distances), score)]
        surfaces = [] if answers.surfaces is None else [self.gallery.labels[each] for each in answers.surfaces]
        return result, Insight(lambda: self._explainer.nearest(canvases[worst], shown()), heats, surfaces)

    def _answers(self, guesses: Guesses | None, features: list[Features]) -> Answers | Guesses:
        """For every tile. `features` are of those that the first stage is not sure of."""
        if not guesses:
            return self.recognise(features)
        return guesses.completed(self.recognise(features)) if features else guesses

    def _of_frame(
        self, result: Result, canvases: list[Canvas], answers: Answers | Guesses, first_stage: bool | None
    ) -> Result:
        """A frame of several tiles is as doubtful as its most doubtful one."""
        voters = self._voters(answers)
        scores = answers.scores[voters].mean(axis=0)
        agreeing = answers.scores[voters].argmax(axis=1) == scores.argmax()
        return replace(
            result,
            status="unknown" if answers.unknown.any() else "ok",
            top_k=top_candidates(scores, self.gallery.labels, self._top_k),
            confidence=round(float(np.mean(answers.confidence[voters] * agreeing)), 6),
            novelty=round(float(answers.novelty.max()), 4),
            first_stage=first_stage,
            anomaly=max(_rounded(answers.anomaly), default=None),
            tiles=[self._tile(*each, answers) for each in enumerate(canvases)] if len(canvases) > 1 else [],
        )

    def _explained(
        self, result: Result, canvas: Canvas, features: Callable[[], Features], answers: Answers | Guesses, row: int
    ) -> Result:
        """By the tile in that `row` of the answers."""
        try:
            if isinstance(answers, Answers):
                return self._explainer.explain(result, canvas, features(), answers, row, None)
            first = answers.scores[row] if answers.sure[row] else None
            return self._explainer.explain(result, canvas, features(), self.recognise([features()]), 0, first)
        except InputError as error:  # The gallery's photos were pruned with this version. The answer stands.
            if not self._unexplained:
                log.warning("Some results have no explanation. %s", error)
            self._unexplained = True
            return result

    def _voters(self, answers: Answers | Guesses) -> slice:
        """Every tile, unless one has a defect, which the good tiles round it must not outvote."""
        if answers.anomaly is None or answers.anomaly.max() <= 1:
            return slice(None)
        return slice(oddest := int(answers.anomaly.argmax()), oddest + 1)

    def check_quality(self, canvases: list[Canvas], answers: Answers | Guesses) -> None:
        for row, canvas in enumerate(canvases):
            label = None if answers.unknown[row] else self.gallery.labels[answers.scores[row].argmax()]
            if fault := self._quality.fault(canvas, label):
                raise InputError(f"The {f'tile at {list(canvas.box)}' if len(canvases) > 1 else 'frame'} is {fault}.")

    def _tile(self, row: int, canvas: Canvas, answers: Answers | Guesses) -> Tile:
        return Tile(
            canvas.box,
            "unknown" if answers.unknown[row] else "ok",
            top_k=top_candidates(answers.scores[row], self.gallery.labels, self._top_k),
            confidence=round(float(answers.confidence[row]), 6),
            novelty=round(float(answers.novelty[row]), 4),
            anomaly=None if answers.anomaly is None else _rounded(answers.anomaly)[row],
        )


def _rounded(anomaly: np.ndarray | None) -> list[float]:
    """Upwards, so that a score over the threshold never reads as 1."""
    return [] if anomaly is None else (np.ceil(1e4 * anomaly.astype(float)) / 1e4).tolist()
