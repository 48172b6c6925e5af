import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_calibration.splits import FOLDS, deal, plan_validation, sample_rows, steady_folds


def singles(sizes):
    return np.repeat(np.arange(len(sizes)), sizes), np.arange(sum(sizes))


# A group may hold several classes, as a part with a good face and a cracked one does.
PHOTOS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 24), st.booleans()), min_size=1, max_size=60)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(PHOTOS, st.booleans())
def test_no_plan_divides_a_group_loses_a_class_or_uses_a_held_out_photo(photos, use_marks):
    labels, groups, marked = (np.array(column) for column in zip(*photos, strict=True))
    labels = np.unique(labels, return_inverse=True)[1]
    plan = plan_validation(labels, groups, marked if use_marks else None)
    for fold in (*plan.folds, plan.held_out):
        assert not set(groups[fold.reference]) & set(groups[fold.queries])
        assert set(labels[fold.reference]) == set(labels)
    for fold in plan.folds:
        assert len(fold.queries)
        assert sorted([*fold.reference, *fold.queries]) == plan.held_out.reference.tolist()
    assert sorted([*plan.held_out.reference, *plan.held_out.queries]) == list(range(len(labels)))
    assert len(set(plan.queries)) == len(plan.queries)


@pytest.mark.parametrize(
    ("sizes", "held_out", "choosing"),
    [
        ([1], [0], [0]),
        ([1, 2], [0, 0], [0, 2]),
        ([3, 4], [1, 1], [2, 3]),
        ([5, 10, 50], [1, 2, 10], [4, 8, 40]),
        ([100, 1, 2, 3], [20, 0, 0, 1], [80, 0, 2, 2]),
    ],
)
def test_how_many_of_each_class_are_asked_about(sizes, held_out, choosing):
    labels, groups = singles(sizes)
    plan = plan_validation(labels, groups)
    assert np.bincount(labels[plan.held_out.queries], minlength=len(sizes)).tolist() == held_out
    assert np.bincount(labels[plan.queries], minlength=len(sizes)).tolist() == choosing


@pytest.mark.parametrize("group_sizes", [[50, 20, 5], [5, 50, 20, 20], [9, 8, 7, 6, 5]])
def test_a_class_of_few_parts_holds_out_its_smallest(group_sizes):
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    assert len(plan_validation(np.zeros_like(groups), groups).held_out.queries) == 5


def test_marked_photos_are_held_out_unless_their_part_is_also_unmarked():
    labels, groups = singles([6, 6])
    groups[1] = groups[0]
    marked = np.isin(np.arange(12), [0, 4, 10, 11])
    assert plan_validation(labels, groups, marked).held_out.queries.tolist() == [4, 10, 11]


def test_a_large_gallery_is_spared_some_folds():
    assert 1500 <= len(plan_validation(*singles([2000, 2000])).queries) < 3200


def test_every_hand_gets_its_share_of_every_class():
    labels, groups = singles([50, 10, 5])
    dealt = deal(labels, groups, FOLDS)
    assert [np.bincount(labels[dealt == hand]).tolist() for hand in range(FOLDS)] == [[10, 2, 1]] * FOLDS


@pytest.mark.parametrize(
    ("sizes", "count", "expected"),
    [([100, 100, 4], 40, [4, 18, 18]), ([3, 2], 100, [2, 3]), ([5] * 1000, 50, [5] * 10), ([9, 9], 4, [2, 2])],
)
def test_a_sample_is_as_even_as_the_classes_allow(sizes, count, expected):
    labels, groups = singles(sizes)
    assert sorted(np.unique(labels[sample_rows(labels, groups, count)], return_counts=True)[1]) == expected


def test_a_sample_takes_every_part_before_a_second_photo_of_any():
    groups = np.repeat(np.arange(10), [91] + [1] * 9)
    assert groups[sample_rows(np.zeros(100, int), groups, 10)].tolist() == list(range(10))


def hands_of(labels, groups, lots):
    nothing, hands = np.zeros(len(labels), bool), np.full(len(labels), -1)
    for fold in steady_folds(labels, groups, lots, nothing, nothing):
        assert set(labels[fold.reference]) == set(labels)
        assert not set(groups[fold.reference]) & set(groups[fold.queries])
        hands[fold.queries] = fold.queries[0]
    return hands


@pytest.mark.parametrize("seed", range(10))
def test_steady_folds_keep_groups_whole_and_every_class_to_fit_on(seed):
    random = np.random.default_rng(seed)
    labels, groups = (np.unique(random.integers(most, size=30), return_inverse=True)[1] for most in (8, 20))
    assert (hands_of(labels, groups, random.integers(2**32, size=30)) >= 0).any()


def test_an_edit_leaves_the_other_photos_in_their_steady_folds():
    labels, lots = np.repeat([0, 1, 2, 0, 3], [40, 7, 2, 3, 10]), np.random.default_rng(0).integers(2**32, size=62)
    before = hands_of(labels[:49], np.arange(49), lots[:49])
    assert (before >= 0).all()
    assert (hands_of(labels, np.arange(62), lots)[:49] == before).all()
