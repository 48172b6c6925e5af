from types import SimpleNamespace

import numpy as np

from edge_calibration.findings import SlipThrough, slip_through, suspects


def test_a_class_slips_through_where_another_is_within_the_threshold():
    distances = np.array([[0.5, 1.2, 9], [0.5, 3, 9], [4, 0.5, 9], [9, 9, 0.5]])
    found = slip_through([SimpleNamespace(distances=distances)], np.array([0, 0, 1, 2]), threshold=2)
    assert found == [SlipThrough(0, 0.5, 1), SlipThrough(1, 0, None), SlipThrough(2, 0, None)]


def test_suspects_are_the_wrong_answers_with_the_surest_first():
    scores = np.array([[0.9, 0.1], [0.4, 0.6], [0.05, 0.95]])
    found = suspects([SimpleNamespace(scores=scores)], np.array([0, 0, 0]), np.array([7, 8, 9]))
    assert [(each.row, each.looks_like) for each in found] == [(9, 1), (8, 1)]
