"""A real RTSP camera on loopback: mediamtx, fed by ffmpeg with frames that show when they were drawn."""

import contextlib
import itertools
import json
import signal
import subprocess
import threading
import time
from pathlib import Path

import cv2
import numpy as np

from mqtt_broker import free_port, listens, program, wait_for

_BITS, _STRIP = 32, 16


def stamped(picture, moment):
    """The picture with a bar code of a time.monotonic moment along its top."""
    code = (round(moment * 1000) >> np.arange(_BITS) & 1).astype(np.uint8) * 255
    frame = picture.copy()
    frame[:_STRIP] = cv2.resize(code[None], (frame.shape[1], _STRIP), interpolation=cv2.INTER_NEAREST)[..., None]
    return frame


def age_of(pixels):
    """Seconds since a stamped frame was drawn."""
    columns = ((np.arange(_BITS) + 0.5) * pixels.shape[1] / _BITS).astype(int)
    drawn = sum(int(pixels[_STRIP // 2, column, 1] > 127) << bit for bit, column in enumerate(columns))
    return ((round(time.monotonic() * 1000) - drawn + 2**31) % 2**_BITS - 2**31) / 1000


class RtspServer:
    """Serves `picture` (BGR) as H.264 at `url`. With a `password`, readers must give it, as the user `admin`."""

    def __init__(self, folder, picture=None, fps=25, password=None):
        self.picture = np.full((96, 256, 3), 120, np.uint8) if picture is None else picture
        self.fps, self._config = fps, Path(folder) / "mediamtx.yml"
        self.port = free_port()
        self.url = f"rtsp://127.0.0.1:{self.port}/line"
        reader = {"user": "admin", "pass": password} if password else {"user": "any"}
        settings = {
            **dict.fromkeys(("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"), False),
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**reader, "permissions": [{"action": "read"}]},
            ],
            "paths": {"line": {}},
        }
        self._config.write_text(json.dumps(settings))
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns once the server listens. The stream is there a moment later."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._server = subprocess.Popen([program("mediamtx"), self._config], cwd=self._config.parent, **quiet)
        wait_for(lambda: listens(self.port) or self._server.poll() is not None)
        assert self._server.poll() is None, "mediamtx did not start"
        self._stopping = threading.Event()
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()

    def kill(self):
        if self._server:
            self._stopping.set()
            self._server.kill()
            self._server.wait()
            self._feeder.join()
            self._server = None

    def freeze(self):
        """The camera goes on filming, so old frames pile up on their way to the server."""
        self._server.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._server.send_signal(signal.SIGCONT)

    def _feed(self):
        height, width = self.picture.shape[:2]
        arguments = (
            f"-probesize 32 -f rawvideo -pix_fmt bgr24 -s {width}x{height} -r {self.fps} -i - -c:v libx264 -threads 1 "
            f"-preset ultrafast -tune zerolatency -pix_fmt yuv420p -g {max(self.fps // 2, 1)} "
            f"-f rtsp -rtsp_transport tcp {self.url}"
        )
        while not self._stopping.is_set():  # After a long freeze, the server drops its publisher.
            command = [program("ffmpeg"), *arguments.split()]
            with (
                contextlib.suppress(BrokenPipeError),
                subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as encoder,
            ):
                for moment in itertools.count(time.monotonic(), 1 / self.fps):
                    if self._stopping.wait(moment - time.monotonic()):
                        encoder.kill()
                        return
                    encoder.stdin.write(stamped(self.picture, moment).data)
                    encoder.stdin.flush()
