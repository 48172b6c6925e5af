"""The little that the live view must remember while nobody looks: the last verdicts, and recent rejects."""

import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, replace

from edge_runtime.line.contract import Outcome, Shot
from edge_runtime.line.defect_words import first_defect
from edge_runtime.results import Result
from edge_runtime.web.pictures import Picture
from edge_runtime.web.shelf import Shelf

MOST_REJECTS = 4
_THUMBNAIL_AREA = 160 * 120
_RUN_SECONDS = 0.5


@dataclass(frozen=True)
class Decision:
    shot: Shot
    at: float  # On time.monotonic's clock.
    part_passed: bool  # On every camera.


@dataclass
class Reject:
    result: Result
    picture: Picture | None
    frame: str | None = None  # Its key on the shelf, where it can be taught.
    count: int = 1  # Frames in a row that failed alike. Listed apart, they would flush the rest in a second.


class History:
    """Threads may share it. With `per_part`, each outcome is a part of its own."""

    def __init__(self, per_part: bool, shelf: Shelf | None) -> None:
        self._per_part, self._shelf = per_part, shelf
        self._lock = threading.Lock()
        self._decisions: dict[str, Decision] = {}
        self._rejects: deque[Reject] = deque(maxlen=MOST_REJECTS)
        self._runs: dict[str, Reject] = {}
        self._totals: Counter[str] = Counter()

    def add(self, outcome: Outcome) -> None:
        now, passed = time.monotonic(), outcome.passed
        with self._lock:
            self._totals["pass" if passed else "fail"] += 1
            for shot in outcome.shots:
                camera = shot.result.camera or ""
                run = self._runs.pop(camera, None)
                if shot.result.verdict != "pass":
                    if run and not outcome.request and self._continues(run, shot, now - self._decisions[camera].at):
                        run.count += 1
                    else:
                        run = Reject(shot.result, _thumbnail(shot), self._shelf.keep(shot) if self._shelf else None)
                        self._rejects.append(run)
                    self._runs[camera] = run
                self._decisions[camera] = Decision(shot, now, passed)

    def read(self) -> tuple[dict[str, Decision], list[Reject], dict[str, int]]:
        """Each camera's last decision, the rejects from the newest, and the outcomes by verdict."""
        with self._lock:
            kept = self._shelf or ()
            rejects = [replace(each, frame=each.frame if each.frame in kept else None) for each in self._rejects]
            return dict(self._decisions), rejects[::-1], dict(self._totals)

    def _continues(self, run: Reject, shot: Shot, gap: float) -> bool:
        still_lost = shot.pixels is None and run.picture is None
        return kind(run.result) == kind(shot.result) and (still_lost or (gap < _RUN_SECONDS and not self._per_part))


def _thumbnail(shot: Shot) -> Picture | None:
    return None if shot.pixels is None else Picture(shot.pixels, _THUMBNAIL_AREA, shot.result.bit_depth)


def kind(result: Result) -> tuple[object, ...]:
    """Equal for frames that an operator would call the same."""
    labels = [each.label for each in result.top_k[:1]], first_defect(result)
    return result.status, result.verdict, result.part, result.bundle, labels
