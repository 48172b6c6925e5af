import cv2
import numpy as np
import pytest

from edge_galleries.manifest import Layout
from edge_runtime.anomaly.heat import Heat, heats_of
from edge_runtime.anomaly.outlines import find_regions
from edge_runtime.canvas import Canvas


def painted(regions, shape):
    mask = np.zeros(shape, bool)
    for region in regions:
        x, y, width, height = region.box
        mask[y : y + height, x : x + width] |= region.mask > 0
    return mask


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize("colour", [(40, 40, 40), (220, 220, 220), (60, 120, 180)])
def test_an_outline_follows_the_pixels_and_not_the_cells(colour):
    frame = np.random.default_rng(0).normal(120, 4, (200, 300, 3)).astype(np.uint8)
    true = cv2.ellipse(np.zeros((200, 300), np.uint8), (150, 110), (22, 7), 30, 0, 360, 1, -1) > 0
    frame[true] = colour
    cells = np.full((10, 15), 0.4, np.float32)
    cells[4:7, 6:9] = 1.6
    (region,) = find_regions([Heat((0, 0, 300, 200), cells)], frame)
    assert overlap(painted([region], true.shape), true) > 0.8
    assert region.anomaly == 1.6


def test_a_large_outline_comes_back_to_the_frames_own_pixels():
    frame, cells = np.full((1500, 2000), 120, np.uint8), np.full((10, 10), 0.4, np.float32)
    true = cv2.ellipse(np.zeros_like(frame), (1100, 650), (300, 120), 30, 0, 360, 1, -1) > 0
    frame[true], cells[2:7, 3:8] = 30, 1.6
    (region,) = find_regions([Heat((0, 0, 2000, 1500), cells)], frame)
    assert overlap(painted([region], true.shape), true) > 0.97
    assert all(edge.any() for edge in (*region.mask[[0, -1]], *region.mask.T[[0, -1]]))


def test_a_defect_that_warms_every_cell_is_still_outlined_alone():
    frame, cells = np.full((200, 200), 120, np.uint8), np.full((10, 10), 1.2, np.float32)
    frame[45:55, 65:75], cells[2, 3] = 20, 4
    (region,) = find_regions([Heat((0, 0, 200, 200), cells)], frame)
    assert np.abs(np.subtract(region.box, (65, 45, 10, 10))).max() <= 2


def test_a_defect_on_the_seam_of_two_tiles_is_one_region():
    left, right = np.full((2, 5, 5), 0.3, np.float32)
    left[2, -1], right[2, 0] = 1.5, 2
    heats = [Heat((50, 20, 100, 100), left), Heat((150, 20, 100, 100), right)]
    (region,) = find_regions(heats, np.full((140, 300), 90, np.uint8))
    x, y, width, height = region.box
    assert x < 140 < 160 < x + width
    assert y < 70 < y + height
    assert region.anomaly == 2


@pytest.mark.parametrize("seed", range(40))
def test_there_is_a_region_within_the_frame_just_when_a_cell_is_over_the_threshold(seed):
    random = np.random.default_rng(seed)
    size = tuple(np.exp(random.uniform(2.8, 6.5, 2)).astype(int).tolist())
    frame = random.integers(0, 256, size, np.uint8)
    canvas, anomaly = Canvas.of(frame, [(48, 64)]), float(random.choice([0.9, 1.0, 1.0001, 1.3, 9]))
    distances = random.random((len(canvas.tiles()), 6, 8)) ** random.choice([0.05, 1, 20])
    regions = find_regions(heats_of(canvas, distances, anomaly), frame)
    assert [region.anomaly for region in regions[:1]] == ([anomaly] if anomaly > 1 else [])
    for region in regions:
        x, y, width, height = region.box
        assert region.mask.shape == frame[y : y + height, x : x + width].shape == (height, width)
        assert all(edge.any() for edge in (*region.mask[[0, -1]], *region.mask.T[[0, -1]]))


def test_heat_lies_where_its_tile_is_in_the_frame():
    canvas = Canvas(np.zeros((10, 15, 3), np.uint8), Layout(0, (10, 10), 1, 2), (100, 150), (7, 3))
    heats = heats_of(canvas, np.array([[[0.1]], [[0.4]]]), 2.0)
    assert [(heat.box, heat.cells.item()) for heat in heats] == [((7, 3, 100, 100), 0.5), ((57, 3, 100, 100), 2.0)]


def test_two_defects_whose_heat_runs_together_are_both_outlined():
    frame, cells = np.full((200, 200), 120, np.uint8), np.full((10, 10), 0.4, np.float32)
    frame[45:55, 65:75], frame[115:145, 55:85] = 250, 60
    cells[2:8, 3] = 3.3, 1.2, 1.1, 2, 3, 2
    cells[5:8, 2:5] = 3
    boxes = [region.box for region in find_regions([Heat((0, 0, 200, 200), cells)], frame)]
    assert np.abs(np.subtract(boxes, [(65, 45, 10, 10), (55, 115, 30, 30)])).max() <= 2
