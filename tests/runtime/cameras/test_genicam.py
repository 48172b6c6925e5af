import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_galleries.errors import InputError
from edge_runtime.cameras.genicam import frames_between
from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.pixel_formats import layout_of
from edge_runtime.cameras.settings import CameraSettings

EMULATED = "genicam:Fake_1"


def test_a_triggered_gige_camera_numbers_its_lost_frames_and_is_set_up_again_after_a_restart(tmp_path):
    scenario = Path(__file__).with_name("gige_scenario.py")
    command = ["unshare", "--map-root-user", "--net", sys.executable, scenario, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_controls_are_read_back_and_a_missing_one_is_reported(until, caplog):
    asked = {"width": 64, "height": 48, "pixel_format": "BayerRG8", "exposure_us": 9000, "gain": 1.5, "focus": 7}
    features = {"TestBoolean": True, "GainAuto": False}
    with open_feed(CameraSettings(EMULATED, features=features, **asked), must_open=True) as feed:
        assert until(feed).pixels.shape == (48, 64, 3)
    got = {control.name: control.got for control in feed.controls}
    assert got == {**asked, "gain": 1, "focus": None, "TestBoolean": True, "GainAuto": "Off"}
    assert "set gain to 1, not 1.5" in caplog.text
    assert "refused focus 7" in caplog.text


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"trigger_line": "Line7"}, "refused trigger_line Line7"),
        ({"features": {"Gama": 1}}, "no feature Gama"),
        ({"features": {"AcquisitionStart": 1}}, "refused AcquisitionStart"),
    ],
)
def test_what_would_change_the_meaning_of_frames_is_refused(asked, cause):
    with pytest.raises(InputError, match=cause):
        open_feed(CameraSettings(EMULATED, **asked), must_open=True).__enter__()


@pytest.mark.parametrize(
    ("last", "now", "lost"),
    [(5, 6, 0), (5, 9, 3), (65535, 1, 0), (65534, 2, 2), (65535, 65537, 1), (900, 1, 0), (2**40, 2**40 + 2, 1)],
)
def test_frame_ids_wrap_past_zero(last, now, lost):
    assert frames_between(last, now) == lost


@pytest.mark.parametrize(
    ("name", "data", "values"),
    [
        ("Mono12Packed", "ab3c12", [0xABC, 0x123]),
        ("Mono10Packed", "ff1201", [0x3FE, 0x005]),
        ("Mono12p", "bc3a12", [0xABC, 0x123]),
        ("Mono12", "bc0a2301", [0xABC, 0x123]),
    ],
)
def test_pixels_worked_by_hand(name, data, values):
    assert layout_of(name).decode(np.frombuffer(bytes.fromhex(data), np.uint8), 2, 1).tolist() == [values]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.sampled_from([10, 12, 14]), st.integers(1, 9), st.integers(1, 5), st.integers(0, 99))
def test_a_stream_of_bits_unpacks_at_any_size(bits, width, height, seed):
    values = np.random.default_rng(seed).integers(0, 2**bits, (height, width))
    data = np.packbits((values.reshape(-1, 1) >> np.arange(bits) & 1).astype(np.uint8), bitorder="little")
    assert np.array_equal(layout_of(f"Mono{bits}p").decode(data, width, height), values)


@pytest.mark.parametrize("tile", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_each_bayer_order_gives_the_true_colours(tile):
    levels = {"B": 500, "G": 1500, "R": 4000}
    mosaic = np.tile(np.array([levels[each] for each in tile], "<u2").reshape(2, 2), (4, 4))
    pixels = layout_of(f"Bayer{tile[:2]}12").decode(mosaic.view(np.uint8).ravel(), 8, 8)
    assert (pixels == [500, 1500, 4000]).all()


def test_padding_and_a_short_buffer():
    data = np.uint8([1, 2, 3, 99, 4, 5, 6, 99])
    assert layout_of("RGB8").decode(data, 1, 2, row_padding=1).tolist() == [[[3, 2, 1]], [[6, 5, 4]]]
    with pytest.raises(InputError, match="need 9"):
        layout_of("Mono8").decode(data, 3, 3)
