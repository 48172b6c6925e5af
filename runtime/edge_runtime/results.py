"""The one result type. docs/running.md describes its fields."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np

from edge_galleries.manifest import Box

Status = Literal["ok", "unknown", "not_inspected"]


@dataclass(frozen=True)
class Candidate:
    label: str
    score: float


@dataclass(frozen=True)
class Branch:
    """The answer of one branch alone, and how much it counted."""

    weight: float
    top_k: list[Candidate]


@dataclass(frozen=True)
class PatchMatch:
    """A window of the frame, and the gallery patch nearest to it. Each box is in its own image's pixels."""

    box: Box
    scale: int
    label: str
    source: str
    source_box: Box
    similarity: float


@dataclass(frozen=True)
class Explanation:
    branches: dict[str, Branch]
    colour: Branch
    patches: list[PatchMatch]
    picture: str | None = None


@dataclass(frozen=True)
class RoughestWindow:
    box: Box
    grade: str
    ra_um: float | None


@dataclass(frozen=True)
class Roughness:
    """Without a `grade`, `reason` says why the frame got none. Ra is given if the model learned from measurements."""

    grade: str | None = None
    confidence: float | None = None
    ra_um: float | None = None
    ra_interval_um: tuple[float, float] | None = None
    roughest: RoughestWindow | None = None  # Of a frame that was graded in several windows.
    windows: int | None = None
    unsound: list[Box] = field(default_factory=list)  # Windows that were left out of the grade.
    reason: str | None = None


@dataclass(frozen=True)
class SimilarDefect:
    source: str
    label: str
    distance: float
    id: str  # Finds its picture, and names it to `edge-gallery remove`.
    box: Box  # In its own photo.
    notes: dict[str, str]
    alike: list[str]  # The features that make the two alike, in words.


@dataclass(frozen=True)
class Defect:
    """One region. It has no `label` and nothing `similar` where the bundle holds no past defects."""

    box: Box
    area: int  # In pixels.
    outline: list[tuple[int, int]]  # x and y in the frame.
    label: str | None = None
    votes: float | None = None  # The label's share of the vote.
    anomaly: float | None = None  # Of a region that was found, and not drawn.
    similar: list[SimilarDefect] = field(default_factory=list)
    picture: str | None = None


@dataclass(frozen=True)
class Tile:
    """One cell of the line's grid, inspected as a frame of its own."""

    box: Box
    status: Status
    top_k: list[Candidate] = field(default_factory=list)
    confidence: float | None = None
    novelty: float | None = None
    anomaly: float | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    source: str
    camera: str | None = None
    frame: int | None = None
    time: str | None = None  # When the frame was taken: ISO 8601, in UTC, to the millisecond.
    part: str | None = None
    status: Status
    reason: str | None = None
    top_k: list[Candidate] = field(default_factory=list)
    confidence: float | None = None
    novelty: float | None = None
    first_stage: bool | None = None  # Whether a cascade's small network answered alone. None without a cascade.
    anomaly: float | None = None  # Above 1, some part of the frame is unlike the good photos.
    roughness: Roughness | None = None
    defects: list[Defect] | None = None  # None where nothing looked for them.
    more_defects: int | None = None  # Regions beyond those that are listed, which were counted and no more.
    tiles: list[Tile] = field(default_factory=list)
    recipe: str | None = None
    verdict: Literal["pass", "fail"] | None = None
    failed: list[str] = field(default_factory=list)  # Why the verdict is fail.
    explain: Explanation | None = None
    bit_depth: int | None = None
    dropped: int | None = None  # Frames of a live camera that were passed over before this one.
    age_ms: float | None = None  # From the frame's arrival to this result.
    bundle: str
    latency_ms: float
    stage_ms: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """As `edge-run` writes it: a field that does not apply is left out."""
        return _applying({**msgspec.to_builtins(self), "stage_ms": None})


def _applying(value: Any) -> Any:
    if isinstance(value, dict):
        kept = (name for name, each in value.items() if each is not None and (each != [] or name == "defects"))
        return {name: _applying(value[name]) for name in kept}
    return [_applying(each) for each in value] if isinstance(value, list) else value


def top_candidates(scores: np.ndarray, labels: tuple[str, ...], count: int) -> list[Candidate]:
    """From (classes,) scores. A tie falls to the earlier class."""
    return [Candidate(labels[row], round(float(scores[row]), 6)) for row in (-scores).argsort(kind="stable")[:count]]
