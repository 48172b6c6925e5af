"""Choosing every recognition setting by cross-validation, one stage after another."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np
from msgspec.structs import replace

from edge_calibration import projection
from edge_calibration.colour import ClassColours, with_colour
from edge_calibration.confidence import fit_confidence
from edge_calibration.features import Features, Gallery, colours_of
from edge_calibration.fusion import adaptive_candidates, fuse, static_candidates
from edge_calibration.recogniser import Answers, Evidence, Recogniser, global_scores, weigh
from edge_calibration.selection import Judge
from edge_calibration.splits import FOLDS, Fold, Plan
from edge_calibration.unknown import has_measured_spacings, needs_lightness, unknown_threshold
from edge_calibration.votes import PatchVotes, window_scatter
from edge_galleries.prototypes import PrototypeBank
from edge_galleries.settings import Aggregation, ColourSetting, PrototypeSetting, Settings, VoteSetting

PROTOTYPE_COUNTS = (1, 2, 3, 5, 10)
_COLOUR_WEIGHTS = (1.0, 0.5, 0.25)
# Below this, a fitted threshold or confidence map is worse than the default.
LEAST_QUERIES = 4
_THREADS = FOLDS  # Each fold builds its indexes on one thread, so that they are the same on every machine.


class Trial:
    """Recognisers fitted on some folds, which answer for the queries that they did not see."""

    def __init__(self, gallery: Gallery, folds: Sequence[Fold], settings: Settings) -> None:
        self._folds = folds
        self._class_sizes = np.bincount(gallery.labels[np.union1d(folds[0].reference, folds[0].queries)])
        with ThreadPoolExecutor(_THREADS) as pool:
            self._recognisers = list(pool.map(lambda fold: Recogniser.fit(gallery[fold.reference], settings), folds))
        self.rows = np.concatenate([fold.queries for fold in folds])
        self.labels = gallery.labels[self.rows]
        self.judge = Judge(self.labels, gallery.groups[self.rows])

    def evidence(self, features: Callable[[int], Features]) -> Evidence:
        """`features` gives a photo's features by its row: the stored ones, or those of another precision."""
        asked = zip(self._recognisers, self._folds, strict=True)
        return Evidence.join([each.evidence([features(row) for row in fold.queries]) for each, fold in asked])

    def weigh(self, evidence: Evidence, settings: Settings) -> Answers:
        return weigh(evidence, settings, self._class_sizes)


@dataclass(frozen=True)
class Validation:
    """The chosen settings, and the trials behind them. A trial is None where no photo could be spared for it."""

    gallery: Gallery
    settings: Settings
    choosing: Trial | None
    held_out: Trial | None
    threshold_measured: bool = False

    def answers(self, trial: Trial, features: Callable[[int], Features] | None = None) -> Answers:
        return trial.weigh(trial.evidence(features or self.gallery.features.__getitem__), self.settings)


def validate(gallery: Gallery, plan: Plan, unknown_rate: float) -> Validation:
    # Where only lightness parts two classes, it must outweigh a network that is sure of what it sees in the noise.
    colour = ColourSetting(2.0, True) if needs_lightness(gallery[plan.held_out.reference]) else ColourSetting()
    settings = Settings(colour=colour, unknown_rate=unknown_rate)
    if unknown_rate == 0:
        settings = replace(settings, unknown_threshold=unknown_threshold(np.zeros(0), 0))
    choosing, default_threshold = None, settings.unknown_threshold
    if plan.folds:
        judge = Judge(gallery.labels[plan.queries], gallery.groups[plan.queries])
        pairs = [(gallery[fold.reference], gallery[fold.queries]) for fold in plan.folds]
        votes, local = _choose_votes(pairs, judge)
        prototypes, whole = _choose_prototypes(pairs, judge)
        branches = np.concatenate([local, whole[:, None]], axis=1)
        candidates = static_candidates()
        candidates = adaptive_candidates(candidates[judge.choose(fuse(branches, each) for each in candidates)])
        fusion = candidates[judge.choose(fuse(branches, each) for each in candidates)]
        colour = _choose_colour(pairs, judge, fuse(branches, fusion), settings.colour)
        settings = replace(settings, votes=votes, prototypes=prototypes, fusion=fusion, colour=colour)
        choosing = Trial(gallery, plan.folds, settings)
        settings = _calibrate(choosing, pairs, gallery, settings)
    held_out = Trial(gallery, [plan.held_out], settings) if len(plan.held_out.queries) else None
    return Validation(gallery, settings, choosing, held_out, settings.unknown_threshold != default_threshold)


Pairs = Sequence[tuple[Gallery, Gallery]]  # For each fold: the photos to fit on, and the queries.


def _choose_votes(pairs: Pairs, judge: Judge) -> tuple[VoteSetting, np.ndarray]:
    scatters = [window_scatter(reference) for reference, _ in pairs]
    candidates = [VoteSetting(each) for each in projection.CANDIDATES]
    scores: list[np.ndarray] = []

    def fold_scores(setting: VoteSetting, fold: int) -> np.ndarray:
        votes = PatchVotes.build(scatters[fold].projection(setting.projection), pairs[fold][0])
        return votes.scores(pairs[fold][1].features, setting)

    for setting in candidates:
        with ThreadPoolExecutor(_THREADS) as pool:
            scores.append(np.concatenate(list(pool.map(partial(fold_scores, setting), range(len(pairs))))))
        if not judge.can_improve(scores[0][:, 1]):
            break
    best = judge.choose(each[:, 1] for each in scores)
    return candidates[best], scores[best]


def _choose_prototypes(pairs: Pairs, judge: Judge) -> tuple[PrototypeSetting, np.ndarray]:
    """The projection first, then algorithm 1 of the paper."""
    scatters = [projection.Scatter(reference.wholes, reference.labels) for reference, _ in pairs]

    def best_of(candidates: list[PrototypeSetting]) -> tuple[PrototypeSetting, np.ndarray]:
        folds: dict[PrototypeSetting, list[np.ndarray]] = {setting: [] for setting in candidates}
        for scatter, (reference, queries) in zip(scatters, pairs, strict=True):
            maps = {each: scatter.projection(each) for each in {setting.projection for setting in candidates}}
            banks = {
                (each, count): PrototypeBank.build(maps[each](reference.wholes), reference.labels, count)
                for each, count in {(setting.projection, setting.count) for setting in candidates}
            }
            for setting, parts in folds.items():
                bank = banks[setting.projection, setting.count]
                parts.append(global_scores(bank, maps[setting.projection](queries.wholes), setting))
        best = candidates[judge.choose(np.concatenate(parts) for parts in folds.values())]
        return best, np.concatenate(folds[best])

    chosen = best_of([PrototypeSetting(each) for each in projection.CANDIDATES])[0].projection
    rules = get_args(Aggregation)
    return best_of([PrototypeSetting(chosen, count, rule) for count in PROTOTYPE_COUNTS for rule in rules])


def _choose_colour(pairs: Pairs, judge: Judge, fused: np.ndarray, default: ColourSetting) -> ColourSetting:
    """Colour counts if it tells classes apart by itself and costs nothing.

    It wins a tie even where the network is never wrong, because it also makes a new tint unknown. Lightness moves
    with exposure, so it must gain something, unless `default` has it.
    """
    if len(np.unique(judge.labels)) < 2 or len(judge.labels) < LEAST_QUERIES:
        return default
    models = [ClassColours.fit(colours_of(fitted.features), fitted.labels, fitted.alike) for fitted, _ in pairs]
    merits = {}
    for lightness in (default.lightness, not default.lightness):
        folds = zip(models, pairs, strict=True)
        alone = np.concatenate([model.compare(colours_of(pair[1].features), lightness)[0] for model, pair in folds])
        if judge.beats_chance(alone):
            for setting in (ColourSetting(weight, lightness) for weight in _COLOUR_WEIGHTS):
                merits[setting] = judge.mean(judge.merits(with_colour(fused, alone, setting)))
        merits.setdefault(ColourSetting(0.0), judge.mean(judge.merits(fused)))
    return max(merits, key=lambda setting: round(merits[setting], 9))


def _calibrate(trial: Trial, pairs: Pairs, gallery: Gallery, settings: Settings) -> Settings:
    if len(trial.rows) < LEAST_QUERIES:
        return settings
    evidence = trial.evidence(gallery.features.__getitem__)
    # The final gallery measures its spacings, so a threshold in guessed ones could flag nearly every known frame.
    # So could one from further shots of a part that the gallery holds.
    fair = [has_measured_spacings(fitted) & ~np.isin(asked.parts, fitted.parts) for fitted, asked in pairs]
    unbounded = replace(settings, unknown_threshold=np.inf)  # No least radius is beyond it.
    known = trial.weigh(evidence, unbounded).distances.min(axis=1)[np.concatenate(fair)]
    if len(known) >= LEAST_QUERIES:
        settings = replace(settings, unknown_threshold=max(unknown_threshold(known, settings.unknown_rate), 0.1))
    answers = trial.weigh(evidence, settings)
    return replace(settings, confidence=fit_confidence(answers.cues, answers.scores.argmax(axis=1) == trial.labels))
