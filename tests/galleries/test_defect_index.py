import numpy as np
import pytest
from scipy.spatial.distance import cdist

from edge_galleries.defect_index import DefectIndex

REFERENCES = {
    "manhattan": lambda points, point: cdist(points, [point], "cityblock")[:, 0],
    "euclidean": lambda points, point: cdist(points, [point])[:, 0],
    "cosine": lambda points, point: cdist(points, [point], "cosine")[:, 0],
    "jaccard": lambda points, point: 1 - np.minimum(points, point).sum(1) / np.maximum(points, point).sum(1),
}


@pytest.mark.parametrize(
    ("distance", "expected"), [("manhattan", 0.2), ("euclidean", 0.02**0.5), ("cosine", 0.04), ("jaccard", 0.25)]
)
def test_distances_by_hand(distance, expected):
    rows, distances = DefectIndex(np.array([[0.3, 0.4], [0.4, 0.3]]), distance).nearest(np.array([0.4, 0.3]), 5)
    assert rows.tolist() == [1, 0]
    assert distances == pytest.approx([0, expected], abs=1e-6)


@pytest.mark.parametrize("distance", REFERENCES)
def test_search_is_exact_with_rows_left_out_and_stretched(distance):
    random = np.random.default_rng(0)
    points, left_out = random.random((9000, 42), np.float32), random.random(9000) < 0.3
    index, stretch = DefectIndex(points, distance), random.uniform(1, 3, 9000).astype(np.float32)
    for point in random.random((5, 42), np.float32):
        expected = np.where(left_out, np.inf, REFERENCES[distance](points, point) * stretch)
        rows, distances = index.nearest(point, 20, left_out, stretch)
        assert rows.tolist() == expected.argsort()[:20].tolist()
        assert distances == pytest.approx(expected[rows], rel=1e-4)


@pytest.mark.parametrize("distance", REFERENCES)
def test_a_copy_comes_before_near_copies_and_nothing_left_out_comes_at_all(distance):
    points = 0.9 + 1e-4 * np.random.default_rng(0).random((20, 42), np.float32)
    index = DefectIndex(points, distance)
    assert [index.nearest(point, 1)[0][0] for point in points] == list(range(20))
    assert index.nearest(points[0], 5, np.arange(20) != 7)[0].tolist() == [7]
