"""What the line's benchmarks share: the real edge-run, a camera's picture, and a viewer. Needs the `dev` extra."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import cv2
import psutil

from edge_galleries.bundle import open_bundle
from edge_runtime.canvas import Canvas

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from mqtt_broker import Broker, Peer, free_port, wait_for
from rtsp_server import RtspServer, age_of

__all__ = ["Broker", "Peer", "RtspServer", "age_of"]

os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # It would tell of every try at a stream that is not up yet.
VIEW_POLL_S = 0.25  # As the live view's page does.


def picture(bundle, size=(640, 480)):
    """One of the gallery's own photos, at a camera's size."""
    opened = open_bundle(bundle)
    return cv2.resize(Canvas.stored(opened, opened.manifest.recognition.photos[0]).pixels, size)


def open_capture(source):
    """Waits for a stream to come up. Each further decoding thread would hold back a frame."""
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
    options = source, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]
    return wait_for(lambda: (capture := cv2.VideoCapture(*options)).isOpened() and capture)


def every_output(broker):
    outputs = {"jsonl": "a.jsonl", "csv": "a.csv", "rejects": {"quota_mb": 50}, "mqtt": {"port": broker.port}}
    return {"outputs": {**outputs, "modbus": {"port": free_port()}}, "serve": {"port": 0}}


class EdgeRun:
    """Runs inside a `with` block. Each of `results` has `heard`, the time.monotonic at which it left the pipe."""

    def __init__(self, bundle, folder, **settings):
        self.results, self._log = [], Path(folder) / "log.txt"
        (Path(folder) / "line.yaml").write_text(json.dumps(settings))
        program = Path(sys.executable).with_name("edge-run")
        self._command = [program, "--bundle", bundle, "--config", Path(folder) / "line.yaml"]

    def __enter__(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=log)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self._reader.join()
        if self.process.wait():
            sys.exit(f"edge-run exited with {self.process.returncode}:\n{self._log.read_text()}")

    def until(self, condition, seconds=300):
        limit = time.monotonic() + seconds
        while not (value := condition()):
            assert self._reader.is_alive() or condition(), self._log.read_text()
            assert time.monotonic() < limit, "It never happened."
            time.sleep(0.05)
        return value

    def next_result(self, inspected):
        start = len(self.results)
        return self.until(lambda: next((r for r in self.results[start:] if was_inspected(r) == inspected), None))

    def megabytes(self):
        """Resident memory, of the station and of its cameras' processes."""
        station = psutil.Process(self.process.pid)
        children = sum(child.memory_info().rss for child in station.children(recursive=True))
        return station.memory_info().rss / 1e6, children / 1e6

    @contextlib.contextmanager
    def viewed(self):
        """Asks for all that an open live view does. The browser's own drawing belongs to the viewer's computer."""
        url = self.until(lambda: re.search(r"http://127\.0\.0\.1:\d+", self._log.read_text()))[0]
        opener, closed, looks = urllib.request.build_opener(urllib.request.ProxyHandler({})), threading.Event(), []

        def look():
            have = []
            with contextlib.suppress(OSError):  # A video has ended.
                while not closed.wait(VIEW_POLL_S):
                    with opener.open(f"{url}/state?have={','.join(have[-60:])}") as response:
                        have = [*have[-60:], *json.load(response)["pictures"]]
                    looks.append(None)

        viewer = threading.Thread(target=look)
        viewer.start()
        try:
            yield
        finally:
            closed.set()
            viewer.join()
        assert looks, "The live view never answered."

    def _read(self):
        for line in self.process.stdout:
            self.results.append({**json.loads(line), "heard": time.monotonic()})


def was_inspected(result):
    return result["status"] != "not_inspected"
