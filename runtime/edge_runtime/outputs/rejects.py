"""The output that saves the images of failed and unknown frames."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge_runtime.line.contract import Outcome
from edge_runtime.outputs.faults import LOSS_SHOWS_S, Faults, cause
from edge_runtime.outputs.files import writing_at_start
from edge_runtime.outputs.formats import JsonLines
from edge_runtime.outputs.reject_folder import RejectFolder
from edge_runtime.outputs.settings import MB, RejectSettings, locate
from edge_runtime.outputs.worker import Worker
from edge_runtime.results import Result

log = logging.getLogger(__name__)

MOST_WAITING, MOST_WAITING_BYTES = 64, 64 * MB
BURST_S = 1.0  # Processor time that can be saved up, so that a short run of bad parts is kept whole.
_JPEG_SIDE = 65500


class Rejects:
    name = "rejects"

    def __init__(self, settings: RejectSettings, folder: Path) -> None:
        self._settings, self.given_up = settings, 0
        self._folder = RejectFolder(locate(folder, settings.folder), settings.quota_mb * MB, settings.min_free_mb * MB)
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Result, np.ndarray]] = deque()
        self._credit, self._credited = BURST_S, time.monotonic()
        self._failure = f"Cannot save images in {settings.folder}"
        self._faults = Faults(self.name)
        self._worker = Worker(self._turn, self._faults, self._failure)

    @property
    def fault(self) -> str | None:
        self._worker.check()
        return self._faults.current

    def send(self, outcome: Outcome) -> None:
        for shot in outcome.shots:
            if shot.pixels is not None and (shot.result.verdict == "fail" or shot.result.status != "ok"):
                self._offer(shot.result, shot.pixels)

    def __enter__(self) -> "Rejects":
        with writing_at_start(self._folder.path):
            self._folder.open()
        self._worker.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._worker.stop()
        with self._lock:
            self.given_up += len(self._waiting)
            self._waiting.clear()
        if self.given_up:
            log.warning("Output %s: %d images were not saved.", self.name, self.given_up)

    def _offer(self, result: Result, pixels: np.ndarray) -> None:
        with self._lock:
            held = sum(each.nbytes for _, each in self._waiting)
            if room := len(self._waiting) < MOST_WAITING and held < MOST_WAITING_BYTES:
                self._waiting.append((result, pixels))
            else:
                self.given_up += 1
        if room:
            self._worker.wake()
        else:
            self._faults.report("loss", "Frames fail faster than they can be saved, so some are skipped.", LOSS_SHOWS_S)

    def _turn(self) -> None:
        leaving = self._worker.stopping.is_set()
        if not self._waiting:
            self._attempt(self._folder.check_space)
        elif leaving:
            while self._waiting:
                self._save_oldest()
        elif rest := self._rest():
            self._worker.stopping.wait(min(rest, 1.0))
        else:
            began = time.thread_time()
            self._save_oldest()
            self._credit -= time.thread_time() - began
        if self._waiting:
            self._worker.wake()

    def _rest(self) -> float:
        """How long to wait, so as to stay within `cpu_percent`."""
        share, now = self._settings.cpu_percent / 100, time.monotonic()
        self._credit, self._credited = min(BURST_S, self._credit + share * (now - self._credited)), now
        return max(0.0, -self._credit / share)

    def _save_oldest(self) -> None:
        saved = self._attempt(partial(self._save, *self._waiting[0]))
        with self._lock:
            if self._waiting:  # Leaving may have given up on it.
                self._waiting.popleft()
                self.given_up += not saved

    def _attempt(self, step: Callable[[], None]) -> bool:
        """An image that cannot be saved is not tried again: on a full disk, frames would only pile up."""
        try:
            step()
        except (OSError, cv2.error) as error:
            self._faults.report("space", f"{self._failure}: {cause(error)}.", LOSS_SHOWS_S)
            return False
        return True

    def _save(self, result: Result, pixels: np.ndarray) -> None:
        self._folder.check_space()  # Before encoding, so that a full disk costs nothing.
        fits_jpeg = pixels.dtype == np.uint8 and max(pixels.shape) <= _JPEG_SIDE
        suffix = ".jpg" if self._settings.format == "jpg" and fits_jpeg else ".png"
        encoded, image = cv2.imencode(suffix, pixels)
        if not encoded:
            raise OSError("a frame could not be encoded")
        self._folder.save(result, image.tobytes(), suffix, JsonLines().line(result))
        self._faults.clear("space")
