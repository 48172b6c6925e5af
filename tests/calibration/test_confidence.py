import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from edge_calibration.confidence import confidence, confidence_cues, fit_confidence


def test_cues_by_hand():
    cues = confidence_cues(np.array([[0.2, 0.8], [1, 0]]), np.array([[9, 2], [0, 9]]), np.array([10, 30]))
    np.testing.assert_allclose(cues, [[1, *np.log([4, 2, 1.5])], [1, *np.log([999, 0.5, 0.5])]])


@pytest.mark.parametrize(("logit", "expected"), [(0, 0.5), (np.log(3), 0.75), (-1e4, 0), (1e4, 1)])
def test_the_map_is_logistic(logit, expected):
    assert confidence(np.array([[logit]]), (1.0,)) == pytest.approx([expected])


@pytest.mark.parametrize("truth", [(1, 1.5, -1, 0.5), (-2, 0.2, 0.5, 0)])
def test_many_answers_give_the_weights_of_scikit_learn(truth):
    random = np.random.default_rng(0)
    cues = np.column_stack([np.ones(5000), random.standard_normal((5000, 3))])
    correct = random.random(5000) < 1 / (1 + np.exp(-cues @ truth))
    expected = LogisticRegression(C=1e6, fit_intercept=False).fit(cues, correct).coef_[0]
    assert fit_confidence(cues, correct) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("count", [4, 10, 1000])
@pytest.mark.parametrize("right", [True, False])
def test_an_unbroken_run_follows_the_rule_of_succession(count, right):
    cues = np.tile([1, 6.9, -0.7, 0], (count, 1))
    chance = confidence(cues, fit_confidence(cues, np.full(count, right)))[0]
    assert (1 - chance if right else chance) == pytest.approx(1 / (count + 2), rel=0.25)
