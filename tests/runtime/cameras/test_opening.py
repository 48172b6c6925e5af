import time

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_galleries.errors import InputError
from edge_runtime import Inspector
from edge_runtime.cameras import captures
from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.passwords import without_passwords
from edge_runtime.cameras.settings import CameraSettings
from edge_runtime.inputs.camera import Camera
from support import ROOT


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://admin:p@ss/w:rd@cam.test:554/live", "rtsp://cam.test:554/live"),
        ("http://cam.test/video.cgi?user=a&pwd=b", "http://cam.test/video.cgi"),
        ("http://cam.test/video.cgi?pwd=a@b", "http://..."),
        ("rtsp://cam.test/user=admin_password=x_channel=1.sdp", "rtsp://cam.test/user=admin_"),
        ("admin:x@cam.test/live", "cam.test/live"),
        ('rtspsrc location=rtsp://a:b@cam.test user-pw="c d" ! decodebin', "rtspsrc ! ..."),
        ("nvarguscamerasrc sensor-id=1 ! nvvidconv", "nvarguscamerasrc sensor-id=1 ! ..."),
        ("clips/belt@2x.mp4", "clips/belt@2x.mp4"),
    ],
)
def test_an_address_is_shown_without_its_password(source, shown):
    assert without_passwords(source) == shown


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text("@:/?#!&=% []a1", max_size=3), min_size=3, max_size=3).map("QQ".join),
    st.sampled_from(
        ["rtsp://u:{}@h.test/s", "rtsp:/u:{}@h.test", "u:{}@h.test", "http://h.test/?x={}", "rtspsrc user-pw={} ! x"]
    ),
)
def test_no_piece_of_any_password_is_shown(password, form):
    camera = CameraSettings(form.format(password))
    try:
        shown = open_feed(camera, must_open=False).name  # It is never entered, so nothing is contacted.
    except InputError as error:
        shown = str(error)
    assert "QQ" not in shown + repr(camera)


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        ("", {}, "An empty source"),
        ("missing.mp4", {}, "neither a camera's device number nor a video file"),
        ("ftp://127.0.0.1/a", {}, "ftp:// streams cannot be read"),
        ("rtsp://admin:a#b@127.0.0.1/a", {}, "# as %23"),
        ("rtsp://127.0.0.1/a", {"exposure_us": 5}, "exposure_us does not apply to a stream"),
        (0, {"trigger_line": "Line1"}, "trigger_line does not apply to a USB camera"),
        (0, {"white_balance": (1, 2)}, "kelvin"),
        ("genicam:Fake_1", {"white_balance": 5000}, "ratios"),
        ("genicam:Fake_1", {"pixel_format": "Mono9"}, "Mono9 cannot be read"),
        ("genicam:Fake_1", {"trigger_line": "Line0", "fps": 5}, "no fps"),
        ("nvarguscamerasrc ! nvvidconv", {}, "built without GStreamer"),
    ],
)
def test_what_can_never_work_is_refused_at_once(source, keys, cause):
    with pytest.raises(InputError, match=cause):
        open_feed(CameraSettings(source, **keys), must_open=False)


def test_an_absent_camera_is_an_error_or_else_a_fault_that_is_told_again():
    with pytest.raises(InputError, match="Cannot open camera 63: it is not connected"):
        Camera(63)
    with open_feed(CameraSettings("/dev/v4l/by-id/absent", name="top"), must_open=False) as feed:
        frames = [feed.read(0), feed.read(30)]
    assert [(frame.number, frame.fault) for frame in frames] == [(0, True), (1, True)]
    assert frames[1].reason.startswith("Cannot open top")


def test_an_inspector_watches_a_video_to_where_it_is_cut_short(tmp_path):
    path, inspector = tmp_path / "belt.avi", Inspector(ROOT / "tests/stored/format-1/bundle")
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 64))
    for frame in np.random.default_rng(0).integers(0, 255, (20, 64, 64, 3), np.uint8):
        writer.write(frame)
    writer.release()
    assert [result.frame for result in inspector.watch(Camera(path))] == list(range(20))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with Camera(path) as camera:
        *_, before, last = inspector.watch(camera)
    assert (last.status, last.frame, "cut short" in last.reason) == ("not_inspected", before.frame + 1, True)


def test_a_video_is_decoded_one_frame_ahead_and_none_is_overwritten(tmp_path):
    path, frames = tmp_path / "a.avi", np.random.default_rng(0).integers(0, 255, (6, 32, 32, 3), np.uint8)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 25, (32, 32))
    for frame in frames:
        writer.write(frame)
    writer.release()
    with open_feed(CameraSettings(str(path)), must_open=True) as feed:
        given = [feed.read(0).pixels for _ in range(3)]
        feed._decoder.join()
        assert feed._capture.get(cv2.CAP_PROP_POS_FRAMES) == 4
    assert np.array_equal(given, frames[:3])


class Webcam:
    """As V4L2 behaves: one size, no focus, and a manual control is refused while its automatic one is on."""

    def __init__(self, *_):
        self.values = {cv2.CAP_PROP_AUTO_EXPOSURE: 3, cv2.CAP_PROP_AUTO_WB: 1}
        self.values |= {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480, cv2.CAP_PROP_FOURCC: 0}

    def set(self, key, value):
        refused = {
            cv2.CAP_PROP_EXPOSURE: self.values[cv2.CAP_PROP_AUTO_EXPOSURE] != 1,
            cv2.CAP_PROP_WB_TEMPERATURE: self.values[cv2.CAP_PROP_AUTO_WB],
            cv2.CAP_PROP_FOCUS: True,
            cv2.CAP_PROP_FRAME_WIDTH: True,
        }.get(key)
        if not refused:
            self.values[key] = value
        return not refused

    def get(self, key):
        return 1000 * (time.monotonic() - 1) if key == cv2.CAP_PROP_POS_MSEC else float(self.values.get(key, -1))

    def grab(self):
        return True

    isOpened = grab


def test_a_usb_camera_is_taken_off_automatic_and_read_back(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    asked = CameraSettings(63, width=1280, pixel_format="mjpg", exposure_us=2040, gain=0, white_balance=4600, focus=30)
    camera = captures.Usb("63", asked)
    assert list(map(str, camera.controls)) == [
        "pixel_format MJPG",
        "set width to 640, not 1280",
        "set exposure_us to 2000, not 2040",
        "gain 0",
        "white_balance 4600",
        "refused focus 30",
    ]
    assert camera.grab().taken <= time.monotonic() - 1
