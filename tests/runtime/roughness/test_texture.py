import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data
from skimage.feature import local_binary_pattern

from edge_runtime.roughness.texture import FAMILIES, texture_features
from texture_reference import reference_features

IMAGES = {
    "gravel": data.gravel(),
    "odd sizes": data.brick()[:101, :77].copy(),
    "faint": (data.grass()[:64, :90] // 32 + 120),
    "extremes": np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (40, 41)),
}


def families(features):
    return dict(zip(FAMILIES, np.split(features, np.cumsum(list(FAMILIES.values()))[:-1]), strict=True))


@pytest.fixture(params=IMAGES)
def image(request):
    return IMAGES[request.param]


def test_counts_and_directions_equal_scikit_images(image):
    ours, theirs = families(texture_features(image)), families(reference_features(image))
    for name in ("co_occurrence", "grey_difference", "first_order"):
        assert ours[name] == pytest.approx(theirs[name], rel=1e-4, abs=1e-6), name
    assert ours["tamura"] == pytest.approx(theirs["tamura"], rel=1e-5, abs=1e-3)  # OpenCV's angles are approximate.


def test_the_wavelet_equals_pywavelets_inside_the_border(image):
    low, details = pywt.dwt2(image.astype(float), "bior2.2", "zero")
    # Coefficient k is centred on pixel 2k - 2 in the low band, and on the next in the high band.
    lows, highs = ([slice(first, (side + 1) // 2) for side in image.shape] for first in (2, 1))
    places = (highs[0], lows[1]), (lows[0], highs[1]), tuple(highs)
    sizes = np.abs(np.concatenate([band[place].ravel() for band, place in zip(details, places, strict=True)]))
    expected = low[tuple(lows)].mean(), low[tuple(lows)].std(), sizes.mean(), sizes.std()
    assert families(texture_features(image))["wavelet"] == pytest.approx(expected, rel=1e-5)


def test_binary_patterns_equal_scikit_images_on_the_3x3_ring(image):
    # Its circle passes through pixels only on the axes at radius 1, and on the diagonals at radius √2.
    axes, diagonals = (local_binary_pattern(image, 8, radius).astype(int)[1:-1, 1:-1] for radius in (1, 2**0.5))
    rings = [f"{code:08b}" for code in (axes & 0b01010101 | diagonals & 0b10101010).ravel()]
    bins = [ring.count("1") if (ring + ring[0]).count("01") <= 1 else 9 for ring in rings]
    assert families(texture_features(image))["lbp"] == pytest.approx(np.bincount(bins, minlength=10) / len(bins))


def test_upright_stripes_worked_by_hand():
    found = families(texture_features(np.tile(np.array([10, 13], np.uint8), (9, 5))[:, :9].copy()))
    contrast, inverse_difference, energy, correlation = found["co_occurrence"].reshape(4, 4)
    assert contrast.tolist() == [9, 9, 0, 9]
    assert inverse_difference.tolist() == [0.25, 0.25, 1, 0.25]
    assert energy == pytest.approx([0.5, 0.5, (25 + 16) / 81, 0.5])
    assert correlation == pytest.approx([-1, -1, 1, -1])
    assert found["grey_difference"] == pytest.approx([3 / 255, 0, 3 / 255, 0.5, 1, 0.5])
    assert found["lbp"][[8, 9]] == pytest.approx([3 / 7, 4 / 7])


def test_a_ramp_has_one_direction():
    directions = families(texture_features(np.add.outer(np.arange(20), np.arange(20)).astype(np.uint8)))["tamura"][2:]
    assert directions.tolist() == np.eye(30)[7].tolist()  # 45°


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(8, 70), st.integers(8, 70), st.integers(0, 255), st.sampled_from([0, 0, 1, 255]))
def test_any_image_even_a_flat_one_gives_71_finite_values(height, width, level, swing):
    image = (level + np.random.default_rng(level).integers(-swing, swing + 1, (height, width))).clip(0, 255)
    features = texture_features(image.astype(np.uint8))
    assert features.shape == (71,)
    assert np.isfinite(features).all()
