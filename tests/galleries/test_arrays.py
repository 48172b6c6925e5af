import io
import zipfile

import numpy as np
import pytest

from edge_galleries.arrays import pack, softmax, unit, unpack


@pytest.mark.parametrize("array", [np.eye(3, dtype=np.float16), np.zeros((0, 2), int), np.array("l2"), np.array(True)])
def test_arrays_come_back_with_their_type_and_shape(array):
    np.testing.assert_array_equal(unpack(pack({"0.name": array}))["0.name"], array, strict=True)


def test_packed_bytes_do_not_depend_on_the_clock():
    assert zipfile.ZipFile(io.BytesIO(pack({"a": np.ones(2)}))).infolist()[0].date_time == (1980, 1, 1, 0, 0, 0)


def test_a_pickled_array_is_not_read():
    buffer = io.BytesIO()
    np.savez(buffer, a=np.array([{}]))
    with pytest.raises(ValueError, match="pickle"):
        unpack(buffer.getvalue())


@pytest.mark.parametrize(("vector", "expected"), [([3, 4], [0.6, 0.8]), ([0, 0], [0, 0]), ([600, 800], [0.6, 0.8])])
def test_equation_1_in_float32_even_where_float16_would_overflow(vector, expected):
    result = unit(np.array([vector], np.float16))
    assert result.dtype == np.float32
    assert result[0] == pytest.approx(expected)


@pytest.mark.parametrize("offset", [0, 5000, -5000])
def test_softmax_at_any_level(offset):
    assert softmax(np.log([1, 3]) + offset) == pytest.approx([0.25, 0.75])
