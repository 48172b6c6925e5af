import math

import numpy as np
import pytest
from sklearn.cluster import KMeans

from edge_galleries.arrays import unit
from edge_galleries.prototypes import PrototypeBank, cluster

COUNTS = [1, 2, 3, 5, 10]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("max", 0.8), ("mean", 0.7), ("log-mean-exp", math.log((math.exp(6) + math.exp(8)) / 2) / 10)],
)
def test_equation_11_by_hand(rule, expected):
    bank = PrototypeBank(np.array([[1.0, 0], [0, 1], [-1, 0]]), np.array([2, 1]))
    assert bank.similarities(np.array([[0.6, 0.8]]), rule, 10)[0] == pytest.approx([expected, -0.6])


def test_one_prototype_is_the_direction_of_the_mean():
    bank = PrototypeBank.build(np.array([[1.0, 0], [-1, 0], [0, 1]]), np.array([1, 0, 1]), 1)
    np.testing.assert_allclose(bank.vectors, [[-1, 0], [0.5**0.5, 0.5**0.5]], atol=1e-6)


@pytest.mark.parametrize("count", COUNTS)
def test_equation_9_is_as_low_as_scikit_learn_gets_it(count):
    points = np.repeat(np.eye(12)[:count], 20, axis=0) + np.random.default_rng(0).normal(0, 0.01, (20 * count, 12))
    cost = np.square(points[:, None] - cluster(points, count)).sum(axis=2).min(axis=1).sum()
    assert cost == pytest.approx(KMeans(count, n_init=3, random_state=0).fit(points).inertia_)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("rule", ["max", "mean", "log-mean-exp"])
def test_small_and_repetitive_classes_get_a_prototype_for_each_distinct_photo(count, rule):
    labels = np.repeat(np.arange(4), [1, 2, 30, 6])
    vectors = unit(np.eye(8)[labels] + np.random.default_rng(0).normal(0, 0.1, (len(labels), 8)))
    vectors[labels == 3] = vectors[-1]
    bank = PrototypeBank.build(vectors, labels, count)
    assert bank.counts.tolist() == [1, min(2, count), count, 1]
    assert np.linalg.norm(bank.vectors, axis=1) == pytest.approx(1)
    assert (bank.similarities(vectors, rule, 10).argmax(axis=1) == labels).all()
