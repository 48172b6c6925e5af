from dataclasses import replace

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from calibration.synthetic import DIM, gallery, photo
from edge_calibration.cascade import FirstStage, fit_first_stage
from edge_calibration.features import Gallery, colours_of, wholes_of
from edge_calibration.metrics import calibration_error, reliability
from edge_calibration.recogniser import Recogniser
from edge_calibration.refitting import cross_validate, revalidate
from edge_calibration.screening import choose_screening, cross_guess, same_unknown_rate
from edge_calibration.splits import Fold
from edge_galleries.arrays import unit
from edge_galleries.settings import Settings

SIZES = [100] * 4


def both(sizes, small, seed=0, **options):
    """The same photos as a large model sees them, and as a small one does, with the options `small`."""
    large = gallery(sizes, noise=0.8, seed=seed, **options)
    return large, gallery(sizes, **{"seed": seed + 50, "noise": 0.8, **options, **small})


def fitted(large, small, unknown_rate=0.02):
    """The screening, and a function that gives the large model's answers and the first stage's."""
    rows = np.arange(len(large.labels))
    folds = [Fold(rows[rows % 5 != number], rows[rows % 5 == number]) for number in range(5)]
    settings, answers = revalidate(large, folds, Settings(unknown_rate=unknown_rate), choose=False)
    screening, settings = choose_screening(small, folds, answers, settings)
    stage = FirstStage(fit_first_stage(small), small.wholes, small.labels, settings.colour)
    return screening, lambda large_queries, queries: (
        Recogniser.fit(large, settings).recognise(large_queries.features),
        stage.guess(queries.wholes, colours_of(queries.features), screening),
    )


def test_the_classifier_is_shrinkage_lda():
    photos, queries = gallery([30, 30, 30], noise=3), gallery([50, 50, 50], noise=3, seed=1)
    stage = FirstStage(fit_first_stage(photos), photos.wholes, photos.labels, Settings().colour)
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=0.6).fit(photos.wholes.astype(float), photos.labels)
    gaps = [np.diff(each).ravel() for each in (stage.logits(queries.wholes), theirs.decision_function(queries.wholes))]
    assert np.corrcoef(*gaps)[0, 1] > 0.99999


@pytest.mark.parametrize("seed", range(3))
def test_a_weaker_first_stage_answers_many_new_photos_and_loses_next_to_nothing(seed):
    screening, ask = fitted(*both(SIZES, {"noise": 1.8}, seed), unknown_rate=0)
    queries = both([400] * 4, {"noise": 1.8}, seed + 10)
    (large, guesses), labels = ask(*queries), queries[0].labels
    answers = guesses.over(large)
    alone, before, after = ((each.scores.argmax(axis=1) == labels) for each in (guesses, large, answers))
    assert alone.mean() < before.mean() - 0.03
    assert after.mean() > before.mean() - 0.02
    assert guesses.sure.mean() == pytest.approx(screening.share, abs=0.1)
    assert calibration_error(reliability(answers.confidence, after)) < 0.03
    assert not answers.unknown[guesses.sure].any()
    assert (answers.scores[~guesses.sure] == large.scores[~guesses.sure]).all()


@pytest.mark.parametrize("seed", range(20))
def test_as_many_known_photos_are_unknown_behind_a_first_stage_and_never_twice_as_many_without_it(seed):
    random = np.random.default_rng(seed)
    novelty = random.lognormal(-0.6, 0.3, 500)
    sure = random.random(500) < random.choice([0.1, 0.3, 0.95])
    limit, alone = same_unknown_rate(novelty, sure), (novelty > 1).sum()
    behind, everything = (novelty[~sure] > limit).sum(), (novelty > limit).sum()
    assert limit <= 1
    assert behind <= alone <= everything <= 2 * alone
    assert behind == alone or everything == 2 * alone
    assert same_unknown_rate(novelty, sure & (novelty <= 1)) == 1


def test_a_first_stage_does_not_lower_the_stated_unknown_rate():
    large, small = both([250] * 4, {})
    rows = np.arange(len(large.labels))
    folds = [Fold(rows[rows % 5 != number], rows[rows % 5 == number]) for number in range(5)]
    before, answers = revalidate(large, folds, Settings(unknown_rate=0.05), choose=False)
    screening, after = choose_screening(small, folds, answers, before)
    guesses = cross_guess(small, folds, after, screening, small.wholes)
    assert guesses.over(answers).unknown.sum() < guesses.over(cross_validate(large, folds, after)).unknown.sum() <= 50


def test_new_surfaces_and_new_tints_reach_the_large_model():
    tints = [(120, 120, 120), (60, 120, 180), (180, 120, 60), (90, 160, 90)]
    screening, ask = fitted(*both(SIZES, {}, tints=tints))
    assert screening.share > 0.8
    for strangers in ({"patterns": [7, 8, 9, 10], "tints": tints}, {"tints": [(160, 60, 160)] * 4}):
        large, guesses = ask(*both([50] * 4, {}, seed=3, **strangers))
        assert large.unknown.mean() > 0.9
        assert guesses.sure.mean() < 0.02


@pytest.mark.parametrize(
    ("sizes", "small"),
    [([40] * 4, {}), ([300], {}), (SIZES, {"noise": 8}), ([200, 200], {"patterns": [0, 0]})],
    ids=["few photos", "one class", "a poor network", "classes that it cannot tell apart"],
)
def test_there_is_no_first_stage_with(sizes, small):
    assert fitted(*both(sizes, small))[0] is None


def test_gains_on_one_class_do_not_pay_for_losses_on_another():
    large, small = both([200] * 4, {})
    assert fitted(large, small, unknown_rate=0)[0].share > 0.8
    # The large model is wrong on half of class 0. The small one is sure that a fifth of class 1 is class 0.
    large.features[:100] = gallery([100], patterns=[2], noise=0.8, seed=7).features
    small.features[200:240] = gallery([40], noise=0.8, seed=8).features
    screening = fitted(replace(large), replace(small), unknown_rate=0)[0]
    assert screening is None or screening.share < 0.7


def test_it_holds_back_where_it_would_take_a_stranger_for_a_class():
    large, plain = both([200, 200], {})
    # The classes part cleanly along one faint direction, so each is as near to the other as to itself.
    alike = gallery([200, 200], noise=0.8, patterns=[0, 0]).features
    moved = [
        replace(each, whole=np.append(each.whole, 0.1 * label)) for each, label in zip(alike, large.labels, strict=True)
    ]
    assert fitted(large, plain)[0].share > 0.8
    assert fitted(large, replace(plain, features=moved))[0] is None


@pytest.mark.parametrize(("parts", "shots"), [(1, 1), (3, 1), (1, 16)])
def test_a_newly_taught_class_that_it_confuses_with_an_old_one_reaches_the_large_model(parts, shots):
    old, new = gallery([100, 100], noise=0.8), gallery([parts], patterns=[0], noise=0.8, seed=1, shots=shots)
    labels, groups = np.append(old.labels, new.labels + 2), np.append(old.groups, new.groups + 200)
    small = Gallery([*old.features, *new.features], labels, groups)
    stage = FirstStage(fit_first_stage(small), small.wholes, labels, Settings().colour)
    # Further shots of the taught parts, and then frames of the class that they are not like.
    random = np.random.default_rng(0)
    frames = [photo(unit(each.whole + 0.05 * random.standard_normal(DIM)), random) for each in 10 * new.features]
    others = gallery([50], patterns=[1], noise=0.8, seed=2).features

    def may_answer(features, label):
        return np.isfinite(stage.distances(wholes_of(features), colours_of(features), np.full(len(features), label)))

    assert not may_answer(frames, 0).any()
    assert may_answer(frames, 2).all()
    assert may_answer(others, 1).mean() > 0.9
