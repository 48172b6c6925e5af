import numpy as np
import pytest
from scipy import ndimage

from edge_runtime.bench.perturbations import PERTURBATIONS
from support import piece

GRASS = piece("grass", 0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("brightness_0.7", GRASS * 0.7),
        ("blur_1.5", ndimage.gaussian_filter(GRASS.astype(float), 1.5, mode="mirror")),
        ("rotation_90", np.rot90(GRASS)),
    ],
)
def test_against_a_reference(name, expected):
    assert np.abs(PERTURBATIONS[name](GRASS).astype(float) - expected).max() < 1.5


def test_noise_keeps_its_strength_on_a_large_frame():
    noisy = PERTURBATIONS["noise_0.05"](np.full((1024, 2048), 128, np.uint8))
    assert noisy.shape == (256, 512)
    assert noisy.std() / 255 == pytest.approx(0.05, rel=0.02)
