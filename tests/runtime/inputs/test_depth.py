import logging

import numpy as np
import pytest
from PIL import Image

from edge_galleries.errors import InputError
from edge_runtime.inputs.depth import BitDepth, gallery_depth

RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)


def flat(value, dtype=np.uint16):
    return np.full((32, 32), value, dtype)


def files(folder, frames):
    paths = [folder / f"{index}.{'png' if index % 2 else 'TIF'}" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(frame).save(path)
    return paths


@pytest.mark.parametrize("bits", range(8, 17))
def test_scaling_returns_the_8_bit_values(bits):
    scaled = np.round(RAMP * ((2**bits - 1) / 255)).astype(np.uint16)
    assert np.array_equal(BitDepth(bits).to_8_bits(scaled), RAMP)
    assert np.abs(BitDepth(bits).to_8_bits(RAMP << (bits - 8)).astype(int) - RAMP).max() <= 1


def test_8_bit_frames_are_left_alone():
    depth, frame = BitDepth(), flat(9, np.uint8)
    assert depth.to_8_bits(frame) is frame
    assert depth.bits is None


@pytest.mark.parametrize(
    ("peak", "at_least", "bits"),
    [
        (0, None, 10),
        (1023, None, 10),
        (1024, None, 12),
        (4095, None, 12),
        (4096, None, 16),
        (500, 12, 12),
        (9000, 14, 14),
        (20000, 14, 16),
        (200, 8, 8),
    ],
)
def test_the_first_frame_settles_the_depth(peak, at_least, bits, caplog):
    depth = BitDepth(at_least=at_least)
    with caplog.at_level(logging.INFO):
        depth.to_8_bits(flat(peak))
    assert depth.bits == bits
    assert f"{bits}-bit" in caplog.text
    assert "--bit-depth" in caplog.text


def test_8_bit_values_in_a_16_bit_file_get_a_hint(caplog):
    BitDepth().to_8_bits(RAMP)
    assert "--bit-depth 8" in caplog.text


def test_a_dark_first_frame_is_not_stretched(tmp_path):
    peers = files(tmp_path, [flat(800)] * 30 + [flat(4000)] * 10 + [flat(255, np.uint8)] * 10)
    depth = BitDepth(peers=[tmp_path / "gone.png", *peers])
    assert depth.to_8_bits(flat(800)).max() == 50
    assert depth.bits == 12


def test_the_depth_widens_and_never_narrows(caplog):
    depth = BitDepth()
    assert [depth.to_8_bits(flat(value)).max() for value in (1023, 4095, 1023)] == [255, 255, 64]
    assert [record.levelname for record in caplog.records if "--bit-depth 12" in record.message] == ["WARNING"]


def test_a_stated_depth_is_kept():
    depth = BitDepth(10, at_least=16)
    with pytest.raises(InputError, match="1024, but --bit-depth 10"):
        depth.to_8_bits(flat(1024))
    assert depth.to_8_bits(flat(1023)).max() == 255
    with pytest.raises(InputError, match="from 8 to 16"):
        BitDepth(24)


def test_a_gallery_takes_the_depth_of_its_brightest_file(tmp_path):
    paths = files(tmp_path, [flat(200, np.uint8)] * 2 + [flat(300)] * 70 + [flat(2000), flat(300), flat(60000)])
    paths[-1].write_bytes(paths[-1].read_bytes()[:-50])
    assert gallery_depth(paths, None) == 12
    assert gallery_depth(paths, 14) == 14
    assert gallery_depth(paths[:2], None) is None
    assert gallery_depth(paths[:2], 12) is None
    with pytest.raises(InputError, match=r"72\.TIF holds the value 2000"):
        gallery_depth(paths, 10)
