import numpy as np
import pytest
from scipy.stats import multivariate_t

from edge_calibration.colour import ClassColours, measure_colour, with_colour
from edge_galleries.settings import ColourSetting


@pytest.mark.parametrize("level", [0, 128, 255])
def test_grey_has_no_chroma(level):
    assert measure_colour(level, level, level) == pytest.approx((0, 0, np.log(level + 8)))


def test_exposure_moves_lightness_and_hardly_chroma():
    change = np.subtract(measure_colour(120, 144, 180), measure_colour(100, 120, 150))
    assert change == pytest.approx([0, 0, np.log(1.2)], abs=0.015)


def test_the_axes_are_red_and_blue():
    assert measure_colour(56, 56, 120)[:2] == pytest.approx((np.log(2), -np.log(2) / 2))
    assert measure_colour(120, 56, 56)[:2] == pytest.approx((0, np.log(2)))


@pytest.mark.parametrize(("lightness", "axes"), [(False, 2), (True, 3)])
def test_scores_are_student_likelihoods(lightness, axes):
    centres, spreads, queries = np.random.default_rng(0).uniform(0.1, 1, (3, 4, 3))
    laws = [multivariate_t(c[:axes], np.diag(s[:axes] ** 2), df=4) for c, s in zip(centres, spreads, strict=True)]
    expected = np.stack([law.pdf(queries[:, :axes]) for law in laws], axis=1)
    scores, _ = ClassColours(centres, spreads).compare(queries, lightness)
    np.testing.assert_allclose(scores, expected / expected.sum(axis=1, keepdims=True))


def test_a_class_of_one_photo_borrows_the_typical_spread():
    colours = np.random.default_rng(0).normal(1, 0.3, (2001, 3))
    fitted = ClassColours.fit(colours, np.repeat([0, 1], [2000, 1]))
    np.testing.assert_allclose(fitted.spreads, 0.3, rtol=0.05)
    np.testing.assert_allclose(fitted.centres, [[1, 1, 1], colours[-1]], atol=0.03)


def test_photos_of_exactly_one_colour_favour_no_class():
    scores, distances = ClassColours.fit(np.ones((6, 3)), np.array([0, 0, 0, 1, 1, 2])).compare(np.ones((1, 3)), True)
    assert scores[0] == pytest.approx([1 / 3] * 3)
    assert not distances.any()


@pytest.mark.parametrize(("weight", "expected"), [(0, 0.5), (0.5, 0.75), (1, 0.9)])
def test_colour_breaks_a_tie_by_its_weight(weight, expected):
    scores = with_colour(np.array([[0.5, 0.5]]), np.array([[0.9, 0.1]]), ColourSetting(weight))
    assert scores[0] == pytest.approx([expected, 1 - expected])


def test_colour_can_rescue_a_class_with_no_votes():
    assert with_colour(np.array([[1.0, 0]]), np.array([[1e-4, 1]]), ColourSetting()).argmax() == 1
