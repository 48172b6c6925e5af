"""The cameras that OpenCV reads: USB, network streams and GStreamer pipelines."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator

import cv2
import numpy as np

from edge_runtime.cameras.controls import Control
from edge_runtime.cameras.driver import CameraError, Grab
from edge_runtime.cameras.settings import CameraSettings

_V4L2_MANUAL_EXPOSURE = 1
_V4L2_EXPOSURE_US = 100
_DEEP_FORMATS = {"Y10 ": 10, "Y12 ": 12, "Y16 ": 16}

# UDP loses packets, which smears frames. Probing would only collect frames that are old by the time they are read.
_FFMPEG_OPTIONS = "rtsp_transport;tcp|allowed_media_types;video|probesize;32|analyzeduration;1|fpsprobesize;0"
_NEVER_MS = 2**31 - 1  # The station decides when a camera is lost.
_CAUSES = {
    rb"401 \(?Unauthorized|authorization failed": "it refused the user name or password",
    rb"403 \(?Forbidden": "it refused access",
    rb"404 \(?Not Found": "it has no stream at that path",
    rb"Connection refused": "it refused the connection",
    rb"resolve hostname": "its host name is unknown",
    rb"No route to host|unreachable": "there is no route to it",
}
_KEY_FRAME_S = 10.0
_TO_OPENCV = " ! videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"


class _Capture:
    noisy = True
    _bits: int | None = None

    def __init__(self, capture: cv2.VideoCapture, cause: str) -> None:
        if not capture.isOpened():
            raise CameraError(cause)
        self._capture = capture
        self.controls: list[Control] = []

    def grab(self) -> Grab:
        if not self._capture.grab():
            raise CameraError("it has stopped sending frames")
        return Grab()

    def pixels(self) -> tuple[np.ndarray, int | None]:
        decoded, pixels = self._capture.retrieve()
        if not decoded:
            raise CameraError("its frames cannot be decoded")
        return pixels, self._bits

    def close(self) -> None:
        self._capture.release()

    def _fourcc(self) -> str:
        return (int(self._capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little").decode("latin-1")


class Usb(_Capture):
    def __init__(self, address: str, settings: CameraSettings) -> None:
        backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
        device = f"/dev/video{address}" if address.isdigit() else address
        if os.path.exists(device) and not os.access(device, os.R_OK | os.W_OK):  # noqa: PTH110
            raise CameraError("this user may not use it; add the user to the group video")
        # OpenCV takes the hundreds of a number for a backend.
        capture = cv2.VideoCapture(min(int(address), 99) if address.isdigit() else address, backend)
        super().__init__(capture, "it is not connected, or is in use")
        try:
            self._set_format(settings)
            self.grab()  # Many cameras forget a control that is set before they stream.
            self._set_controls(settings)
        except BaseException:
            self.close()
            raise

    def grab(self) -> Grab:
        super().grab()
        stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # Most drivers use the monotonic clock.
        return Grab(taken=stamp if 0 <= time.monotonic() - stamp < 10 else None)

    def _set_format(self, settings: CameraSettings) -> None:
        """The format limits the sizes, and both limit the rate. Each may change another, so all are read last."""
        code = (settings.pixel_format or "").upper().ljust(4)
        if settings.pixel_format:
            self._capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*code))
        asked = [
            ("width", cv2.CAP_PROP_FRAME_WIDTH, settings.width),
            ("height", cv2.CAP_PROP_FRAME_HEIGHT, settings.height),
            ("fps", cv2.CAP_PROP_FPS, settings.fps),
        ]
        if settings.width or settings.height:  # OpenCV applies neither side until it has both.
            for _, key, value in asked[:2]:
                self._capture.set(key, value or self._capture.get(key))
        if settings.fps:
            self._capture.set(cv2.CAP_PROP_FPS, settings.fps)
        if settings.pixel_format:
            self.controls.append(Control("pixel_format", code.strip(), self._fourcc().strip()))
        self.controls += [Control(name, value, self._capture.get(key)) for name, key, value in asked if value]
        self._bits = _DEEP_FORMATS.get(self._fourcc())
        if self._bits:
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        self.noisy = self._fourcc() not in ("H264", "HEVC")

    def _set_controls(self, settings: CameraSettings) -> None:
        manual_exposure = (cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_MANUAL_EXPOSURE)
        for name, key, manual, unit in (
            ("exposure_us", cv2.CAP_PROP_EXPOSURE, manual_exposure, _V4L2_EXPOSURE_US),
            ("gain", cv2.CAP_PROP_GAIN, None, 1),
            ("white_balance", cv2.CAP_PROP_WB_TEMPERATURE, (cv2.CAP_PROP_AUTO_WB, 0), 1),
            ("focus", cv2.CAP_PROP_FOCUS, (cv2.CAP_PROP_AUTOFOCUS, 0), 1),
        ):
            if (value := getattr(settings, name)) is not None:
                if manual:
                    self._capture.set(*manual)
                accepted = self._capture.set(key, round(value / unit))
                self.controls.append(Control(name, float(value), self._capture.get(key) * unit if accepted else None))


class Stream(_Capture):
    noisy = False

    def __init__(self, address: str, settings: CameraSettings) -> None:
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = _FFMPEG_OPTIONS
        # The first two would take FFmpeg's errors from us, and a proxy would be sent the password.
        for name in ("OPENCV_FFMPEG_LOGLEVEL", "OPENCV_FFMPEG_DEBUG", "http_proxy"):
            os.environ.pop(name, None)
        # Each further decoding thread would hold back a frame.
        options = [cv2.CAP_PROP_N_THREADS, 1, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _NEVER_MS]
        with _standard_error() as printed:
            capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, options)
        causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, printed))
        super().__init__(capture, next(causes, "it gives no video there; check the path, user name and password"))
        self._timed = address.startswith("rtsp")  # FFmpeg makes up the times of an MJPEG stream.
        # Until its first key frame, H.265 is decoded as changes to a grey picture.
        self._blind_until = time.monotonic() + _KEY_FRAME_S

    def grab(self) -> Grab:
        while True:
            super().grab()
            key = self._capture.get(cv2.CAP_PROP_FRAME_TYPE) not in (ord("P"), ord("B"))
            if key or time.monotonic() > self._blind_until:
                self._blind_until = 0
                return Grab(None, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if self._timed else None, key)


class Pipeline(_Capture):
    def __init__(self, address: str, settings: CameraSettings) -> None:
        pipeline = address if "appsink" in address else address + _TO_OPENCV
        cause = "the pipeline does not start; try it with gst-launch-1.0"
        super().__init__(cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER), cause)
        self.noisy = address.startswith("nvarguscamerasrc")  # Any other may have a decoder in it.


@contextlib.contextmanager
def _standard_error() -> Iterator[bytearray]:
    """What libraries print is the only place that says why a stream did not open."""
    printed, before, (reading, writing) = bytearray(), os.dup(2), os.pipe()
    os.dup2(writing, 2)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        try:
            yield printed
        finally:
            os.dup2(before, 2)
            os.close(before)
        printed += pipe.read()
