import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from edge_calibration.metrics import (
    Accuracy,
    balanced_weights,
    calibration_error,
    mcnemar,
    ranks,
    reliability,
    wilson_interval,
)


def test_accuracy_matches_scikit_learn():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(15), np.arange(15) + 2)
    truth = np.eye(15)[labels]
    scores = random.random(truth.shape) + 0.3 * truth
    expected = {f"top{k}": metrics.top_k_accuracy_score(labels, scores, k=k) for k in (1, 5, 10)}
    expected["mrr"] = metrics.label_ranking_average_precision_score(truth, scores)
    expected["macro"] = metrics.balanced_accuracy_score(labels, scores.argmax(axis=1))
    assert vars(Accuracy.of(scores, labels)) == pytest.approx(expected)


def test_ties_fall_to_the_earlier_class():
    assert ranks(np.tile([0, 0.5, 0.5, 0], (4, 1)), np.arange(4)).tolist() == [3, 1, 2, 4]


def test_an_absent_class_takes_no_weight():
    assert balanced_weights(np.array([0, 3, 3])).tolist() == [0.5, 0.25, 0.25]


def test_reliability_matches_scikit_learn():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.3, 1, 300)
    correct = random.random(300) < confidence
    found = [(each.accuracy, each.confidence) for each in reliability(confidence, correct)]
    np.testing.assert_allclose(np.transpose(found), calibration_curve(correct, confidence, n_bins=10))


def test_calibration_error_by_hand():
    bins = reliability(np.array([1.0, 0.9, 0.95, 0.0]), np.array([True, True, False, True]))
    assert calibration_error(bins) == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 1)


@pytest.mark.parametrize(("fixed", "broken"), [(1, 0), (5, 5), (12, 3), (0, 9), (700, 640)])
def test_mcnemar_is_the_exact_binomial_test(fixed, broken):
    assert mcnemar(fixed, broken) == pytest.approx(binomtest(fixed, fixed + broken).pvalue)


def test_methods_that_never_differ_are_equal():
    assert mcnemar(0, 0) == 1


@pytest.mark.parametrize(("right", "count"), [(0, 1), (10, 10), (45, 50), (300, 1000)])
def test_wilson_interval_matches_scipy(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right / count, count) == pytest.approx(tuple(expected), abs=1e-4)
