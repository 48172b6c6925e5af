"""From a file, a folder or a timm name to an embedder."""

import ast
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from edge_export.checkpoints import keys
from edge_export.checkpoints.architectures import (
    DEFAULT_MODEL,
    fixed_size,
    pretrained_backbone,
    probe,
    published_config,
)
from edge_export.checkpoints.backbones import Match, match, suggestion
from edge_export.checkpoints.files import Weights, read_file
from edge_export.checkpoints.heads import HEAD_FILE, find_head
from edge_export.checkpoints.own_format import is_ours, own_embedder
from edge_export.checkpoints.settings import Settings, from_folder, from_training, per_channel
from edge_export.checkpoints.torchvision_keys import TIMM_NAMES, is_torchvision
from edge_export.embedder import Architecture, TorchEmbedder
from edge_galleries.errors import InputError

logger = logging.getLogger(__name__)

_SUFFIXES = {".pt", ".pth", ".tar", ".ckpt", ".bin", ".safetensors", ".onnx", ".json", ".pkl"}
_FOLDER_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def load_embedder(
    source: str | None = None,
    *,
    arch: str | None = None,
    head: Path | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    arch_args: Sequence[str] = (),
    head_layers: str | None = None,
    prefix: str | None = None,
    ignore: Sequence[str] = (),
) -> TorchEmbedder:
    """Loads a checkpoint file, a Hugging Face folder or a timm name. The keywords are edge-export's options.

    Raises InputError rather than return a model that might compute something other than the trained one.
    """
    name = str(source or DEFAULT_MODEL)
    path = _weights_file(name)
    assumptions: list[str] = []
    if path is None:
        _refuse(name, arch=arch, arch_arg=arch_args, prefix=prefix)
        embedder = _published(name)
        if head or head_layers or ignore:
            weights = keys.without(_head_weights(head, {}, assumptions), ignore)
            embedder = replace(embedder, head=find_head(weights, _width(embedder), (), head_layers, assumptions))
    elif is_ours(content := read_file(path)):
        _refuse(path, arch=arch, arch_arg=arch_args, prefix=prefix, head=head, head_layers=head_layers, ignore=ignore)
        embedder = own_embedder(path, content)
    else:
        settings = from_folder(path.parent) if path.name in _FOLDER_WEIGHTS else from_training(content)
        settings = replace(settings, mean=mean or settings.mean, std=std or settings.std)
        weights = _gathered(path, content, assumptions, ignore)
        weights = keys.without(weights | _head_weights(head, weights, assumptions), ignore)
        found = _matched(path, weights, _architecture(settings, arch, arch_args), prefix)
        embedder = _trained(found, settings, is_torchvision(weights), assumptions)
        projection = find_head(found.rest, _width(embedder), found.classifiers, head_layers, assumptions)
        embedder = replace(embedder, head=projection)
    mean, std = per_channel(mean or embedder.mean, "mean"), per_channel(std or embedder.std, "std")
    for sentence in assumptions:
        logger.warning(sentence)
    return replace(embedder, mean=mean, std=std, assumptions=tuple(assumptions))


def _weights_file(source: str) -> Path | None:
    """None for what can only be a model's name."""
    path = Path(source).expanduser()
    if path.is_dir():
        for name in _FOLDER_WEIGHTS:
            if (path / name).exists():
                return path / name
        raise InputError(f"The folder {path} has no {' or '.join(_FOLDER_WEIGHTS)}; give the checkpoint file itself.")
    if path.exists():
        return path
    if path.name != source or path.suffix.lower() in _SUFFIXES:
        raise InputError(f"There is no file or folder at {path}.")
    return None


def _published(name: str) -> TorchEmbedder:
    config, architecture = published_config(name), Architecture(name)
    backbone = pretrained_backbone(architecture)
    return TorchEmbedder(name, backbone, nn.Identity(), config["mean"], config["std"], architecture=architecture)


def _refuse(source: object, **options: object) -> None:
    for option, value in options.items():
        if value:
            raise InputError(f"--{option.replace('_', '-')} does not apply to {source}, which describes itself.")


def _gathered(path: Path, content: dict[str, Any], assumptions: list[str], ignore: Sequence[str] = ()) -> Weights:
    weights = keys.gather(content, assumptions, ignore)
    if not weights:
        raise InputError(f"{path} holds no state dict, only {keys.listed(map(str, content), 6) or 'an empty one'}.")
    return weights


def _head_weights(path: Path | None, others: Weights, assumptions: list[str]) -> Weights:
    if path is None:
        return {}
    if any(keys.within(key, HEAD_FILE) for key in others):
        raise InputError(f"--head gives an {HEAD_FILE}, but the checkpoint already has one.")
    content = read_file(path)
    # pytorch-metric-learning saves an empty state dict for a model that has no embedder.
    weights = _gathered(path, content, assumptions) if content else {}
    return {f"{HEAD_FILE}.{key}": value for key, value in weights.items()}


def _architecture(settings: Settings, arch: str | None, arch_args: Sequence[str]) -> Architecture:
    architecture = settings.architecture or Architecture("")
    if arch:
        arch = TIMM_NAMES.get(arch, arch)
        if settings.binding and arch.partition(".")[0] != architecture.name.partition(".")[0]:
            raise InputError(f"The checkpoint says that it is a {architecture.name}, but --arch says {arch}.")
        architecture = replace(architecture, name=arch)
    return replace(architecture, args=architecture.args | dict(map(_argument, arch_args)))


def _argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--arch-arg {text} is not of the form NAME=VALUE.")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _matched(path: Path, weights: Weights, architecture: Architecture, prefix: str | None) -> Match:
    if broken := [key for key, value in weights.items() if not value.isfinite().all()]:
        raise InputError(f"{path} has NaN or infinite values in {keys.listed(broken)}, so its training diverged.")
    if not architecture.name:
        raise InputError(f"{path} does not name its architecture; {suggestion(weights)}.")
    found = match(weights, architecture)
    if found.problems:
        raise InputError(
            f"{path} does not fit {architecture.name}: {'; '.join(found.problems)}; {suggestion(weights)}."
        )
    keys.confirm_prefix(found.prefix, prefix)
    return found


def _trained(found: Match, settings: Settings, by_torchvision: bool, assumptions: list[str]) -> TorchEmbedder:
    """The backbone with its preprocessing, and no head yet."""
    name, backbone = found.architecture.name, found.backbone()
    config = published_config(name)
    mean, std = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD) if by_torchvision else (config["mean"], config["std"])
    size = fixed_size(backbone)
    side = settings.side or (min(size) if size and tuple(size) != tuple(config["input_size"][1:]) else None)
    mean, std = (mean if settings.mean is None else settings.mean), (std if settings.std is None else settings.std)
    if settings.mean is None or settings.std is None:
        assumptions.append(
            f"The checkpoint does not say how images were normalised, so taking mean {mean} and std {std}; "
            "--mean and --std set others."
        )
    return TorchEmbedder(name, backbone, nn.Identity(), mean, std, side, architecture=found.architecture)


def _width(embedder: TorchEmbedder) -> int:
    try:
        features = probe(embedder.backbone)
    except (RuntimeError, AttributeError, AssertionError) as error:
        raise InputError(f"This {embedder.name} cannot embed an RGB image ({error}).") from error
    if features.ndim != 2:
        raise InputError(f"This {embedder.name} has no pooling; state it, for example --arch-arg global_pool=avg.")
    return features.shape[1]
