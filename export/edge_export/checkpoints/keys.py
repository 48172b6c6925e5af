"""Finds the weights in a checkpoint, and the backbone among the weights."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch

from edge_export.checkpoints.files import Weights
from edge_galleries.errors import InputError

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # DataParallel and torch.compile, at any depth.
_AVERAGED = {"state_dict_ema": "state_dict", "model_ema": "model"}
_TRAINERS_OWN = {"task_state", "task_state_ema", "current_model_state", "averaging_state"}
_USUAL_PREFIX = re.compile(
    r"((model|backbone|trunk|encoder|net|network|base|base_model|body|features|feature_extractor|student|teacher"
    r"|timm_model|dinov2|dinov2_with_registers|vit|resnet|convnext|\d+)\.)*"
)


def gather(content: dict[str, Any], assumptions: list[str], ignore: Collection[str] = ()) -> Weights:
    """Every state dict in a checkpoint as one, so that a head saved beside its backbone is not overlooked."""
    parts = {name: part for name, part in content.items() if _is_state_dict(part) and name not in _TRAINERS_OWN}
    for averaged, plain in _AVERAGED.items():
        if averaged in parts and plain in parts:
            average = parts.pop(averaged)
            if averaged not in ignore:
                parts[plain] = average
                assumptions.append(f"Using the averaged weights; --ignore {averaged} uses {plain} instead.")
    # Beside a state dict, small tensors are losses, scores and random states.
    weights = {
        str(key): value
        for key, value in content.items()
        if isinstance(value, torch.Tensor) and (value.ndim > 1 or not parts)
    }
    for name, part in parts.items():
        prefix = re.sub(r"_?state_dict(_ema)?$", "", str(name))
        weights |= {f"{prefix}.{key}".lstrip("."): value for key, value in part.items()}
    return {_WRAPPERS.sub("", key): value for key, value in weights.items()}


def _is_state_dict(part: object) -> bool:
    return isinstance(part, dict) and bool(part) and all(isinstance(value, torch.Tensor) for value in part.values())


def within(key: str, *modules: str) -> bool:
    return any(f"{key}.".startswith(f"{module.rstrip('.')}.") for module in modules)


def without(weights: Weights, ignore: Sequence[str]) -> Weights:
    for name in ignore:
        if name not in _AVERAGED and not any(within(key, name) for key in weights):
            raise InputError(f"--ignore {name} matches no weight; the checkpoint has {listed(_tops(weights), 8)}.")
    return {key: value for key, value in weights.items() if not within(key, *ignore)}


def backbone_prefix(keys: Collection[str], expected: Collection[str]) -> str:
    """The prefix under which most of the expected keys lie."""
    votes = Counter(
        key[: dot.end()] for key in keys for dot in re.finditer(r"^|(?<=\.)", key) if key[dot.end() :] in expected
    )
    best = [prefix for prefix, count in votes.items() if count == max(votes.values())]
    if len(best) > 1 and votes[best[0]] > len(expected) / 2:
        raise InputError(
            f"The checkpoint holds a backbone under each of {listed(repr(prefix) for prefix in best)}; "
            "leave out all but one with --ignore NAME."
        )
    return best[0] if best else ""


def confirm_prefix(found: str, stated: str | None) -> None:
    """Only its owner knows whether a network under an unusual name, such as `discriminator.`, is the embedder."""
    if stated is None and not _USUAL_PREFIX.fullmatch(found):
        raise InputError(
            f"The backbone's keys have the unfamiliar prefix '{found}'; if that is the embedder, pass --prefix {found}"
        )
    if stated is not None and _WRAPPERS.sub("", f"{stated.rstrip('.')}.".lstrip(".")) != found:
        raise InputError(f"The backbone's keys have the prefix '{found}', and not '{stated}' as --prefix says.")


def natural(key: str) -> list[str]:
    """Sorts `2` before `10`. safetensors does not keep the order in which a model lists its weights."""
    return [part.zfill(6) if part.isdigit() else part for part in key.split(".")]


def listed(names: Iterable[str], most: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _tops(keys: Iterable[str]) -> list[str]:
    return sorted({key.partition(".")[0] for key in keys})
