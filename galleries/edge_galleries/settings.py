"""The settings that validation chooses and a bundle stores. The defaults hold where nothing can be validated."""

from typing import Literal

from msgspec import Struct

Aggregation = Literal["max", "mean", "log-mean-exp"]


class Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the manifest. An unknown field is refused, because ignoring it could change the answers."""


class ProjectionSetting(Stored, frozen=True):
    """Shrinkage LDA, or principal components alone."""

    method: Literal["lda", "pca"] = "lda"
    shrinkage: float = 0.6
    dimensions: int = 128  # At most.


class VoteSetting(Stored, frozen=True):
    """The local branches, equations 6 to 8."""

    projection: ProjectionSetting = ProjectionSetting()
    neighbours: int = 15
    alpha: float = 20.0
    merge: float = 0.0  # Patches of a class within this cosine distance are indexed as one.


class PrototypeSetting(Stored, frozen=True):
    """The global branch, equations 9 to 12."""

    projection: ProjectionSetting = ProjectionSetting()
    count: int = 1
    aggregation: Aggregation = "max"
    tau: float = 10.0


class FusionSetting(Stored, frozen=True):
    """Equations 13 to 20. `priors` weigh the single-scale, multi-scale and global branches."""

    rule: Literal["static", "reliability", "disagreement"] = "static"
    priors: tuple[float, float, float] = (0.15, 0.35, 0.5)
    cue: Literal["margin", "entropy"] = "margin"
    gamma: float = 1.0
    agreement_bonus: float = 0.1
    disagreement_penalty: float = 0.1


class ColourSetting(Stored, frozen=True):
    """The power to which the colour likelihood is raised (0 turns it off), and whether it includes lightness."""

    weight: float = 1.0
    lightness: bool = False


class AnomalySetting(Stored, frozen=True):
    """For a gallery with good labels. A frame's anomaly score is its level over `threshold`."""

    false_alarms: float = 0.02
    least: float = 0.0  # The level that a camera's small changes reach, which the threshold stays above.
    threshold: float = 1.0
    # The power to which the whole surface's scores are raised beside the odd cells' votes. None leaves those out.
    surface_weight: float | None = 0.25


class Settings(Stored, frozen=True):
    """All that turns embeddings into an answer."""

    votes: VoteSetting = VoteSetting()
    prototypes: PrototypeSetting = PrototypeSetting()
    fusion: FusionSetting = FusionSetting()
    colour: ColourSetting = ColourSetting()
    # Logistic weights for the cues of `edge_calibration.confidence`.
    confidence: tuple[float, ...] = (0.0, 0.5, -0.5, 0.0)
    unknown_rate: float = 0.02
    unknown_threshold: float = 2.0
    index: Literal["graph", "cells"] = "graph"  # How patches are searched: by HNSW, or as a large gallery needs.
    anomaly: AnomalySetting | None = None


class Screening(Stored, frozen=True):
    """Which frames a cascade's first stage answers. Distances are in the spacings of the small network's vectors."""

    temperature: float
    confidence: tuple[float, ...]
    least_margin: float  # The log-odds of the first class against the second.
    most_distance: float
    unknown_threshold: float  # The unit of the novelty that it gives. It calls no frame unknown.
    share: float  # Of the cross-validation photos, which it answered.
