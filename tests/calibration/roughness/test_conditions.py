import cv2
import numpy as np
import pytest

from edge_calibration.roughness.conditions import spoiled_photos
from edge_calibration.roughness.measures import GRAINS, lay, measure_window
from edge_export.roughness.changes import spoiled_measures
from support import steel


@pytest.mark.parametrize(("down", "across", "expected"), [(0, 1, 1), (1, 0, -1), (1, 1, 1j), (1, -1, -1j)])
def test_the_lay_of_stripes(down, across, expected):
    rows, columns = np.indices((64, 64), np.float32)
    assert lay(np.sin(0.4 * (down * rows + across * columns))) == pytest.approx(expected, abs=0.01)


def test_a_smear_gives_a_plain_surface_a_grain():
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8), (0, 0), 1)
    assert measure_window(noise)[GRAINS].max() < 0.1 < measure_window(cv2.blur(noise, (9, 1)))[GRAINS].min()


def test_a_few_spoiled_training_photos_are_found_but_a_dark_grade_is_not():
    photos = [steel(ra, (64, 64), seed) for seed, ra in enumerate(np.geomspace(0.2, 3.2, 30))]
    photos[20], photos[9], photos[0], photos[1] = (
        cv2.GaussianBlur(photos[20], (0, 0), 3),
        *(photos[n] // 5 for n in (9, 0, 1)),
    )
    typical, defocused = np.array([measure_window(each) for each in photos]), spoiled_measures(photos)["defocus"]
    grades = np.digitize(range(30), (2, 15))
    assert spoiled_photos(typical, np.concatenate(defocused), grades) == {9: "too dark", 20: "out of focus"}
