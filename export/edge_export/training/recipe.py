"""What a user can set when training. It imports no torch, so that --help is quick."""

from dataclasses import dataclass

from edge_galleries.errors import InputError

PAPER_BACKBONE = "convnext_tiny.fb_in22k"
HEAD_RATE, BACKBONE_RATE = 2e-4, 1e-4
_LIMITS = {
    "epochs": (1, 10_000),
    "batch_size": (2, 4096),
    "learning_rate": (1e-9, 1),
    "side": (32, 1024),
    "dim": (2, 8192),
    "margin": (0, 1),
    "scale": (1, 256),
    "window": (32, 1024),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class Recipe:
    """Each field is the option of `edge-train embedder` with that name."""

    head_only: bool = False
    epochs: int = 20
    batch_size: int = 8
    learning_rate: float | None = None  # Of the backbone, or of the head where only that learns.
    side: int | None = None
    dim: int = 512
    margin: float = 0.3
    scale: float = 30.0
    seed: int = 0

    def __post_init__(self) -> None:
        _check_limits(self)


@dataclass(frozen=True)
class RoughnessRecipe:
    """Each field is the option of `edge-train roughness` with that name."""

    grades: str | None = None
    window: int | None = None
    epochs: int = 10
    learning_rate: float = 1e-3
    seed: int = 0

    def __post_init__(self) -> None:
        _check_limits(self)


def _check_limits(recipe: object) -> None:
    for name, (least, most) in _LIMITS.items():
        value = getattr(recipe, name, None)
        if value is not None and not least <= value <= most:
            raise InputError(f"--{name.replace('_', '-')} must be from {least} to {most}, not {value}.")
