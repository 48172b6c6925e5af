"""From a trained embedder to ONNX graphs with fixed shapes, and the probes that prove them."""

import copy
import hashlib
import logging
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from edge_export.embedder import TorchEmbedder
from edge_export.modules import Crops, Pooled, PooledWithCells
from edge_export.onnx_files import pack_onnx
from edge_export.probe_images import probe_images
from edge_export.tokens import merge_surplus
from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError
from edge_galleries.manifest import Patches, Shape
from edge_runtime.engines.probes import Probes
from edge_runtime.progress import track

OUTPUTS = ("embedding", "windows", "feature_map")
OPSET = 18
PAPER_CROP = 224
_LEAST_SIDE, _LEAST_CELLS = 192, 8
Run = Callable[[Arrays], Arrays]


class Source(ABC):
    """A trained embedder that can be written as graphs."""

    name: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    modes: tuple[Patches, ...]  # Those that it can run in, with the one that suits it best first.
    crop_side: int
    pooled_sides: tuple[int, ...] = ()  # Working resolutions worth trying, the fastest first.
    stride: int = 1  # Pixels to a cell of the feature map.
    assumptions: tuple[str, ...] = ()  # A sentence for each thing that the checkpoint left unsaid.
    trained_on: frozenset[str] | None = frozenset()  # The hashes of the user's photos that it learned; None if unknown.
    tuned_on: frozenset[str] = frozenset()  # Of those that chose its epoch.
    published: bool = False  # Whether it was named, and so comes from the model hub, and not from the user's file.
    is_default: bool = False  # Whether the user asked for no embedder at all, so that a budget may choose another.

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Differs wherever the computation does."""

    @abstractmethod
    def graph(self, patches: Patches, shape: Shape) -> tuple[onnx.ModelProto, Run]:
        """The graph, and the trained model doing the same job."""

    def with_cells(self) -> "Source":
        """The same embedder, with the further output in which defects are found."""
        raise InputError(
            f"--good needs a feature map, and {self.name} has none. Use a torch checkpoint or a timm name."
        )


class TorchSource(Source):
    def __init__(self, embedder: TorchEmbedder) -> None:
        self._embedder, self._has_cells = embedder, False
        backbone: Any = embedder.backbone
        self.name, self.mean, self.std = embedder.name, embedder.mean, embedder.std
        self.assumptions, self.trained_on, self.tuned_on = embedder.assumptions, embedder.trained_on, embedder.tuned_on
        self.modes = ("crops", "pooled") if embedder.trained_on_crops else ("pooled", "crops")
        config = getattr(backbone, "pretrained_cfg", {})
        fixed = config.get("fixed_input_size") and not hasattr(backbone, "set_input_size")
        if fixed or not getattr(backbone, "feature_info", None):
            self.modes, self.crop_side = ("crops",), embedder.trained_side or config["input_size"][-1]
            return
        self.stride = backbone.feature_info[-1]["reduction"]
        self.crop_side = embedder.trained_side or PAPER_CROP
        side = max(_LEAST_SIDE, _LEAST_CELLS * self.stride)
        self.pooled_sides = (embedder.trained_side,) if embedder.trained_side else (side, side * 3 // 2)

    @cached_property
    def fingerprint(self) -> str:
        whole = nn.Sequential(self._embedder.backbone, self._embedder.head)
        # A module's repr leaves out such settings as its pooling and its number of heads.
        plain = [
            (name, value)
            for module in whole.modules()
            for name, value in vars(module).items()
            if isinstance(value, int | float | str | tuple) and name != "training"
        ]
        settings = whole, plain, self._embedder.architecture, self.mean, self.std, self.crop_side
        form = " cells" * self._has_cells + " merged" * self._merges
        return weights_digest(whole, re.sub(" at 0x[0-9a-f]+", "", repr(settings)) + form)

    @property
    def _merges(self) -> bool:
        """An embedder that the user chose runs exactly as it was trained, and defects are sought in every cell."""
        return self.is_default and not self._has_cells

    def with_cells(self) -> Source:
        if "pooled" not in self.modes:
            return super().with_cells()
        source = copy.copy(self)
        vars(source).pop("fingerprint", None)
        # Defects are small, so it works at the finest resolution.
        source._has_cells, source.modes, source.pooled_sides = True, ("pooled",), self.pooled_sides[-1:]
        return source

    def graph(self, patches: Patches, shape: Shape) -> tuple[onnx.ModelProto, Run]:
        crop = self.crop_side, self.crop_side
        pooled, outputs = (PooledWithCells, (*OUTPUTS, "cells")) if self._has_cells else (Pooled, OUTPUTS)
        module = pooled(self._embedder, shape) if patches == "pooled" else Crops(self._embedder, crop)
        if patches == "pooled" and self._merges:
            merge_surplus(module.backbone)
        return to_onnx(module, blank_image(shape), outputs), as_run(module, outputs)


def blank_image(shape: Shape) -> Arrays:
    return {"image": np.zeros((1, *shape, 3), np.uint8)}


def weights_digest(module: nn.Module, settings: str = "") -> str:
    digest = hashlib.sha256(settings.encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.contiguous().numpy().tobytes())
    return digest.hexdigest()


def as_run(module: nn.Module, outputs: Sequence[str]) -> Run:
    """The module with an engine's contract."""

    @torch.no_grad()
    def run(inputs: Arrays) -> Arrays:
        given = module(*map(torch.tensor, inputs.values()))
        return {name: each.numpy() for name, each in zip(outputs, given, strict=True)}

    return run


def to_onnx(module: nn.Module, inputs: Arrays, outputs: Sequence[str]) -> onnx.ModelProto:
    """The graph takes arrays of the names, shapes and types of `inputs`."""
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(),
            tuple(map(torch.tensor, inputs.values())),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


@dataclass(frozen=True)
class Exported:
    graphs: list[bytes]  # One for each shape.
    weights: bytes
    probes: list[bytes]


def export_graphs(source: Source, patches: Patches, shapes: Sequence[Shape]) -> Exported:
    graphs, probes = [], []
    for shape in track(shapes, len(shapes), f"Writing {source.name} as ONNX"):
        try:
            graph, trained = source.graph(patches, shape)
        except (RuntimeError, AssertionError, AttributeError) as error:
            cause = f"{type(error).__name__}: {str(error).strip().splitlines()[0] if str(error).strip() else ''}"
            raise InputError(f"{source.name} cannot be exported with --patches {patches} ({cause}).") from error
        graphs.append(graph)
        probes.append(
            Probes.record([{"image": image} for image in probe_images(shape)], trained, OUTPUTS[:2]).to_bytes()
        )
    return Exported(*pack_onnx(graphs), probes)
