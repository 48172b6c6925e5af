"""One verdict for each part that goes by, from the frames between two stretches of empty belt."""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from edge_runtime.line.contract import Shot
from edge_runtime.line.defect_rules import is_known
from edge_runtime.line.post import REPEAT_S
from edge_runtime.line.settings import Trigger
from edge_runtime.results import Result, Tile

log = logging.getLogger(__name__)

# From a camera's name and a reason, a `not_inspected` shot with its verdict.
Missed = Callable[[str, str], Shot]


class _Sighting:
    """One camera's frames of a part. However long the part is, it holds only a few."""

    def __init__(self, edge_frames: int) -> None:
        self.count = 0
        self.spoiled: Shot | None = None
        self._edge_frames = edge_frames
        self._first: list[Shot] = []
        self._last: deque[Shot] = deque()
        self._inner: Shot | None = None
        self._leading = self._trailing = self._passes = 0
        self._fails_inside = False

    def add(self, shot: Shot) -> None:
        if shot.result.status == "not_inspected":
            self.spoiled = self.spoiled or shot
            return
        self.count += 1
        if shot.result.verdict == "pass":
            self._fails_inside |= bool(self._trailing)
            self._passes, self._trailing = self._passes + 1, 0
        elif self._passes:
            self._trailing += 1
        else:
            self._leading += 1
        (self._first if len(self._first) < self._edge_frames else self._last).append(shot)
        if len(self._last) > self._edge_frames:
            inner = self._last.popleft()
            self._inner = _deciding(self._inner or inner, inner)

    def deciding(self) -> Shot | None:
        edges = [*self._first, *self._last]
        middle = edges[(len(edges) - 1) // 2 : len(edges) // 2 + 1]  # It shows the least belt.
        return self.spoiled or self._inner or (reduce(_deciding, middle) if middle else None)

    @property
    def failing_ends(self) -> int:
        """The longer run of failing frames, if there is one at each end and none between."""
        only_ends = self._leading and self._trailing and not (self._fails_inside or self.spoiled)
        return max(self._leading, self._trailing) if only_ends else 0


class Parts:
    """A part is there while any camera sees it. Each method gives a shot for every camera, or none."""

    def __init__(self, cameras: Sequence[str], trigger: Trigger, empty: str, missed: Missed) -> None:
        self._trigger, self._empty, self._missed = trigger, empty, missed
        self._empty_frames: dict[str, float] = dict.fromkeys(cameras, 0)
        self._part: dict[str, _Sighting] = {}
        self._blind_since: dict[str, float] = {}
        self._since = 0.0  # When the part came, or was last reported.
        self._reported = self._seen_since_report = False
        self._advised = trigger.edge_frames

    @property
    def between(self) -> bool:
        """Whether no part is in view that could still pass. A belt that never looks empty may need a new version."""
        return not self._part or self._reported

    def see(self, camera: str, shot: Shot, now: float, fault: bool = False) -> list[Shot]:
        blind = shot.result.status == "not_inspected"
        if not blind:
            self._blind_since.pop(camera, None)
        if self._is_empty(shot):
            self._empty_frames[camera] += 1
            return self._close_if_over()
        if not self._part:
            self._part = {name: _Sighting(self._trigger.edge_frames) for name in self._empty_frames}
            self._since, self._reported = now, False
        self._empty_frames[camera] = 0
        self._part[camera].add(shot)
        self._seen_since_report |= not blind
        # Parts may be going by unseen, so this cannot wait for the belt to be seen empty again.
        if blind and (now - self._blind_since.setdefault(camera, now) >= REPEAT_S or fault):
            self._blind_since[camera] = now
            others = f"{camera} is not inspecting, so parts cannot be told apart."
            return self._report([shot if name == camera else self._missed(name, others) for name in self._part], now)
        return []

    def tick(self, now: float) -> list[Shot]:
        if not self._part or now - self._since < self._trigger.longest_s:
            return []
        self._spoil(f"The belt has not been empty for {self._trigger.longest_s:g} s, so parts cannot be told apart.")
        return self._report(self._shots(), now)

    def end(self, camera: str) -> list[Shot]:
        """That camera has given its last frame."""
        if self._part and not self._empty_frames[camera]:
            self._spoil(f"{camera} ended before the part had gone by.")
        self._empty_frames[camera] = math.inf
        return self._close_if_over()

    def stop(self) -> list[Shot]:
        if self._part:
            self._spoil("The station stopped before the part had gone by.")
        self._empty_frames = dict.fromkeys(self._empty_frames, math.inf)
        return self._close_if_over()

    def _is_empty(self, shot: Shot) -> bool:
        views: list[Result | Tile] = [shot.result, *shot.result.tiles]
        if not all(map(is_known, views)):
            return False
        # Belt is unlike the good photos too, so a part's defect can win that label.
        return {*(shot.insight.surfaces or (each.top_k[0].label for each in views))} == {self._empty}

    def _close_if_over(self) -> list[Shot]:
        if not self._part or min(self._empty_frames.values()) < self._trigger.gap_frames:
            return []
        real = any(each.spoiled or each.count >= self._trigger.least_frames for each in self._part.values())
        shots = self._shots() if real and (self._seen_since_report or not self._reported) else []
        self._advise(max(each.failing_ends for each in self._part.values()))
        self._part, self._seen_since_report = {}, False
        return shots

    def _advise(self, ends: int) -> None:
        """Only a person can tell belt from a fault at both ends, so those frames count until one says otherwise."""
        if ends > self._advised:
            self._advised = ends
            advice = "A part failed only in up to %d frames at each end. If they show belt too, set edge_frames: %d."
            log.warning(advice, ends, ends)

    def _shots(self) -> list[Shot]:
        unseen = "This camera did not see the part."
        return [sighting.deciding() or self._missed(name, unseen) for name, sighting in self._part.items()]

    def _spoil(self, reason: str) -> None:
        for name, sighting in self._part.items():
            sighting.spoiled = self._missed(name, reason)

    def _report(self, shots: list[Shot], now: float) -> list[Shot]:
        self._since, self._reported, self._seen_since_report = now, True, False
        return shots


def _deciding(earlier: Shot, later: Shot) -> Shot:
    """The frame that speaks for both, with the higher of their anomalies."""
    shot = max(earlier, later, key=_weight)
    scores = [each.result.anomaly for each in (earlier, later) if each.result.anomaly is not None]
    return replace(shot, result=replace(shot.result, anomaly=max(scores))) if scores else shot


def _weight(shot: Shot) -> tuple[bool, float, float]:
    """A frame that fails, then one with the oddest defect, and then the first to fail or else the clearest."""
    result = shot.result
    oddest = max((each.anomaly or 1 for each in result.defects or ()), default=0)
    return result.verdict != "pass", oddest, (result.confidence or 0) if result.verdict == "pass" else 0
