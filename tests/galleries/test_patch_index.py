import hnswlib
import numpy as np
import pytest

from edge_galleries import patch_index
from edge_galleries.arrays import unit
from edge_galleries.patch_index import PatchIndex


@pytest.fixture
def by_graph(monkeypatch):
    """However small the index is."""
    monkeypatch.setattr(patch_index, "_FEW_VALUES", 0)


def clustered(count, dim, spread, seed=0):
    """Twenty classes, one after another, as a gallery lists them."""
    centres = unit(np.random.default_rng(99).standard_normal((20, dim)))
    noise = np.random.default_rng(seed).standard_normal((count, dim)) / np.sqrt(dim)
    return unit(centres[np.arange(count) * 20 // count] + spread * noise)


@pytest.mark.parametrize(("dim", "spread"), [(16, 1.0), (16, 0.05), (64, 0.7), (128, 0.7)])
def test_finds_what_exact_search_finds(dim, spread, by_graph):
    vectors, queries = clustered(3000, dim, spread), clustered(100, dim, spread, seed=1)
    rows, similarities = PatchIndex.build(vectors).search(queries, 15)
    exact = queries @ vectors.T
    nearest = np.argsort(-exact, axis=1)[:, :15]
    assert np.mean([np.isin(found, true) for found, true in zip(rows, nearest, strict=True)]) >= 0.98
    np.testing.assert_allclose(similarities, np.take_along_axis(exact, rows, axis=1), atol=1e-3)
    assert (np.diff(similarities) <= 0).all()


@pytest.mark.parametrize("dim", [16, 64])
@pytest.mark.parametrize(("looks", "copies"), [(1, 2000), (4, 1000), (20, 200), (200, 20)])
def test_equal_vectors_do_not_cut_the_graph_into_islands(dim, looks, copies, by_graph):
    distinct = clustered(looks, dim, 1.0)
    rows, _ = PatchIndex.build(np.repeat(distinct, copies, axis=0)).search(distinct, 15)
    assert np.mean(rows // copies == np.arange(looks)[:, None]) >= 0.98


# In the last case some searches end short of the best patch without stalling, which the exact fallback cannot see.
@pytest.mark.parametrize(
    ("dim", "grain", "recall"), [(16, 0, 0.95), (16, 0.01, 0.95), (64, 0, 0.95), (64, 0.001, 0.87)]
)
def test_a_plain_surface_does_not_hide_the_other_patches(dim, grain, recall, by_graph):
    varied, queries = clustered(300, dim, 1.0), clustered(200, dim, 1.0, seed=1)
    vectors = np.concatenate([varied, unit(varied[0] + np.random.default_rng(0).normal(0, grain, (3000, dim)))])
    index = PatchIndex.build(vectors)
    rows, similarities = index.search(queries, 1)
    exact = queries @ vectors.T
    np.testing.assert_allclose(similarities, np.take_along_axis(exact, rows, axis=1), atol=1e-3)
    assert np.mean(similarities[:, 0] > exact.max(axis=1) - 1e-3) >= recall


@pytest.mark.parametrize(("size", "copies"), [(17, 1), (239, 1), (241, 1), (3001, 1), (3, 500)])
def test_a_small_index_misses_nothing(size, copies):
    vectors = np.repeat(clustered(size, 16, 1.0), copies, axis=0)
    queries = np.concatenate([clustered(200, 16, 1.0, seed=1), vectors[:1], -vectors[:1]])
    rows, similarities = PatchIndex.build(vectors).search(queries, 15)
    exact = queries @ vectors.T
    np.testing.assert_allclose(similarities, -np.sort(-exact)[:, :15], atol=1e-3)
    np.testing.assert_allclose(similarities, np.take_along_axis(exact, rows, axis=1), atol=1e-3)
    assert all(len(set(found)) == 15 for found in rows)


@pytest.mark.parametrize("count", [1, 2, 14, 15])
def test_an_index_of_few_patches_gives_them_all(count):
    index = PatchIndex.build(clustered(count, 16, 1.0))
    assert len(index) == count
    assert sorted(index.search(clustered(1, 16, 1.0, seed=1), 15)[0][0]) == list(range(count))


@pytest.mark.parametrize("count", [1, 500])
def test_a_stored_index_and_a_rebuilt_one_answer_alike(count, tmp_path, by_graph):
    vectors, queries = clustered(count, 16, 1.0), clustered(40, 16, 1.0, seed=1)
    stored = PatchIndex.load(tmp_path / "index", 16, PatchIndex.build(vectors).save(tmp_path / "index"))
    np.testing.assert_array_equal(stored.search(queries, 15), PatchIndex.build(vectors).search(queries, 15))


def test_a_graph_without_links_is_searched_exactly(by_graph):
    vectors, queries = clustered(100, 16, 1.0), clustered(10, 16, 1.0, seed=1)
    graph = hnswlib.Index("l2", 16)
    graph.init_index(100)
    graph.add_items(vectors[::-1], np.arange(100)[::-1])
    state = graph.__getstate__()[0]
    state["data_level0"].reshape(100, -1)[:, : state["offset_data"]] = 0
    rows, _ = PatchIndex(hnswlib.Index(state)).search(queries, 3)
    np.testing.assert_array_equal(rows, np.argsort(-queries @ vectors.T, axis=1)[:, :3])
