"""What a checkpoint says about its architecture and preprocessing."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from edge_export.checkpoints.architectures import published_config, timm_names
from edge_export.checkpoints.files import read_json
from edge_export.checkpoints.torchvision_keys import TIMM_NAMES
from edge_export.checkpoints.transformers_keys import configured
from edge_export.embedder import Architecture
from edge_galleries.errors import InputError

_NAME_KEYS = ("arch", "architecture", "model", "model_name", "backbone", "backbone_name", "encoder", "encoder_name")


@dataclass(frozen=True)
class Settings:
    architecture: Architecture | None = None
    binding: bool = False  # Written by the tool that built the model, so that --arch cannot know better.
    mean: Any = None
    std: Any = None
    side: int | None = None


def from_training(content: dict[str, Any]) -> Settings:
    """From timm's `args` or Lightning's `hyper_parameters`."""
    said = {"arch": content.get("arch")}
    for key in ("config", "cfg", "hyper_parameters", "args"):
        part = content.get(key)
        part = vars(part) if isinstance(part, argparse.Namespace | SimpleNamespace) else part
        said |= part if isinstance(part, dict) else {}
    names = [str(said.get(key)).rpartition("timm/")[2] for key in _NAME_KEYS]
    name = next((name for name in (TIMM_NAMES.get(name, name) for name in names) if name in timm_names()), None)
    by_timm = "gp" in said and name is not None
    # Elsewhere, `input_size` is as likely to be a layer's width.
    size = (said.get("input_size") if by_timm else None) or said.get("img_size") or said.get("image_size")
    size = list(size[-2:]) if isinstance(size, list | tuple) else [size]
    side = int(min(size)) if all(hasattr(length, "__index__") for length in size) else None
    args = {"global_pool": said.get("gp") or said.get("global_pool"), "bn_eps": said.get("bn_eps")}
    args = {key: value for key, value in args.items() if value is not None} | dict(said.get("model_kwargs") or {})
    mean, std = said.get("mean"), said.get("std")
    if name and by_timm:  # Its training script takes whatever was not given from the published configuration.
        published = published_config(name)
        if published["fixed_input_size"] and len(set(size)) > 1:
            args.setdefault("img_size", size)  # The count of position embeddings cannot tell an oblong's sides.
        mean, std, side = mean or published["mean"], std or published["std"], side or min(published["input_size"][1:])
    return Settings(Architecture(name or "", args), by_timm, mean, std, side)


def from_folder(folder: Path) -> Settings:
    """From the JSON files of the Hugging Face layout."""
    config = read_json(folder / "config.json")
    try:
        if "architecture" in config:
            return _from_timm_config(config)
        if "model_type" in config:
            return Settings(configured(config), True, *_normalisation(read_json(folder / "preprocessor_config.json")))
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"The configuration in {folder} has a missing or wrong entry ({error!r}).") from error
    return Settings()


def _from_timm_config(config: dict[str, Any]) -> Settings:
    data = config.get("pretrained_cfg", config)
    args = {"global_pool": config["global_pool"]} if config.get("global_pool") else {}
    architecture = Architecture(config["architecture"], args | dict(config.get("model_args") or {}))
    tagged = f"{architecture.name}.{data.get('tag')}"
    published = min(published_config(tagged if tagged in timm_names() else architecture.name)["input_size"][1:])
    side = min(data["input_size"][1:])
    # The published size is copied into every export, so only another size tells of the user's training.
    return Settings(architecture, True, data.get("mean"), data.get("std"), None if side == published else side)


def _normalisation(processor: dict[str, Any]) -> tuple[Any, Any]:
    if not processor:
        return None, None
    scale = 255 * processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 255
    if not processor.get("do_normalize", True):
        return [0.0], [1 / scale]
    mean, std = ([value / scale for value in processor[key]] for key in ("image_mean", "image_std"))
    return mean, std


def per_channel(values: Any, what: str) -> tuple[float, ...]:
    """A mean or a standard deviation for each of R, G and B."""
    try:
        numbers = tuple(float(value) for value in (values if hasattr(values, "__len__") else [values]))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) not in (1, 3) or not all(0 < number <= 1 or (number, what) == (0, "mean") for number in numbers):
        raise InputError(f"The {what} {values} is not one or three numbers on a scale of 0 to 1; set it with --{what}.")
    return numbers * (3 // len(numbers))
