"""GET /state: all that the live view shows. Nothing here runs unless somebody is looking."""

import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from edge_galleries.errors import InputError
from edge_runtime.line.contract import Health, Line, Shot, versions_of
from edge_runtime.results import Result
from edge_runtime.web.defects import DefectCard, defect_cards, heat_picture
from edge_runtime.web.history import Decision, History, Reject, kind
from edge_runtime.web.pictures import Picture

HOLD_SECONDS = 3.0  # A verdict leaves the screen after this, unless another follows it.
PICTURE_SECONDS = 0.2  # However many are looking.
PATCH_SECONDS = 2.0
_PICTURE_AREA = 800 * 600  # Shared between the cameras.
_PATCH_AREA = 96 * 96
_MOST_WITH_PATCHES = 2  # The page has no room for those of more cameras.
_RATE_SECONDS = 3.0


@dataclass
class _Panel:
    """What was last drawn for a camera. A picture and its result always change together."""

    result: Result | None = None
    picture: Picture | None = None
    size: tuple[int, int] | None = None  # The frame's width and height.
    heat: Picture | None = None
    defects: list[DefectCard] = field(default_factory=list)
    drawn: float = float("-inf")
    patches: list[dict[str, Any]] = field(default_factory=list)
    searched: float = float("-inf")
    searched_for: Result | None = None
    counts: deque[tuple[float, int]] = field(default_factory=deque)


class View:
    """One thread at a time may use it."""

    def __init__(self, line: Line, history: History) -> None:
        self._line, self._history = line, history
        self._panels: dict[str, _Panel] = {}

    def state(self, have: Collection[str]) -> dict[str, Any]:
        """Pictures are given by id, and in full unless the page says that it has them."""
        pictures: dict[str, str] = {}

        def refer(picture: Picture | None) -> str | None:
            if picture and picture.id not in have:
                pictures[picture.id] = picture.url
            return picture.id if picture else None

        health, latest = self._line.health(), self._line.latest()
        decisions, rejects, totals = self._history.read()
        cameras = []
        for name in health.cameras:
            panel = self._panels.setdefault(name, _Panel())
            camera = self._camera(name, panel, health, decisions.get(name), latest.get(name))
            patches = [each | {side: refer(each[side]) for side in ("window", "patch")} for each in panel.patches]
            defects = [
                {"picture": refer(card.picture), "matches": [refer(each) for each in card.matches.values()]}
                for card in panel.defects
            ]
            frame = {"picture": refer(panel.picture), "heat": refer(panel.heat), "size": panel.size}
            cameras.append(camera | frame | {"patches": patches, "defects": defects})
        return {
            **versions_of(self._line, health),
            "region": self._line.inspector.bundle.manifest.view.region,
            "cameras": cameras,
            "outputs": health.outputs,
            "totals": totals,
            "rejects": [_describe(each) | {"picture": refer(each.picture), "frame": each.frame} for each in rejects],
            "pictures": pictures,
        }

    def _camera(
        self, name: str, panel: _Panel, health: Health, decision: Decision | None, latest: Shot | None
    ) -> dict[str, Any]:
        now, cameras = time.monotonic(), len(health.cameras)
        state, shot = _state(health, name, decision, now), latest
        if decision and (state not in ("waiting", "lost", "stopped") or not latest):
            shot = decision.shot
        if shot and shot.result is not panel.result:
            changed = panel.result is None or kind(shot.result) != kind(panel.result)
            if changed or now - panel.drawn >= PICTURE_SECONDS:
                _draw(panel, shot, _PICTURE_AREA // cameras, now)
                if shot.result.defects and cameras <= _MOST_WITH_PATCHES:
                    panel.defects = defect_cards(shot, self._line.inspector.past, panel.defects)
                else:
                    panel.defects = []
        if shot and shot.result is panel.result and cameras <= _MOST_WITH_PATCHES and not panel.defects:
            _search(panel, shot, PATCH_SECONDS * cameras, now)
        return {
            "name": name,
            "state": state,
            "fault": health.cameras[name],
            "fps": _rate(panel.counts, health.frames.get(name, 0), now),
            "result": panel.result.to_dict() if panel.result else None,
            "last": decision
            and {"part": decision.shot.result.part, "passed": decision.part_passed, "age_s": int(now - decision.at)},
        }


def _state(health: Health, name: str, decision: Decision | None, now: float) -> str:
    if not health.running:
        return "stopped"
    if health.cameras[name]:
        return "lost"
    if not decision or now - decision.at > HOLD_SECONDS + decision.shot.result.latency_ms / 1000:
        return "waiting"
    result = decision.shot.result
    if result.status == "not_inspected":
        return result.status
    if result.verdict != "pass":
        return "fail"
    return "pass" if decision.part_passed else "failed_elsewhere"


def _draw(panel: _Panel, shot: Shot, area: int, now: float) -> None:
    pixels = shot.pixels
    panel.result, panel.drawn = shot.result, now
    panel.picture = None if pixels is None else Picture(pixels, area, shot.result.bit_depth)
    panel.size = None if pixels is None else (pixels.shape[1], pixels.shape[0])
    panel.heat = heat_picture(shot.insight.heats, panel.size) if panel.size else None
    if panel.searched_for and kind(panel.searched_for) != kind(shot.result):
        panel.patches, panel.searched_for = [], None  # They would explain another answer than the one beside them.


def _search(panel: _Panel, shot: Shot, seconds: float, now: float) -> None:
    if panel.searched_for is shot.result or now - panel.searched < (seconds if panel.searched_for else seconds / 4):
        return
    panel.searched, panel.searched_for = now, shot.result
    try:
        found = shot.insight.nearest()
    except (InputError, OSError):  # The bundle was replaced under the station, which inspects on from memory.
        found = []
    best = {near.match.scale: near for near in sorted(found, key=lambda near: near.match.similarity)}
    panel.patches = [
        {
            "label": near.match.label,
            "source": near.match.source,
            "similarity": near.match.similarity,
            "window": Picture(near.window, _PATCH_AREA),
            "patch": Picture(near.patch, _PATCH_AREA),
        }
        for _, near in sorted(best.items(), reverse=True)
    ]


def _rate(counts: deque[tuple[float, int]], frames: int, now: float) -> float | None:
    """Frames a second over the last few seconds, once two looks are far enough apart to tell."""
    counts.append((now, frames))
    while now - counts[0][0] > _RATE_SECONDS:
        counts.popleft()
    since, before = counts[0]
    return round((frames - before) / (now - since), 1) if now - since >= 0.5 else None


def _describe(reject: Reject) -> dict[str, Any]:
    result = reject.result
    why = result.reason or " ".join(result.failed[:3])
    return {"time": result.time, "part": result.part, "camera": result.camera, "why": why, "count": reject.count}
