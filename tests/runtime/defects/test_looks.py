from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge_runtime.defects.looks import MOST_SIDE, crop_of, looks_of
from edge_runtime.defects.region import Region
from edge_runtime.engines.contract import WrongAnswersError


class MeanColours:
    """An embedder whose cells are the mean colours of 8-pixel squares."""

    model = SimpleNamespace(shapes=((128, 256),))
    gain = 1.0

    def run(self, shape, inputs):
        assert (inputs["image"].shape, inputs["image"].dtype) == ((1, 128, 256, 3), np.uint8)
        return {"feature_map": self.gain * inputs["image"].reshape(1, 16, 8, 32, 8, 3).mean(axis=(2, 4))}


def test_a_look_is_the_mean_of_the_cells_under_the_mask():
    pixels = np.full((300, 300, 3), (200, 0, 0), np.uint8)
    pixels[100:132, 100:132] = (0, 30, 40)
    crop = crop_of(pixels, Region((100, 100, 32, 32), np.ones((32, 32), np.uint8)))
    assert (crop[0] == pixels[52:180, 52:180]).all()
    grey = crop[0][..., 2], crop[1]
    expected = np.array([[0, 0.6, 0.8], [3**-0.5] * 3])
    assert looks_of(MeanColours(), [crop, grey]) == pytest.approx(expected, abs=0.1)


def test_an_embedder_with_no_feature_map_gives_its_whole_image_vector():
    network = SimpleNamespace(model=MeanColours.model, run=lambda *_: {"embedding": np.array([[0.6, 0.8]])})
    assert looks_of(network, [(np.eye(9, dtype=np.uint8),) * 2])[0] == pytest.approx([0.6, 0.8], abs=1e-3)


def test_a_crop_is_bounded_and_keeps_a_hairline_on_its_pixels():
    line = cv2.line(np.zeros((1500, 2000), np.uint8), (0, 0), (1999, 1499), 1)
    pixels, mask = crop_of(255 * line, Region((0, 0, 2000, 1500), line))
    assert pixels.shape == mask.shape == (168, MOST_SIDE)
    assert mask.any(axis=0).all()
    assert pixels[mask == 1].min() > 0


def test_a_look_that_is_no_number_is_refused():
    network = MeanColours()
    network.gain = np.nan
    with pytest.raises(WrongAnswersError, match="not numbers"):
        looks_of(network, [(np.ones((9, 9), np.uint8),) * 2])
