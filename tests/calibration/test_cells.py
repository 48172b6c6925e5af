import numpy as np
import pytest

from edge_calibration.cells import CellIndex
from edge_galleries.arrays import unit


def clustered(count, dim, seed):
    random, centres = np.random.default_rng(seed), np.random.default_rng(9).standard_normal((30, dim))
    return unit(centres[random.integers(30, size=count)] + 0.6 * random.standard_normal((count, dim)))


@pytest.mark.parametrize(
    ("count", "dim", "recall"), [(1, 16, 1), (9, 16, 1), (2000, 16, 1), (9000, 16, 0.97), (9000, 64, 0.97)]
)
def test_finds_what_exact_search_finds(count, dim, recall):
    vectors, queries = clustered(count, dim, 0), clustered(200, dim, 1)
    rows, similarities = CellIndex(vectors).search(queries, 15)
    exact = queries @ vectors.T
    np.testing.assert_allclose(similarities, np.take_along_axis(exact, rows, axis=1), atol=1e-5)
    assert np.mean(similarities >= np.sort(exact)[:, [-min(15, count)]] - 1e-5) >= recall
    assert (np.diff(similarities) <= 0).all()
    assert (np.diff(np.sort(rows)) > 0).all()


def test_a_plain_surface_does_not_hide_the_other_patches():
    varied = clustered(40, 16, 0)
    rows, _ = CellIndex(np.concatenate([varied, np.repeat(varied[:1], 5000, axis=0)])).search(varied[1:], 15)
    assert rows[:, 0].tolist() == list(range(1, 40))
