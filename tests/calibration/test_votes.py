import numpy as np
import pytest

from calibration.synthetic import WINDOW_SCALES, gallery
from edge_calibration.patches import distinct, gallery_patches
from edge_calibration.votes import PatchVotes, soft_votes, window_scatter
from edge_galleries.arrays import unit
from edge_galleries.patch_index import PatchIndex
from edge_galleries.settings import ProjectionSetting, VoteSetting


def votes_of(photos, merge=0):
    projection = window_scatter(photos).projection(ProjectionSetting())
    patches = gallery_patches(projection, photos.features.__getitem__, photos.labels, merge)
    return PatchVotes.build(projection, patches, photos.labels, PatchIndex.build)


def test_equations_6_and_7_by_hand():
    similarities = np.log([[3, 1], [1, 1], [4, 1]]) / 20
    scores = soft_votes(similarities, np.array([[0, 1], [1, 1], [2, 0]]), np.array([0, 0, 1]), np.full(3, 5), 20)
    np.testing.assert_allclose(scores, [[0.375, 0.625, 0], [0.2, 0, 0.8]])


def test_a_rare_class_counts_as_much_as_a_common_one():
    scores = soft_votes(np.ones((1, 4)), np.array([[0, 0, 0, 1]]), np.array([0]), np.array([300, 100]), 20)
    assert scores[0] == pytest.approx([0.5, 0.5])


def test_scores_match_the_paper_with_exact_search():
    photos, queries = gallery([10] * 3, noise=3), gallery([2] * 3, noise=3, seed=1).features
    votes = votes_of(photos)
    expected = np.zeros((len(queries), 3, 3))
    for scale in range(3):
        own = scale == WINDOW_SCALES
        patches = votes.projection(np.concatenate([each.windows[own] for each in photos.features]))
        labels = np.repeat(photos.labels, own.sum())
        for row, query in enumerate(queries):
            for similar in votes.projection(query.windows[own]) @ patches.T:
                nearest = np.argsort(-similar)[:15]
                raised = np.exp(20 * similar[nearest])
                np.add.at(expected[row, scale], labels[nearest], raised / raised.sum() / own.sum())
    scores = votes.scores(queries, VoteSetting())
    np.testing.assert_allclose(scores[:, 0], expected[:, 0], atol=3e-3)
    np.testing.assert_allclose(scores[:, 1], expected.mean(axis=1), atol=3e-3)


def test_each_window_of_a_gallery_photo_matches_itself():
    photos = gallery([4, 4])
    matches = votes_of(photos).matches(photos.features[5])
    assert [(each.window, each.photo, each.photo_window) for each in matches] == [(n, 5, n) for n in range(4)]
    assert [each.similarity for each in matches] == pytest.approx([1] * 4, abs=1e-4)


@pytest.mark.parametrize("merge", [0.005, 0.05, 0.5])
def test_merged_patches_cover_all_the_others_and_not_each_other(merge):
    vectors = unit(np.random.default_rng(0).standard_normal((400, 3)))
    rows, counts = distinct(vectors, merge)
    distances = 1 - vectors @ vectors[rows].T
    assert distances.min(axis=1).max() < merge + 1e-6
    assert distances[rows][~np.eye(len(rows), dtype=bool)].min() > merge - 1e-6
    assert counts.sum() == 400 > len(rows)


def test_a_merged_patch_votes_for_all_that_it_stands_for():
    photos, queries = gallery([2, 1], noise=3), gallery([9] * 2, noise=3, seed=1, patterns=[5, 6]).features
    repeated = photos[np.array([0, 0, 0, 0, 1, 2, 2])]  # So few that every patch is a neighbour.
    full, merged = votes_of(repeated), votes_of(repeated, 1e-5)
    assert [len(each) for each in merged.origins] == [3, 3, 6]
    setting = VoteSetting(alpha=2)
    np.testing.assert_allclose(merged.scores(queries, setting), full.scores(queries, setting), atol=1e-3)


def test_equal_patches_of_two_classes_are_both_kept():
    photos = gallery([1, 1])
    photos.features[1] = photos.features[0]
    assert votes_of(photos, 0.05).scores(photos.features[:1], VoteSetting()) == pytest.approx(0.5, abs=0.01)
