import numpy as np
import pytest

from edge_calibration.selection import Judge

LABELS = np.arange(100) % 2
JUDGE = Judge(LABELS, np.arange(100))


def wrong_on(rows):
    scores = np.eye(2)[LABELS]
    scores[list(rows)] = 1 - scores[list(rows)]
    return scores


@pytest.mark.parametrize(
    ("mistakes", "chosen"),
    [([20], 0), ([20, 20], 0), ([20, 18], 0), ([20, 40], 0), ([20, 10], 1), ([20, 10, 2, 5], 2), ([20, 5, 5], 1)],
)
def test_the_simplest_stays_unless_beaten_beyond_noise(mistakes, chosen):
    assert JUDGE.choose(wrong_on(range(count)) for count in mistakes) == chosen


@pytest.mark.parametrize("photos_in_a_group", [10, 100])
def test_a_gain_on_one_part_is_one_observation(photos_in_a_group):
    judge = Judge(LABELS, np.arange(100) // photos_in_a_group)
    assert judge.choose([wrong_on(range(10)), wrong_on([])]) == 0


def test_a_rare_class_counts_as_much_as_a_common_one():
    judge = Judge(np.repeat([0, 1], [99, 1]), np.arange(100))
    assert judge.mean(judge.merits(np.tile([1, 0], (100, 1)))) == pytest.approx((1 + 1 / 2) / 2)


@pytest.mark.parametrize(("mistakes", "expected"), [(0, False), (2, False), (10, True)])
def test_room_to_improve(mistakes, expected):
    assert JUDGE.can_improve(wrong_on(range(mistakes))) is expected


@pytest.mark.parametrize(
    ("scores", "expected"), [(np.full((100, 2), 0.5), False), (wrong_on(range(45)), False), (wrong_on(range(30)), True)]
)
def test_beating_chance(scores, expected):
    assert JUDGE.beats_chance(scores) is expected
