"""Choosing every recognition setting by cross-validation, one stage after another."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from msgspec.structs import replace

from edge_calibration import projection
from edge_calibration.anomaly.choosing import choose_anomaly, default_anomaly
from edge_calibration.anomaly.marks import excess
from edge_calibration.cells import CellIndex
from edge_calibration.colour import ClassColours, with_colour
from edge_calibration.confidence import fit_confidence
from edge_calibration.features import Features, Gallery, colours_of
from edge_calibration.fusion import adaptive_candidates, fuse, static_candidates
from edge_calibration.patches import gallery_patches
from edge_calibration.recogniser import Answers, Evidence, Recogniser, global_scores, weigh
from edge_calibration.selection import Judge
from edge_calibration.splits import FOLDS, Fold, Plan, queries_of
from edge_calibration.unknown import has_measured_spacings, needs_lightness, strays, unknown_threshold
from edge_calibration.votes import PatchVotes, window_scatter
from edge_galleries.prototypes import PrototypeBank
from edge_galleries.settings import Aggregation, ColourSetting, PrototypeSetting, Settings, VoteSetting

PROTOTYPE_COUNTS = (1, 2, 3, 5, 10)
_COLOUR_WEIGHTS = (1.0, 0.5, 0.25)
# Below this, a fitted threshold or confidence map is worse than the default.
LEAST_QUERIES = 4
# Smaller indexes, the smallest first. Too few queries cannot show what they cost, and mean a small index anyway.
_DIMENSIONS = (32, 64)
_MERGES = (0.05, 0.02, 0.005)
_LEAST_TO_COMPACT = 100
_MOST_GRAPH_PATCHES = 50_000
_THREADS = FOLDS  # Each fold builds its indexes on one thread, so that they are the same on every machine.


class Trial:
    """Recognisers fitted on some folds, which answer for the queries that they did not see."""

    def __init__(self, gallery: Gallery, folds: Sequence[Fold], settings: Settings) -> None:
        self._folds = folds
        self.class_sizes = np.bincount(gallery.labels[np.union1d(folds[0].reference, folds[0].queries)])
        with ThreadPoolExecutor(_THREADS) as pool:
            self._recognisers = list(pool.map(lambda fold: Recogniser.fit(gallery[fold.reference], settings), folds))
        self.rows = queries_of(folds)
        self.labels = gallery.labels[self.rows]
        self.judge = Judge(self.labels, gallery.groups[self.rows])

    def evidence(self, features: Callable[[int], Features]) -> Evidence:
        """`features` gives a photo's features by its row: the stored ones, or those of another precision."""
        asked = zip(self._recognisers, self._folds, strict=True)
        return Evidence.join([each.evidence([features(row) for row in fold.queries]) for each, fold in asked])

    def weigh(self, evidence: Evidence, settings: Settings) -> Answers:
        return weigh(evidence, settings, self.class_sizes)


@dataclass(frozen=True)
class Validation:
    """The chosen settings, and the trials behind them. A trial is None where no photo could be spared for it."""

    gallery: Gallery
    settings: Settings
    choosing: Trial | None
    held_out: Trial | None
    threshold_measured: bool = False

    def answers(self, trial: Trial, features: Callable[[int], Features] | None = None) -> Answers:
        def given(row: int) -> Features:
            own = features(row) if features else self.gallery.features[row]
            return self.gallery.good.banks.compare(row, own) if self.gallery.good else own

        return trial.weigh(trial.evidence(given), self.settings)


class Folds:
    """`pairs` has, for each fold, the photos to fit on and the queries. `judge` is for those queries, in order."""

    def __init__(self, gallery: Gallery, folds: Sequence[Fold]) -> None:
        self.pairs = [(gallery[fold.reference], gallery[fold.queries]) for fold in folds]
        self.judge = Judge(gallery.labels[queries_of(folds)], gallery.groups[queries_of(folds)])

    def votes(self, setting: VoteSetting) -> np.ndarray:
        """q_s and q_m: (queries, 2, classes)."""

        def ask(pair: tuple[Gallery, Gallery], scatter: projection.Scatter) -> np.ndarray:
            project = scatter.projection(setting.projection)
            patches = gallery_patches(project, pair[0].features.__getitem__, pair[0].labels, setting.merge)
            return PatchVotes.build(project, patches, pair[0].labels, CellIndex.build).scores(pair[1].features, setting)

        with ThreadPoolExecutor(_THREADS) as pool:
            return np.concatenate(list(pool.map(ask, self.pairs, self.scatters)))

    def colours(self, lightness: bool) -> tuple[np.ndarray, np.ndarray]:
        """As `ClassColours.compare` gives them."""
        models = (ClassColours.fit(colours_of(each.features), each.labels, each.alike) for each, _ in self.pairs)
        asked = zip(models, self.pairs, strict=True)
        scores, distances = zip(
            *(model.compare(colours_of(pair[1].features), lightness) for model, pair in asked), strict=True
        )
        return np.concatenate(scores), np.concatenate(distances)

    @cached_property
    def scatters(self) -> list[projection.Scatter]:
        return [window_scatter(reference) for reference, _ in self.pairs]


def validate(gallery: Gallery, plan: Plan, unknown_rate: float) -> Validation:
    settings = default_settings(gallery[plan.held_out.reference], unknown_rate)
    choosing, default_threshold = None, settings.unknown_threshold
    if plan.folds:
        folds = Folds(gallery, plan.folds)
        settings, fused = choose_branches(folds, settings)
        settings = replace(settings, colour=choose_colour(folds, fused, settings.colour))
        choosing = Trial(gallery, plan.folds, settings)
        settings = calibrate(folds, choosing.evidence(gallery.features.__getitem__), choosing.class_sizes, settings)
    held_out = Trial(gallery, [plan.held_out], settings) if len(plan.held_out.queries) else None
    return Validation(gallery, settings, choosing, held_out, settings.unknown_threshold != default_threshold)


def default_settings(gallery: Gallery, unknown_rate: float) -> Settings:
    # Where only lightness parts two classes, it must outweigh a network that is sure of what it sees in the noise.
    colour = ColourSetting(2.0, True) if needs_lightness(gallery) else ColourSetting()
    is_large = sum(len(each.windows) for each in gallery.features) > _MOST_GRAPH_PATCHES
    settings = Settings(index="cells" if is_large else "graph", colour=colour, unknown_rate=unknown_rate)
    settings = replace(settings, anomaly=default_anomaly(gallery))
    return settings if unknown_rate else replace(settings, unknown_threshold=unknown_threshold(np.zeros(0), 0))


def choose_branches(folds: Folds, settings: Settings) -> tuple[Settings, np.ndarray]:
    """`settings` with the votes, prototypes and fusion chosen; and the fused scores of the queries."""
    judge = folds.judge
    votes, local = _choose_votes(folds)
    prototypes, whole = _choose_prototypes(folds)
    branches = np.concatenate([local, whole[:, None]], axis=1)
    candidates = static_candidates()
    candidates = adaptive_candidates(candidates[judge.choose(fuse(branches, each) for each in candidates)])
    fusion = candidates[judge.choose(fuse(branches, each) for each in candidates)]
    return _compact(folds, replace(settings, votes=votes, prototypes=prototypes, fusion=fusion), branches)


def _choose_votes(folds: Folds) -> tuple[VoteSetting, np.ndarray]:
    candidates = [VoteSetting(each) for each in projection.CANDIDATES]
    scores = [folds.votes(candidates[0])]
    if folds.judge.can_improve(scores[0][:, 1]):
        scores += map(folds.votes, candidates[1:])
    best = folds.judge.choose(each[:, 1] for each in scores)
    return candidates[best], scores[best]


def _compact(folds: Folds, settings: Settings, branches: np.ndarray) -> tuple[Settings, np.ndarray]:
    """The fewest dimensions, and then the fewest patches, that answer as well as the full index; and those answers."""
    votes, full = settings.votes, fuse(branches, settings.fusion)

    def first_as_good(candidates: Iterable[VoteSetting]) -> tuple[VoteSetting, np.ndarray] | None:
        for each in candidates:
            fused = fuse(np.concatenate([folds.votes(each), branches[:, 2:]], axis=1), settings.fusion)
            if folds.judge.as_good(fused, full):
                return each, fused
        return None

    chosen = votes, full
    if len(full) >= _LEAST_TO_COMPACT:
        width = folds.scatters[0].projection(votes.projection).matrix.shape[1]
        narrower = (replace(votes.projection, dimensions=each) for each in _DIMENSIONS if each < width)
        chosen = first_as_good(replace(votes, projection=each) for each in narrower) or chosen
        chosen = first_as_good([replace(chosen[0], merge=each) for each in _MERGES]) or chosen
    return replace(settings, votes=chosen[0]), chosen[1]


def _choose_prototypes(folds: Folds) -> tuple[PrototypeSetting, np.ndarray]:
    """The projection first, then algorithm 1 of the paper."""
    pairs, judge = folds.pairs, folds.judge
    scatters = [projection.Scatter(reference.wholes, reference.labels) for reference, _ in pairs]

    def best_of(candidates: list[PrototypeSetting]) -> tuple[PrototypeSetting, np.ndarray]:
        scores: dict[PrototypeSetting, list[np.ndarray]] = {setting: [] for setting in candidates}
        for scatter, (reference, queries) in zip(scatters, pairs, strict=True):
            maps = {each: scatter.projection(each) for each in {setting.projection for setting in candidates}}
            banks = {
                (each, count): PrototypeBank.build(maps[each](reference.wholes), reference.labels, count)
                for each, count in {(setting.projection, setting.count) for setting in candidates}
            }
            for setting, parts in scores.items():
                bank = banks[setting.projection, setting.count]
                parts.append(global_scores(bank, maps[setting.projection](queries.wholes), setting))
        best = candidates[judge.choose(np.concatenate(parts) for parts in scores.values())]
        return best, np.concatenate(scores[best])

    chosen = best_of([PrototypeSetting(each) for each in projection.CANDIDATES])[0].projection
    rules = get_args(Aggregation)
    return best_of([PrototypeSetting(chosen, count, rule) for count in PROTOTYPE_COUNTS for rule in rules])


def choose_colour(folds: Folds, fused: np.ndarray, default: ColourSetting) -> ColourSetting:
    """Colour counts if it tells classes apart by itself and costs nothing, or if it gains beyond noise.

    It wins a tie even where the network is never wrong, because it also makes a new tint unknown. Lightness moves
    with exposure, and would make every darker frame unknown, so it must gain beyond noise, unless `default` has it.
    """
    judge = folds.judge
    if len(np.unique(judge.labels)) < 2 or len(judge.labels) < LEAST_QUERIES:
        return default
    without = judge.merits(fused)

    def best_with(lightness: bool) -> tuple[ColourSetting, np.ndarray]:
        alone, settings = folds.colours(lightness)[0], (ColourSetting(weight, lightness) for weight in _COLOUR_WEIGHTS)
        tried = [(setting, judge.merits(with_colour(fused, alone, setting))) for setting in settings]
        # One new tint among many classes hardly lifts colour above chance, yet nothing else can tell it.
        useful = [each for each in tried if judge.beats_chance(alone) or judge.beyond_noise(each[1] - without)]
        return max([*useful, (ColourSetting(0.0), without)], key=lambda each: round(judge.mean(each[1]), 9))

    (usual, merits), (other, rival) = best_with(default.lightness), best_with(not default.lightness)
    if default.lightness:
        return other if round(judge.mean(rival - merits), 9) > 0 else usual
    return other if judge.beyond_noise(rival - merits) else usual


def calibrate(folds: Folds, evidence: Evidence, class_sizes: np.ndarray, settings: Settings) -> Settings:
    """Fits the thresholds and the confidence to the evidence for the folds' queries."""
    labels = folds.judge.labels
    if len(labels) < LEAST_QUERIES:
        return settings
    over = np.concatenate([excess(asked) for _, asked in folds.pairs])
    if evidence.oddities and settings.anomaly:
        scores = weigh(evidence, replace(settings, anomaly=None), class_sizes).scores
        chosen = choose_anomaly(folds.pairs[0][0], folds.judge, evidence.oddities, scores, over, settings.anomaly)
        settings = replace(settings, anomaly=chosen)
    # The final gallery measures its spacings, so a threshold in guessed ones could flag nearly every known frame.
    # So could one from further shots of a part that the gallery holds.
    fair = [has_measured_spacings(fitted) & ~np.isin(asked.parts, fitted.parts) for fitted, asked in folds.pairs]
    unbounded = replace(settings, unknown_threshold=np.inf)  # No least radius is beyond it.
    counted = np.concatenate(fair) & (over == 1)
    known = weigh(evidence, unbounded, class_sizes).distances.min(axis=1)[counted]
    if len(known) >= LEAST_QUERIES:
        groups = np.concatenate([asked.groups for _, asked in folds.pairs])[counted]
        known = np.minimum(known, known[~strays(known, groups)].max())
        settings = replace(settings, unknown_threshold=max(unknown_threshold(known, settings.unknown_rate), 0.1))
    answers = weigh(evidence, settings, class_sizes)
    return replace(settings, confidence=fit_confidence(answers.cues, answers.scores.argmax(axis=1) == labels))
