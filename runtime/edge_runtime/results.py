"""The one result type. docs/running.md describes its fields."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np

from edge_runtime.windows import Box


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


@dataclass(frozen=True, kw_only=True)
class Result:
    source: str
    frame: int | None = None
    status: Literal["ok", "unknown", "not_inspected"]
    reason: str | None = None
    top_k: list[Candidate] = field(default_factory=list)
    confidence: float | None = None
    novelty: float | None = None
    explain: Explanation | None = None
    bit_depth: int | None = None
    bundle: str
    latency_ms: float
    stage_ms: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """As `edge-run` writes it: a field that does not apply is left out."""
        fields = msgspec.to_builtins(self)
        return {name: value for name, value in fields.items() if value not in (None, []) and name != "stage_ms"}


def top_candidates(scores: np.ndarray, labels: tuple[str, ...], count: int) -> list[Candidate]:
    """From (classes,) scores. A tie falls to the earlier class."""
    return [Candidate(labels[row], round(float(scores[row]), 6)) for row in (-scores).argsort(kind="stable")[:count]]
