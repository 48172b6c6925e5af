"""A camera that does what a file says, for faults that no real server can be made to have."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from edge_runtime.cameras.driver import Grab
from edge_runtime.cameras.messages import Idle


class Scripted:
    noisy = True

    def __init__(self, address, settings):
        self._script, self._triggered, self._count, self.controls = Path(address), settings.trigger_line, 0, []
        self._script.with_name("pid").write_text(str(os.getpid()))

    def grab(self):
        self._mode = self._script.read_text()
        if self._mode == "hang":
            self._script.write_text("hanging")
            ctypes.CDLL(None).sleep(1000)
        if self._mode == "crash":
            os._exit(1)
        time.sleep(0.01)
        self._count += 1
        return Idle() if self._triggered and self._count > 20 else Grab()

    def pixels(self):
        seed = 0 if self._mode == "stuck" else [self._count, os.getpid()]
        pixels = np.random.default_rng(seed).integers(100, 102, (32, 32), np.uint8)  # A still scene, with its noise.
        if self._triggered:
            pixels[0, 0] = self._count - 1
        return pixels * (self._mode != "black"), None

    def close(self):
        pass
