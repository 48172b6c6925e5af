import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from edge_calibration.projection import CANDIDATES, Scatter
from edge_galleries.settings import ProjectionSetting


def cloud(sizes, dim):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = random.standard_normal((len(labels), dim)) * np.linspace(0.05, 0.4, dim)
    return (random.standard_normal((len(sizes), dim))[labels] + noise).astype(np.float32), labels


@pytest.mark.parametrize("shrinkage", [0.2, 0.6, 0.9])
def test_discriminants_match_scikit_learn(shrinkage):
    vectors, labels = cloud([50] * 4, 24)
    # Only the lsqr solver shrinks the spread within classes alone. Its class weights differ along the discriminants.
    weights = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(vectors, labels).coef_
    matrix = Scatter(vectors, labels).projection(ProjectionSetting("lda", shrinkage)).matrix
    assert subspace_angles(matrix[:, :3], (weights[1:] - weights[0]).T).max() < 1e-3


def test_principal_components_match_scikit_learn():
    vectors, labels = cloud([50] * 4, 80)
    matrix = Scatter(vectors, labels).projection(ProjectionSetting("pca")).matrix
    expected = PCA(64, svd_solver="full").fit(vectors).components_
    assert np.abs(np.diag(expected @ matrix)) == pytest.approx(1, abs=1e-3)


def test_more_copies_of_a_class_change_nothing():
    vectors, labels = cloud([20, 20], 24)
    rows = np.concatenate([np.arange(40), np.tile(np.arange(20), 9)])
    even, uneven = Scatter(vectors, labels), Scatter(vectors[rows], labels[rows])
    np.testing.assert_allclose(uneven.centre, even.centre, atol=1e-5)
    np.testing.assert_allclose(uneven.within, even.within, atol=1e-5)


@pytest.mark.parametrize("setting", CANDIDATES)
@pytest.mark.parametrize(
    ("sizes", "dim", "lda_width"),
    [([9], 24, 16), ([1, 1], 24, 16), ([2, 30], 4, 4), ([3] * 30, 80, 29), ([2] * 200, 140, 128), ([2] * 50, 8, 8)],
)
def test_any_gallery_projects_to_few_dimensions_and_unit_length(setting, sizes, dim, lda_width):
    vectors, labels = cloud(sizes, dim)
    projected = Scatter(vectors, labels).projection(setting)(vectors)
    assert projected.shape[1] == (lda_width if setting.method == "lda" else min(dim, 64))
    assert projected.dtype == np.float32
    assert np.linalg.norm(projected, axis=1) == pytest.approx(1, abs=1e-5)
