import numpy as np
import pytest

from calibration.synthetic import gallery
from edge_calibration.features import Features


def test_tiles_are_joined_into_one_frame():
    x, y, z = np.eye(3, dtype=np.float16)
    features = Features.of(np.array([[x, y, y], [x, z, z]]), np.array([0, 2]), (1, 2, 3))
    assert features.whole == pytest.approx([0.5**0.5, 0.5, 0.5])
    assert features.whole.dtype == np.float32
    np.testing.assert_array_equal(features.windows, [y, y, z, z])
    assert features.scales.tolist() == [0, 2, 0, 2]


def test_a_part_of_a_gallery_keeps_its_rows_together():
    whole = gallery([1, 2], shots=2)
    part = whole[np.array([5, 0])]
    assert (part.labels.tolist(), part.groups.tolist()) == ([1, 0], [2, 0])
    np.testing.assert_array_equal(part.wholes, whole.wholes[[5, 0]])
