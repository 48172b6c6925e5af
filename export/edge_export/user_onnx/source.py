"""A user's own ONNX embedder, with our preprocessing joined in front of it and an L2 norm behind."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
import torch
from onnx import ModelProto
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from edge_export.checkpoints.settings import per_channel
from edge_export.graphs import OPSET, Run, Source, blank_image, to_onnx
from edge_export.modules import Normalise, cut_crops
from edge_export.user_onnx.rewrites import fixed, joined, rebatched, scanned, standardised
from edge_export.user_onnx.signature import ImageInput, choose_output, image_input
from edge_galleries.arrays import Arrays, unit
from edge_galleries.errors import InputError, one_line
from edge_galleries.manifest import Patches, Shape
from edge_runtime.engines.onnx_runtime import open_session
from edge_runtime.windows import window_grid

log = logging.getLogger(__name__)

_Rgb = Sequence[float] | None
_NUMBER = re.compile(r"-?\d*\.?\d+(?:e-?\d+)?")
_TRIAL_BATCH = 5  # Unlikely to equal another axis, which could hide a wrong reshape.


class OnnxSource(Source):
    """The keywords are edge-export's options. Raises InputError for a file that does not embed an RGB image."""

    def __init__(
        self, path: str | os.PathLike[str], *, mean: _Rgb = None, std: _Rgb = None, output: str | None = None
    ) -> None:
        self._path = path = Path(path).expanduser()
        self._model = _read(path)
        self._input = image_input(path, self._model.graph)
        self.name, self.modes, self.crop_side = path.stem, ("crops",), max(self._input.size)
        with _refusing(f"{path} cannot be loaded by ONNX Runtime"):
            self._session = _session(path)
        with _refusing(f"{path} does not run on an input of shape {self._input.shape()}; export it with a fixed size"):
            trials = [self._session.run(None, self._input.feed(crop)) for crop in self._input.samples(2)]
        outputs = {each.name: values for each, *values in zip(self._session.get_outputs(), *trials, strict=True)}
        self._readout = choose_output(path, outputs, self._input, output)

        said = {entry.key.lower().removeprefix("image_"): entry.value for entry in self._model.metadata_props}
        self._bgr = said.get("image.bitmappixelformat", "").lower() == "bgr8"
        mean, std = mean or _NUMBER.findall(said.get("mean", "")), std or _NUMBER.findall(said.get("std", ""))
        self.mean = per_channel(mean or IMAGENET_DEFAULT_MEAN, "mean")
        self.std = per_channel(std or IMAGENET_DEFAULT_STD, "std")
        self.trained_on, self.assumptions = None, (self._readout.assumption,) if self._readout.assumption else ()
        if not (mean and std):
            guess = f"so taking mean {self.mean} and std {self.std}; --mean and --std set others."
            self.assumptions += (f"The file does not say how images were normalised, {guess}",)
            log.warning(self.assumptions[-1])

    @cached_property
    def fingerprint(self) -> str:
        settings = repr((self.mean, self.std, self._input, self._readout)).encode()
        return hashlib.sha256(self._model.SerializeToString() + settings).hexdigest()

    def graph(self, patches: Patches, shape: Shape) -> tuple[ModelProto, Run]:
        cutter = _Cutter(Normalise(self.mean, self.std), self._input, self._bgr)

        def run(inputs: Arrays) -> Arrays:
            crops = cutter(torch.tensor(inputs["image"])).numpy()
            outputs = [self._session.run([self._readout.name], self._input.feed(crop))[0] for crop in crops]
            vectors = unit(np.stack([self._readout.vector(each) for each in outputs]))
            return {"embedding": vectors[:1], "windows": vectors[None, 1:]}

        front, count = to_onnx(cutter, blank_image(shape), ["crops"]), 1 + len(window_grid(shape).boxes)
        with _refusing(f"{self._path} cannot be converted to opset {OPSET} or later with fixed shapes"):
            return joined(front, self._batching(self._plain, self._input, count), self._readout, count), run

    @cached_property
    def _plain(self) -> ModelProto:
        return standardised(self._model, self._input.name, self._readout.name)

    @cached_property
    def _batching(self) -> Callable[[ModelProto, "ImageInput", int], ModelProto]:
        """The first way to take many crops that gives the answers of one at a time. Declared shapes often lie."""
        crops, name = self._input.samples(_TRIAL_BATCH), self._plain.graph.input[0].name
        alone, batch = _session(self._plain), self._input.batch
        answers = [alone.run(None, {name: crop[None].repeat(batch, 0)})[0] for crop in crops]
        expected = np.reshape(answers, (len(crops), batch, -1))[:, 0]
        for batching in (fixed, rebatched):
            with suppress(Exception):  # A baked batch size fails in the optimiser, on loading or on running.
                found = _session(batching(self._plain, self._input, len(crops))).run(None, {name: crops})[0]
                if np.abs(found.reshape(expected.shape) - expected).max() <= 1e-4 * np.abs(expected).max():
                    return batching
        log.warning(f"{self._path} cannot take a batch, so crops run one at a time; a dynamic batch would be faster.")
        return scanned


@contextmanager
def _refusing(sentence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The errors of protobuf, onnx and ONNX Runtime share no narrower type.
        raise InputError(f"{sentence} ({one_line(error, 300).rstrip('.')}).") from error


def _read(path: Path) -> ModelProto:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    with _refusing(f"{path} is truncated, damaged or not an ONNX model; copy it again"):
        model = onnx.load(path, "protobuf", load_external_data=False)
        if not (model.graph.output and model.opset_import):
            raise ValueError("it has no whole graph")
    files = {at.value for tensor in model.graph.initializer for at in tensor.external_data if at.key == "location"}
    with _refusing(f"{path} needs its weights whole and beside it, in {', '.join(sorted(files)[:3]) or 'their files'}"):
        onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _session(model: Path | ModelProto) -> onnxruntime.InferenceSession:
    return open_session(model if isinstance(model, Path) else model.SerializeToString())


class _Cutter(nn.Module):
    def __init__(self, normalise: Normalise, image: ImageInput, bgr: bool) -> None:
        super().__init__()
        self.normalise, self.image, self.bgr = normalise, image, bgr

    def forward(self, image: Tensor) -> Tensor:
        rgb = self.normalise(image)
        crops = cut_crops(torch.cat(rgb.split(1, dim=1)[::-1], dim=1) if self.bgr else rgb, self.image.size)
        return crops.permute(0, 2, 3, 1) if self.image.channels_last else crops
