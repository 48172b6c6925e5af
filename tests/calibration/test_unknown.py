import numpy as np
import pytest
from scipy.spatial.distance import cdist

from calibration.synthetic import gallery
from edge_calibration.features import Features, Gallery
from edge_calibration.unknown import (
    Neighbourhoods,
    class_spacings,
    has_measured_spacings,
    strays,
    unknown_threshold,
    with_colour_distance,
)


def on_a_circle(degrees, labels, groups):
    wholes = np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)
    features = [Features(whole, whole[None], np.zeros(1, int), np.zeros(3)) for whole in wholes]
    return Gallery(features, np.array(labels), np.array(groups))


def test_distances_match_exact_search():
    photos = gallery([5, 1, 8])[np.random.default_rng(0).permutation(14)]
    queries, spacings = gallery([2, 2], seed=1).wholes, np.array([0.1, 0.2, 0.4])
    exact = np.stack([cdist(queries, photos.wholes[photos.labels == c], "cosine").min(axis=1) for c in range(3)], 1)
    found = Neighbourhoods(photos.wholes, photos.labels, spacings).distances(queries)
    np.testing.assert_allclose(found, exact / spacings, atol=1e-4)


@pytest.mark.parametrize(
    ("degrees", "labels", "groups", "spacings", "measured"),
    [
        ([0, 60], [0, 0], [0, 1], [0.5], True),
        ([0, 0, 60, 60], [0, 0, 0, 0], [0, 0, 1, 1], [0.5], True),
        ([0, 60, 180, 270], [0, 0, 1, 1], [0, 1, 2, 3], np.sqrt([0.5 * 0.75, 1 * 0.75]), True),
        ([0, 60, 180], [0, 0, 1], [0, 1, 2], [0.5, 0.5], True),
        ([0, 0], [0, 0], [0, 1], [0.005], True),
        ([0, 60], [0, 0], [0, 0], [0.2], False),
        ([0, 90], [0, 1], [0, 1], [0.5, 0.5], False),
    ],
)
def test_spacings_by_hand(degrees, labels, groups, spacings, measured):
    photos = on_a_circle(degrees, labels, groups)
    assert class_spacings(photos) == pytest.approx(spacings)
    assert has_measured_spacings(photos) is measured


@pytest.mark.parametrize("rate", [0.005, 0.02, 0.1])
@pytest.mark.parametrize("count", [8, 30, 60, 500])
def test_the_threshold_flags_about_the_share_asked_for(rate, count):
    random = np.random.default_rng(0)
    thresholds = [unknown_threshold(known, rate) for known in random.lognormal(0, 0.3, (500, count))]
    fresh = np.sort(random.lognormal(0, 0.3, 100_000))
    assert 1 - np.searchsorted(fresh, thresholds).mean() / len(fresh) == pytest.approx(rate, rel=0.3)


@pytest.mark.parametrize(
    ("far", "groups", "found"),
    [
        ([1.9], [20], []),
        ([9], [20], [9]),
        ([9, 8, 1], [20, 20, 20], [9, 8]),  # The tiles of one photo.
        ([7, 9, 8, 6], [20, 21, 22, 23], [9]),  # A fifth look is variety.
    ],
)
def test_only_a_few_parts_far_beyond_the_rest_are_strays(far, groups, found):
    distances = np.array([*np.linspace(0.8, 1.1, 20), *far])
    assert distances[strays(distances, np.array([*range(20), *groups]))].tolist() == found


def test_only_a_colour_far_from_the_class_adds_distance():
    assert with_colour_distance(np.ones(3), np.array([0, 3, 7])).tolist() == [1, 1, 5]
