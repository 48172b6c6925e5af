import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from edge_runtime import Inspector
from edge_runtime.cameras.inbox import Inbox
from edge_runtime.line import station
from edge_runtime.line.config import read_config
from mqtt_broker import wait_for
from support import ROOT

BUNDLE = ROOT / "tests/stored/format-1/bundle"


@pytest.fixture(scope="session")
def stripes():
    """The frame of each of the tiny bundle's labels."""
    upright = np.tile(128 + 100 * np.sin((np.arange(32) + 1.5) * np.pi / 4), (32, 1)).astype(np.uint8)
    return {"upright": np.dstack([upright] * 3), "level": np.dstack([upright.T] * 3)}


@pytest.fixture
def tiny():
    return Inspector(BUNDLE, engine="onnxruntime")


@pytest.fixture
def config(tmp_path):
    def write(text):
        path = tmp_path / "line.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


class HandFed(Inbox):
    """A camera whose frames and faults the test gives it. The source `wired` stands for a hardware trigger."""

    def __init__(self, settings, stripes):
        super().__init__(str(settings.source), settings.name, live=settings.source != "wired")
        self._stripes = stripes

    def show(self, *labels):
        for label in labels:
            self.put(self._stripes[label], time.monotonic())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.fixture
def line(tiny, config, stripes, monkeypatch):
    """Starts a station from the text of line.yaml. It has `feeds`, and `heard`, which is every outcome so far."""
    feeds, heard = [], []

    def open_feed(settings, **_):
        feeds.append(HandFed(settings, stripes))
        return feeds[-1]

    def start(text, inspector=tiny):
        path = config(text)
        made = station.Station(inspector, read_config(path), folder=path.parent, on_outcome=heard.append)
        made.feeds, made.heard = feeds, heard
        return made

    monkeypatch.setattr(station, "open_feed", open_feed)
    return start


@pytest.fixture
def gate(tiny, monkeypatch):
    """While it is cleared, the engine hangs. `entered` counts the frames that have reached the engine."""
    event, examine = threading.Event(), tiny.examine
    event.entered = 0

    def held(*arguments):
        event.entered += 1
        event.wait()
        return examine(*arguments)

    monkeypatch.setattr(tiny, "examine", held)
    yield event
    event.set()


class Running:
    """The real command, with its standard output and its log in files."""

    def __init__(self, folder, arguments, environment, **streams):
        self._out, self._log = folder / "stdout.txt", folder / "stderr.txt"
        program = [Path(sys.executable).with_name("edge-run"), "--bundle", BUNDLE, "--engine", "onnxruntime"]
        with self._out.open("wb") as out, self._log.open("wb") as log:
            streams = {"stdout": out, "stderr": log, **streams}
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)], cwd=folder, env={**os.environ, **environment}, **streams
            )

    @property
    def results(self):
        return [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]

    @property
    def log(self):
        return self._log.read_text()

    def until(self, condition):
        def met():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, self.log
            return value

        return wait_for(met, 60)

    def end(self, number=signal.SIGTERM):
        """The exit status. With None, it is left to end by itself."""
        if number:
            self.process.send_signal(number)
        status = self.process.wait(60)
        assert "Traceback" not in self.log, self.log
        return status


@pytest.fixture
def edge_run(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*arguments, environment=None, **streams):
            running = Running(tmp_path, arguments, environment or {}, **streams)
            stack.enter_context(running.process)
            stack.callback(running.process.kill)
            return running

        yield start
