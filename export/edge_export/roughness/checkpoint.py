"""A trained MTFE-Net with all that an export needs, so that the training photos may be gone."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from edge_calibration.roughness.scorecard import GradeCard
from edge_export.checkpoints import read_checkpoint, write_checkpoint
from edge_export.checkpoints.architectures import build_backbone
from edge_export.embedder import Architecture
from edge_export.roughness.network import BACKBONE, Heads, MtfeNet, Parts, Trunk
from edge_galleries.errors import InputError, one_line
from edge_galleries.grading import GradingSettings
from edge_galleries.manifest import View

KIND = "roughness"
_PLAIN = {
    "parts": Parts,
    "settings": GradingSettings,
    "view": View,
    "hashes": list[str],
    "groups": list[str],
    "card": GradeCard,
    "notes": list[str],
}


@dataclass(frozen=True)
class TrainedGrader:
    network: MtfeNet
    parts: Parts
    settings: GradingSettings
    view: View
    windows: np.ndarray  # (windows, side, side) uint8 from the training photos, from smooth to rough.
    hashes: list[str]  # Of those photos.
    groups: list[str]  # Their parts.
    card: GradeCard
    notes: list[str]


def save_grader(path: Path, grader: TrainedGrader, extra: dict[str, Any] | None = None) -> None:
    plain = {name: msgspec.to_builtins(getattr(grader, name)) for name in _PLAIN}
    weights = {name: value.cpu() for name, value in grader.network.state_dict().items()}
    write_checkpoint(path, KIND, {**plain, "weights": weights, "windows": torch.tensor(grader.windows)}, extra)


def load_grader(path: str | os.PathLike[str]) -> TrainedGrader:
    model = read_checkpoint(Path(path), KIND)
    try:
        plain: dict[str, Any] = {name: msgspec.convert(model[name], kind) for name, kind in _PLAIN.items()}
        heads = Heads(len(plain["settings"].calibration.taught), plain["parts"])
        network = MtfeNet(Trunk(build_backbone(Architecture(BACKBONE))), heads)
        network.load_state_dict(model["weights"])
        return TrainedGrader(network.eval(), windows=model["windows"].numpy(), **plain)
    except (LookupError, RuntimeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged, or needs another version of timm ({one_line(error, 200)}).") from error
