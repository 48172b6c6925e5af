import colorsys
import itertools

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.measure import regionprops

from edge_calibration.defects.characteristics import COLUMNS, NAMES, straighten
from edge_runtime.defects.features import describe, measure, outline
from edge_runtime.defects.region import Region, tight_box

RED, GREEN, BLUE = (0, 0, 200), (40, 100, 40), (255, 0, 0)


def region_of(mask):
    x, y, width, height = box = tight_box(mask)
    return Region(box, mask[y : y + height, x : x + width].astype(np.uint8))


def block(x, y, width, height):
    return Region((x, y, width, height), np.ones((height, width), np.uint8))


def drawn(*corners):
    return region_of(cv2.fillPoly(np.zeros((200, 200), np.uint8), [np.array(corners)], 1))


def values(pixels, region, *names):
    row = measure(pixels, [region])[0]
    return pytest.approx([float(row[COLUMNS[name]]) for name in names], abs=1e-3, rel=1e-5)


def test_all_38_features_of_a_two_coloured_rectangle():
    pixels = np.full((100, 100, 3), GREEN, np.uint8)
    pixels[40:60, 20:50], pixels[40:60, 50:60] = RED, BLUE
    # Three parts at 0° and one at 240° add up to (2.5, -0.866), which points to 340.893°.
    own = [340.893, 0, 2, 120, 255, 255, 1, 0, 213.75, 200, 2, 55]
    background = [120, 120, 1, 0, 153, 153, 1, 0, 100, 100, 1, 0]
    shape = [4, 1, 0.5, 90, 90, 19 / 39, 1, 0, 0]  # The polygon joins the centres of the corner pixels.
    expected = [*own, *background, 1, 1, 1, *shape, 800, 2]
    assert len(NAMES) == 38
    assert describe(pixels, [block(20, 40, 40, 20)])[0] == pytest.approx(expected, abs=1e-3)


def test_hue_is_a_circle_and_grey_has_none():
    pixels = np.full((20, 30, 3), 90, np.uint8)
    pixels[:, :10], pixels[:, 10:20] = (0, 40, 240), (40, 0, 240)  # 10° and 350°, beside a grey third.
    assert values(pixels, block(0, 0, 30, 20), "hue_mean", "hue_unique", "hue_range") == [0, 2, 20]
    pixels[:, :20] = RED
    assert values(pixels, block(0, 0, 20, 20), "hue_difference") == [1]


@pytest.mark.parametrize("seed", range(5))
def test_hues_agree_with_colorsys(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (2, 3, 3), np.uint8)
    hues = [round(360 * colorsys.rgb_to_hsv(*pixel[::-1] / 255)[0]) for pixel in pixels.reshape(-1, 3)]
    widest = max(min(abs(a - b), 360 - abs(a - b)) for a, b in itertools.combinations(hues, 2))
    assert values(pixels, block(0, 0, 3, 2), "hue_range", "hue_unique") == [widest, len(set(hues))]


def test_the_background_is_the_grown_box_and_a_difference_is_half_the_summed_gaps():
    pixels = np.full((100, 100), 255, np.uint8)
    pixels[35:53, 20:80] = 100  # The box grows by 10 to each side, and by the least margin, 5, up and down.
    pixels[35, 20] = 101
    pixels[40:48, 30:40] = 20
    names = "background_brightness_range", "background_brightness_mode", "brightness_mean", "brightness_difference"
    assert values(pixels, block(30, 40, 40, 8), *names) == [1, 100, 80, 0.25]
    assert values(pixels, block(30, 40, 40, 8), "background_brightness_mean") == [100 + 1 / (60 * 18 - 320)]


@pytest.mark.parametrize(
    ("corners", "expected"),
    [
        # A right triangle with sides in the ratios 3:4:5.
        ([(10, 10), (130, 10), (10, 100)], [3, 60, 37, (3 / 4 + 4 / 5 + 3 / 5) / 3, 1, 2 / 3, 0]),
        # An L: one corner turns the other way, which reverses two of the six pairs.
        ([(0, 0), (40, 0), (40, 40), (80, 40), (80, 80), (0, 80)], [6, 90, 90, 5 / 6, 4 / 6, 0, 2 / 6]),
        # A bend of 174° is no vertex.
        ([(0, 4), (80, 0), (160, 4), (160, 84), (0, 84)], [4, 90, 90, 0.5, 1, 0, 0]),
    ],
)
def test_polygons(corners, expected):
    names = "edges", "angle_mean", "angle_mode", "edge_ratio", "followed_turns", "small_turns", "reversed_turns"
    row = describe(np.zeros((200, 200), np.uint8), [drawn(*corners)])[0]
    assert [row[COLUMNS[name]] for name in names] == pytest.approx(expected, abs=0.02, rel=0.02)


def test_a_hole_is_background_and_leaves_the_outline_alone():
    pixels, ring = np.full((20, 20), 50, np.uint8), np.ones((20, 20), np.uint8)
    pixels[5:15, 5:15], ring[5:15, 5:15] = 200, 0
    names = "size", "coverage", "edges", "brightness_mean", "background_brightness_mean"
    assert values(pixels, region_of(ring), *names) == [300, 0.75, 4, 50, 200]


def test_the_outline_is_of_the_largest_piece_in_the_frames_pixels():
    mask = np.zeros((50, 50), np.uint8)
    mask[3, 4] = mask[10:20, 30:45] = 1
    assert sorted(outline(region_of(mask))) == [(30, 10), (30, 19), (44, 10), (44, 19)]


def test_every_tiny_shape_has_features_in_range_in_a_corner_or_filling_the_frame():
    pixels = np.random.default_rng(0).integers(0, 256, (3, 3, 3), np.uint8)
    masks = np.array(list(itertools.product((0, 1), repeat=9))[1:]).reshape(-1, 3, 3)
    rows = np.concatenate([measure(pixels, [region_of(mask)]) for mask in masks])
    shares = rows[:, [COLUMNS[name] for name in NAMES if name.endswith(("_difference", "_ratio", "_turns", "age"))]]
    assert np.isfinite(straighten(rows)).all()
    assert 0 <= shares.min() <= shares.max() <= 1
    assert rows[:, COLUMNS["edges"]].min() == 3
    assert (rows[:, COLUMNS["size"]] == masks.sum(axis=(1, 2))).all()


def test_grey_is_measured_as_its_bgr_copy_and_as_the_colour_path_would():
    grey, region = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8), block(10, 10, 9, 12)
    pixels = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    expected = measure(grey, [region])
    assert (measure(pixels, [region]) == expected).all()
    pixels[6, 6] = RED
    assert (describe(pixels, [region])[0, :12] == expected[0, :12]).all()
    assert measure(grey, []).shape == (0, len(COLUMNS))


@pytest.mark.parametrize(("x", "y", "category"), [(109, 0, 0), (110, 0, 1), (69, 89, 0), (70, 89, 1), (0, 0, 0)])
def test_a_neighbour_is_near_within_100_pixels(x, y, category):
    rows = describe(np.zeros((200, 200), np.uint8), [block(0, 0, 10, 10), block(x, y, 10, 10)])
    assert rows[:, -1].tolist() == [category] * 2


@pytest.mark.parametrize("seed", range(4))
def test_neighbours_agree_with_every_pair_of_pixels(seed):
    ends = np.random.default_rng(seed).integers(0, 700, (12, 1, 2)) + np.random.default_rng(9).integers(
        0, 99, (12, 2, 2)
    )
    masks = [cv2.line(np.zeros((800, 800), np.uint8), *each.tolist(), 1) for each in ends]
    points = [cv2.findNonZero(mask).reshape(-1, 2) for mask in masks]
    far = [min(cdist(own, other).min() for other in points if other is not own) > 100 for own in points]
    assert 0 < sum(far) < len(far)
    assert describe(masks[0], list(map(region_of, masks)))[:, -1].tolist() == far


def test_a_large_region_is_measured_to_its_last_row():
    pixels = np.full((600, 600, 3), 100, np.uint8)
    pixels[549, 50:550] = RED  # The only colour, so all above it could pass for a grey frame.
    row = describe(pixels, [block(50, 50, 500, 500)])[0]
    assert row[4:12] == pytest.approx([255 / 500, 0, 2, 255, 100 + 100 / 500, 100, 2, 100])


def test_further_features():
    pixels = np.full((100, 200), 150, np.uint8)
    pixels[10:20, 30:70] = 50
    place = "side_gap", "top_gap", "border_gap", "frame_width", "frame_height"
    assert values(pixels, block(30, 10, 40, 10), *place) == [30, 10, 10, 0.2, 0.1]
    form = "length", "elongation", "direction", "thickness", "solidity", "contrast", "mottling"
    assert values(pixels, block(30, 10, 40, 10), *form) == [40, 4, 15 / 17, 8, 1, -100 / 201, 1 / 51]
    bent = drawn((10, 10), (150, 60), (160, 190), (120, 80))
    row, reference = measure(np.zeros((200, 200), np.uint8), [bent])[0], regionprops(bent.mask)[0]
    expected = reference.axis_major_length / reference.axis_minor_length, reference.solidity
    assert row[[COLUMNS["elongation"], COLUMNS["solidity"]]] == pytest.approx(expected, rel=0.02)
