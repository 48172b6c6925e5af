from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from calibration.synthetic import GREY, gallery
from edge_calibration.features import Features, Gallery
from edge_calibration.metrics import calibration_error, reliability
from edge_calibration.recogniser import Recogniser
from edge_calibration.selection import Judge
from edge_calibration.splits import plan_validation
from edge_calibration.validation import choose_colour, validate
from edge_galleries.arrays import unit
from edge_galleries.settings import ColourSetting, Settings

WARM, COOL, GREEN = (110, 120, 135), (135, 120, 110), (100, 150, 100)


def validated(photos, rate=0.02):
    return validate(photos, plan_validation(photos.labels, photos.groups), rate)


def fitted(photos, rate=0.02):
    return Recogniser.fit(photos, validated(photos, rate).settings)


def accuracy(recogniser, queries):
    return np.mean(recogniser.recognise(queries.features).scores.argmax(axis=1) == queries.labels)


def unknown_share(recogniser, queries):
    return recogniser.recognise(queries.features).unknown.mean()


@pytest.mark.parametrize(
    "sizes", [[1], [2], [3], [20], [1, 1], [1, 2], [2, 2], [3, 3], [2, 2, 2], [12, 12], [20, 1, 2]]
)
@pytest.mark.parametrize("shots", [1, 3])
def test_small_galleries_know_their_own_surfaces(sizes, shots):
    recogniser = fitted(gallery(sizes, shots=shots))
    queries = gallery([40] * len(sizes), seed=1)
    assert accuracy(recogniser, queries) >= 0.97
    assert unknown_share(recogniser, queries) <= 0.15
    assert msgspec.json.decode(msgspec.json.encode(recogniser.settings), type=Settings) == recogniser.settings


@pytest.mark.parametrize(
    ("sizes", "trials"), [([1, 1], (False, False)), ([1, 2], (True, False)), ([3, 3], (True, True))]
)
def test_a_trial_is_none_where_no_photo_can_be_spared(sizes, trials):
    validation = validated(gallery(sizes))
    assert (validation.choosing is not None, validation.held_out is not None) == trials


def test_a_thousand_classes():
    validation = validated(gallery([1] * 800 + [3] * 200))
    answers = validation.answers(validation.held_out)
    assert answers.scores.shape == (200, 1000)
    assert np.mean(answers.scores.argmax(axis=1) == validation.held_out.labels) >= 0.99


def test_held_out_photos_choose_no_setting():
    photos = gallery([20] * 3, noise=2)
    plan = plan_validation(photos.labels, photos.groups)
    others = gallery([20] * 3, patterns=[7, 8, 9], tints=[WARM, COOL, GREEN])
    features = [(others if row in plan.held_out.queries else photos).features[row] for row in range(60)]
    honest, swapped = (validate(each, plan, 0.02) for each in (photos, Gallery(features, photos.labels, photos.groups)))
    assert swapped.settings == honest.settings != Settings()
    assert not np.allclose(swapped.answers(swapped.held_out).scores, honest.answers(honest.held_out).scores)


def test_repeated_shots_of_a_part_do_not_flatter_the_accuracy():
    validation = validated(gallery([40, 40], patterns=[0, 0], noise=1, shots=3))
    for trial in (validation.choosing, validation.held_out):
        assert np.mean(validation.answers(trial).scores.argmax(axis=1) == trial.labels) < 0.75


def test_easy_data_keeps_the_simplest_settings():
    chosen, default = validated(gallery([20] * 4)).settings, Settings()
    assert (chosen.votes, chosen.prototypes, chosen.fusion) == (default.votes, default.prototypes, default.fusion)
    assert chosen.colour.weight == 0


def test_an_index_is_compacted_only_as_far_as_validation_allows():
    assert validated(gallery([40] * 4)).settings.votes.merge == 0.05
    assert validated(interleaved()).settings.votes.merge < 0.05


def interleaved():
    """Two classes that take turns round a circle, so that only close neighbours tell them apart."""
    labels, angles = np.arange(600) // 25 % 2, np.linspace(0, 2 * np.pi, 600, endpoint=False)
    looks = np.pad(np.stack([np.cos(angles), np.sin(angles)], axis=1), ((0, 0), (0, 2))).astype(np.float32)
    features = [Features.of(np.tile(look, (1, 4, 1)), np.arange(3), (0, 0, 5)) for look in looks]
    return Gallery(features, labels, np.arange(600))


def test_classes_of_many_looks_get_many_prototypes():
    looks = gallery([8] * 60, noise=0.2)
    prototypes = validated(Gallery(looks.features, looks.labels % 6, looks.groups)).settings.prototypes
    assert prototypes.count >= 5
    assert prototypes.aggregation != "mean"


@pytest.mark.parametrize("noise", [1.5, 2.5])
def test_confidence_is_calibrated_on_new_photos(noise):
    queries = gallery([300] * 5, noise=noise, seed=1)
    answers = fitted(gallery([80] * 5, noise=noise)).recognise(queries.features)
    correct = answers.scores.argmax(axis=1) == queries.labels
    assert correct.mean() < 0.97
    assert calibration_error(reliability(answers.confidence, correct)) <= 0.06
    assert answers.confidence[correct].mean() > answers.confidence[~correct].mean() + 0.1


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.25])
def test_about_the_share_asked_for_is_unknown_and_so_is_a_new_surface(rate):
    recogniser = fitted(gallery([150] * 4), rate)
    assert unknown_share(recogniser, gallery([400] * 4, seed=1)) == pytest.approx(rate, abs=0.01 + rate / 4)
    assert unknown_share(recogniser, gallery([1] * 50, patterns=range(10, 60))) == 1


@pytest.mark.parametrize(("sizes", "shots"), [([6], 1), ([4, 4, 4], 1), ([20, 20], 1), ([70], 1), ([30, 30], 3)])
def test_one_foreign_part_in_the_gallery_lets_no_stranger_pass(sizes, shots):
    photos, odd = gallery(sizes, shots=shots), gallery([1], patterns=[7], shots=shots)
    plan = plan_validation(photos.labels, photos.groups)
    rows = np.flatnonzero(photos.groups == photos.groups[plan.queries[0]])
    features = [odd.features[row - rows[0]] if row in rows else each for row, each in enumerate(photos.features)]
    recogniser = fitted(Gallery(features, photos.labels, photos.groups))
    assert recogniser.settings.unknown_threshold < 1.5 * validated(photos).settings.unknown_threshold
    assert unknown_share(recogniser, gallery([1] * 50, patterns=range(10, 60))) >= 0.98
    assert unknown_share(recogniser, gallery([100] * len(sizes), seed=1)) <= 0.08


def test_a_new_part_that_the_camera_has_moved_by_the_jitter_is_known():
    photos, frames = gallery([40], noise=0.1), gallery([200], noise=0.1, seed=1)
    moved = unit(frames.wholes + 0.2 * unit(np.random.default_rng(2).standard_normal(frames.wholes.shape)))
    jitter = np.median(1 - (moved * frames.wholes).sum(axis=1), keepdims=True)
    recogniser = fitted(replace(photos, jitter=jitter))
    shaken = [replace(each, whole=whole) for each, whole in zip(frames.features, moved, strict=True)]
    assert unknown_share(recogniser, replace(frames, features=shaken)) <= 0.02
    assert unknown_share(recogniser, gallery([1] * 50, patterns=range(10, 60))) == 1


@pytest.mark.parametrize("sizes", [[1, 1], [2, 2], [10, 10]])
def test_a_rate_of_zero_flags_nothing(sizes):
    assert unknown_share(fitted(gallery(sizes), 0), gallery([20], patterns=[9], tints=[GREEN])) == 0


@pytest.mark.parametrize("photos", [1, 2, 3, 10, 30])
def test_two_tints_of_one_pattern_are_told_apart(photos):
    products = {"patterns": [0, 0, 1], "tints": [WARM, COOL, WARM]}
    recogniser = fitted(gallery([photos] * 3, **products))
    assert accuracy(recogniser, gallery([50] * 3, seed=1, **products)) >= 0.97


def test_a_known_pattern_in_a_new_tint_is_unknown():
    recogniser = fitted(gallery([20, 20], tints=[WARM, COOL]))
    assert unknown_share(recogniser, gallery([30], tints=[GREEN], seed=1)) == 1


def test_lightness_counts_only_where_it_is_needed():
    shades = [(80, 80, 80), GREY]
    recogniser = fitted(gallery([20, 20], patterns=[0, 0], tints=shades))
    assert accuracy(recogniser, gallery([50, 50], patterns=[0, 0], tints=shades, seed=1)) >= 0.97
    assert not validated(gallery([20, 20], tints=shades)).settings.colour.lightness


@pytest.mark.parametrize(("mended", "lightness"), [(1, False), (15, True)])
def test_lightness_counts_only_for_a_gain_beyond_noise(mended, lightness):
    labels = np.arange(100) % 2
    right = 0.4 + 0.2 * np.eye(2)[labels]
    fused, with_lightness = right.copy(), np.eye(2)[labels] * 0.8 + 0.1
    fused[:mended] = right[:mended, ::-1]
    folds = SimpleNamespace(
        judge=Judge(labels, np.arange(100)), colours=lambda light: (with_lightness if light else fused, None)
    )
    assert choose_colour(folds, fused, ColourSetting()).lightness == lightness
