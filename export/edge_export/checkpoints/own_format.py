"""The checkpoints that edge-train writes: plain values and tensors, which say all that is needed to load them."""

import copy
import io
import pickle
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from edge_export.checkpoints.architectures import build_backbone, fixed_size, probe
from edge_export.checkpoints.files import read_file, unpickle
from edge_export.checkpoints.heads import build_head, describe, layers_of
from edge_export.embedder import Architecture, TorchEmbedder
from edge_galleries.atomic import write_whole
from edge_galleries.errors import InputError, one_line

FORMAT = "surface-edge"
VERSION = 1


def write_checkpoint(path: Path, kind: str, model: dict[str, Any], extra: dict[str, Any] | None = None) -> None:
    """Writes a model of any kind, all or nothing. `extra` is for a trainer's own state."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, "version": VERSION, "kind": kind, "model": model, "extra": extra or {}}, buffer)
    buffer.seek(0)
    try:
        unpickle(buffer)  # Better to learn now than when a long run is to be resumed.
    except pickle.UnpicklingError as error:
        raise ValueError("A checkpoint can hold only tensors and plain values.") from error
    try:
        write_whole(path, buffer.getvalue(), durable=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def read_checkpoint(path: Path, kind: str) -> dict[str, Any]:
    """The `model` that `write_checkpoint` was given."""
    return _checked(path, read_file(path), kind)["model"]


def read_extra(path: Path, kind: str = "embedder") -> dict[str, Any]:
    return _checked(path, read_file(path), kind)["extra"]


def is_ours(content: dict[str, Any]) -> bool:
    return isinstance(content.get("format"), str) and content["format"] == FORMAT


def _checked(path: Path, content: dict[str, Any], kind: str) -> dict[str, Any]:
    if not is_ours(content):
        raise InputError(f"{path} was not written by edge-train.")
    if content.get("version") != VERSION:
        raise InputError(
            f"{path} has checkpoint format {content.get('version')}, and this release reads format {VERSION}; "
            "upgrade surface-edge."
        )
    if content.get("kind") != kind:
        raise InputError(f"{path} holds a model of the kind '{content.get('kind')}', and '{kind}' is needed here.")
    return content


def save_embedder(path: Path, embedder: TorchEmbedder, extra: dict[str, Any] | None = None) -> None:
    """Raises ValueError, and writes nothing, unless the file would load as a model with the same output."""
    backbone: Any = copy.deepcopy(embedder.backbone).cpu().float().eval()
    head = copy.deepcopy(embedder.head).cpu().float().eval()
    architecture = embedder.architecture or Architecture(backbone.pretrained_cfg["architecture"])
    if size := fixed_size(backbone):  # A trainer may have changed it since the model was built.
        architecture = replace(architecture, args=architecture.args | {"img_size": size})
    steps, head_weights = describe(head)
    # Building a model draws random numbers, which would change the rest of a seeded run.
    with torch.random.fork_rng(devices=[]):
        features = probe(backbone)
        model = {
            "name": embedder.name,
            "architecture": asdict(architecture),
            "backbone": backbone.state_dict(),
            "head": {"features": features.shape[1], "steps": steps, "weights": head_weights},
            "mean": [float(value) for value in embedder.mean],
            "std": [float(value) for value in embedder.std],
            "trained_side": embedder.trained_side,
            "trained_on_crops": embedder.trained_on_crops,
            "trained_on": sorted(embedder.trained_on),
            "tuned_on": sorted(embedder.tuned_on),
        }
        try:
            again = _restored(model)
            torch.testing.assert_close(again.head(probe(again.backbone)), head(features))
        except (AssertionError, InputError, RuntimeError) as error:
            raise ValueError(f"The embedder would not load as it is from {architecture} and {steps}.") from error
    write_checkpoint(path, "embedder", model, extra)


def own_embedder(path: Path, content: dict[str, Any]) -> TorchEmbedder:
    try:
        return _restored(_checked(path, content, "embedder")["model"])
    except (LookupError, TypeError, RuntimeError) as error:
        reason = one_line(error, 200)
        raise InputError(f"{path} is damaged, or needs another version of timm ({reason}).") from error


def _restored(model: dict[str, Any]) -> TorchEmbedder:
    architecture, head = Architecture(**model["architecture"]), model["head"]
    backbone = build_backbone(architecture)
    backbone.load_state_dict(model["backbone"])
    return TorchEmbedder(
        model["name"],
        backbone,
        build_head(head["steps"], layers_of(head["weights"]), head["features"]),
        tuple(model["mean"]),
        tuple(model["std"]),
        model["trained_side"],
        model["trained_on_crops"],
        architecture,
        trained_on=frozenset(model["trained_on"]),
        tuned_on=frozenset(model["tuned_on"]),
    )
