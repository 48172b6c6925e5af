import numpy as np
import pytest

from edge_calibration.cells import CellIndex
from edge_galleries.arrays import unit


def clustered(count, dim, seed):
    random, centres = np.random.default_rng(seed), np.random.default_rng(9).standard_normal((30, dim))
    return unit(centres[random.integers(30, size=count)] + 0.6 * random.standard_normal((count, dim)))


@pytest.mark.parametrize(
    ("count", "dim", "recall"), [(1, 16, 1), (9, 16, 1), (2000, 16, 1), (9000, 16, 0.96), (9000, 64, 0.96)]
)
def test_finds_what_exact_search_finds(count, dim, recall):
    vectors, queries = clustered(count, dim, 0), clustered(200, dim, 1)
    rows, similarities = CellIndex.build(vectors).search(queries, 15)
    exact = queries @ vectors.T
    np.testing.assert_allclose(similarities, np.take_along_axis(exact, rows, axis=1), atol=1e-4)
    assert np.mean(similarities >= np.sort(exact)[:, [-min(15, count)]] - 1e-4) >= recall
    assert (np.diff(similarities) <= 0).all()
    assert (np.diff(np.sort(rows)) > 0).all()


def test_a_plain_surface_does_not_hide_the_other_patches():
    varied = clustered(40, 16, 0)
    rows, _ = CellIndex.build(np.concatenate([varied, np.repeat(varied[:1], 5000, axis=0)])).search(varied[1:], 15)
    assert rows[:, 0].tolist() == list(range(1, 40))


def test_looks_in_more_cells_where_patches_form_no_clusters():
    vectors, queries = np.split(unit(np.random.default_rng(0).standard_normal((20_200, 16))), [20_000])
    index = CellIndex.build(vectors)
    assert np.mean(index.search(queries, 15)[1] >= np.sort(queries @ vectors.T)[:, [-15]] - 1e-4) >= 0.96
    assert index.probes > 2 * CellIndex.build(clustered(20_000, 16, 0)).probes
