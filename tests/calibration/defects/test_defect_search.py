import numpy as np
import pytest

from edge_calibration.defects.characteristics import COLUMNS, normalise, ranges_of
from edge_calibration.defects.fitting import JOINED, LEARNED, PLAIN, choose_settings, fit_defects, fit_settings
from edge_calibration.defects.known import Known
from edge_calibration.defects.precision import mean_average_precision
from edge_calibration.defects.search import Searcher
from edge_galleries.arrays import pack, unpack
from edge_galleries.defect_settings import DefectSettings

FORMS = [PLAIN, DefectSettings("cosine"), LEARNED, JOINED]


def features(count=1, **columns):
    """Alike in everything but the named columns."""
    rows = np.ones((count, len(COLUMNS)), np.float32)
    for name, values in columns.items():
        rows[:, COLUMNS[name]] = values
    return rows


def store(sizes, signal=0.0, look_signal=0.0, copies=1, seed=0):
    """Noise in eight features and in the looks. The class shows only in a narrow band of hue range, or in one look."""
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    noise = [name for name in COLUMNS if name.startswith(("brightness", "saturation")) and "difference" not in name]
    columns = {name: random.uniform(0, 255, len(labels)) for name in noise}
    rows = features(len(labels), **columns, hue_range=signal * labels + random.random(len(labels)))
    looks = random.normal(size=(len(labels), 8))
    looks[:, 0] += look_signal * labels
    return Known(rows, looks.astype(np.float16), labels, np.arange(len(labels)))[np.arange(len(labels)).repeat(copies)]


def searcher(known, settings=PLAIN):
    return Searcher(settings, unpack(pack(fit_settings(known, settings))), known.features, known.labels)


def simple(rows, labels=None):
    return Known(rows, None, np.array(labels or [0] * len(rows)), np.arange(len(rows)))


def test_normalisation_uses_fixed_ranges_and_the_stores_own_for_size_and_edges():
    ranges = ranges_of(features(2, size=[100, 500], edges=[3, 13]))
    rows = features(2, size=[200, 9000], edges=8, brightness_mean=51, angle_mean=45, neighbour_distance=1)
    names = "size", "edges", "brightness_mean", "angle_mean", "neighbour_distance"
    scaled = normalise(rows, ranges)[:, [COLUMNS[name] for name in names]]
    assert scaled == pytest.approx(np.array([[0.25, 0.5, 0.2, 0.25, 0.5], [1, 0.5, 0.2, 0.25, 0.5]]))


@pytest.mark.parametrize("method", ["manhattan", "euclidean", "cosine", "jaccard"])
def test_a_hue_of_358_degrees_is_nearer_to_2_than_to_330(method):
    known = simple(features(3, hue_mean=[330, 180, 2]))
    matches = searcher(known, fit_defects(known, method)[0]).search(features(hue_mean=358), None, 3)[0].matches
    assert [match.row for match in matches] == [2, 0, 1]


def test_photos_and_groups_are_joined_into_parts():
    known = Known.of(features(5), None, list("bacab"), ["x", "y", "y", None, ""], ["1", "1", "2", "3", "4"])
    assert (known.labels.tolist(), known.groups.tolist()) == ([1, 0, 2, 0, 1], [0, 0, 0, 1, 2])


def test_a_rare_class_counts_as_much_as_a_common_one():
    known = simple(features(10, brightness_mean=[111] * 9 + [90]), [0] * 9 + [1])
    for count in (1, 10):
        found = searcher(known).search(features(brightness_mean=100), None, count)[0]
        assert (found.label, len(found.matches)) == (1, count)
        assert found.votes == pytest.approx(11**4 / (11**4 + 10**4), abs=1e-4)


def test_words_are_true_of_both_the_rarest_first_and_never_of_a_constant():
    rows = features(5, elongation=[9, 3, 1, 1, 1], contrast=[-0.3, -0.3, -0.3, -0.05, 0.3], direction=0.6)
    found = searcher(simple(rows)).search(features(elongation=7, contrast=-0.2, direction=0.6), None, 5)[0]
    thin, dark = "both long and thin", "both much darker than their surroundings"
    assert {match.row: match.alike for match in found.matches} == {
        0: [thin, dark],
        1: ["both elongated", dark],
        2: [dark],
        3: ["both darker than their surroundings"],
        4: [],
    }


def test_colour_is_named_across_zero_degrees_but_not_where_it_is_faint():
    rows = features(3, hue_mean=[355, 5, 120], saturation_mean=[200, 9, 200], brightness_mean=200)
    found = searcher(simple(rows)).search(features(hue_mean=8, saturation_mean=99, brightness_mean=99), None, 3)[0]
    assert {match.row: match.alike for match in found.matches} == {0: ["both red"], 1: [], 2: []}


@pytest.mark.parametrize(("signals", "expected"), [((3, 0), LEARNED), ((3, 8), LEARNED), ((0, 8), JOINED)])
def test_each_step_is_taken_only_for_a_gain(signals, expected):
    assert choose_settings(store([50, 50], *signals)) == expected


def test_noise_seldom_leaves_the_plain_form():
    assert sum(choose_settings(store([20, 20], seed=seed)) != PLAIN for seed in range(30)) <= 2


def test_copies_within_a_group_do_not_pass_for_skill():
    known = store([30, 30], copies=4)
    assert choose_settings(known) == PLAIN
    assert mean_average_precision(known).at[1] < 0.7
    assert mean_average_precision(known, "manhattan").at[1] < 0.7


def test_the_learned_metric_beats_the_plain_form_on_unseen_defects():
    known = store([60, 60, 60], signal=3)
    assert mean_average_precision(known, "manhattan").mean < 0.5
    assert mean_average_precision(known).mean > 0.95


def test_mean_average_precision_by_hand():
    rows = features(6, brightness_mean=[0, 1, 10, 100, 12, 200])
    known = Known(rows, None, np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 2, 3, 4]))
    precision = mean_average_precision(known, "manhattan")
    # First matches: 10, 10 and 12 for class 0, and 12 and 10 for class 1. Class 2 has no second group to find.
    assert precision.at[1] == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert precision.at[20] == pytest.approx(((1 / 4 + 1 / 4 + 2 / 5) / 3 + 1 / 5) / 2)
    assert (precision.queries, list(precision.by_class)) == (5, [0, 1])
    assert mean_average_precision(known[np.array([0, 1, 5])]) is None


@pytest.mark.parametrize("settings", FORMS)
def test_an_identical_defect_comes_first_even_with_a_wrong_label(settings):
    known = store([40, 40], 3, 8)
    known.labels[0] = 1
    for looks in (known.looks, None):
        found = searcher(known, settings).search(known.features, looks, 3)
        assert [each.matches[0].row for each in found] == list(range(80))
        assert [each.label for each in found] == known.labels.tolist()
        assert max(each.matches[0].distance for each in found) < 1e-4


def test_within_a_class_the_nearest_is_the_likest():
    known = simple(
        features(40, size=np.tile(2.0 ** np.arange(20), 2), hue_range=[0] * 20 + [9] * 20), [0] * 20 + [1] * 20
    )
    matches = searcher(known, LEARNED).search(features(size=1100, hue_range=9), None, 3)[0].matches
    assert [match.row for match in matches] == [30, 31, 29]


def test_a_class_of_three_is_found_in_a_store_too_large_to_learn_whole():
    known, fresh = store([1000, 1000, 3], signal=3), store([10, 10, 10], signal=3, seed=1)
    found = searcher(known, LEARNED).search(fresh.features, None, 1)
    assert np.mean([each.label for each in found] == fresh.labels) >= 0.9


@pytest.mark.parametrize("sizes", [[1], [2], [12], [1, 1], [3, 3, 3], [1, 9]])
def test_the_smallest_stores_answer_in_every_form(sizes):
    known = store(sizes, 3, 8)
    same = Known(features(len(known.labels)), 0 * known.looks, known.labels, known.groups)
    for each in (known, same):
        for settings in (choose_settings(each), *FORMS):
            search = searcher(each, settings).search
            found = search(features(size=77), known.looks[:1], 5)[0]
            assert len(found.matches) == min(5, sum(sizes))
            assert np.isfinite([found.votes, *(match.distance for match in found.matches)]).all()
            assert search(features(0), known.looks[:0], 5) == []
        assert (mean_average_precision(each) is None) == (max(sizes) == 1)
