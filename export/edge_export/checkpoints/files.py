"""Reads a checkpoint's files without running anything in them."""

import argparse
import json
import re
import warnings
from collections import OrderedDict
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import safetensors.torch
import torch

from edge_galleries.errors import InputError

Weights = dict[str, torch.Tensor]


class _Numbers(list):
    """Stands in for a pickled numpy array: the real class can be made to read arbitrary memory."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple) -> None:
        _version, _shape, dtype, _fortran, data = state
        self[:] = np.frombuffer(data, dtype).tolist()


# By the name in the file, which depends on the operating system and the versions that wrote it.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    SimpleNamespace,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
    (_Numbers, "numpy.ndarray"),
    *[(_Numbers, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")],
    *[(np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")],
    *[
        (pure, f"{module}.{name}")
        for module in ("pathlib", "pathlib._local")
        for pure in (PurePosixPath, PureWindowsPath)
        for name in (pure.__name__, pure.__name__.removeprefix("Pure"))
    ],
    *[
        (OrderedDict, f"{module}.AttributeDict")
        for module in (
            "lightning.fabric.utilities.data",
            "lightning_fabric.utilities.data",
            "lightning.pytorch.utilities.parsing",
            "pytorch_lightning.utilities.parsing",
        )
    ],
]


def unpickle(file: Path | IO[bytes]) -> Any:
    with torch.serialization.safe_globals(_HARMLESS), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of what it is about to refuse.
        return torch.load(file, map_location="cpu", weights_only=True)


def read_file(path: Path) -> dict[str, Any]:
    """The content of a file from `torch.save` or safetensors, whatever its suffix."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer and not the weights; fetch them with 'git lfs pull'.")
    try:
        content = safetensors.torch.load(path.read_bytes()) if start[8:9] == b"{" else unpickle(path)
    except Exception as error:  # Damaged bytes surface as almost any type.
        raise InputError(_unreadable(path, str(error))) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__} and not a state dict.")
    return content


def _unreadable(path: Path, reason: str) -> str:
    advice = "save the weights alone, with torch.save(model.state_dict(), path)"
    if called := re.search(r"GLOBAL ([\w.]+)", reason):
        return f"{path} is refused because loading it would run code ({called[1]}); {advice}."
    if "TorchScript" in reason:
        return f"{path} is a TorchScript program, which is code; {advice}."
    if "but got" in reason:
        return f"{path} holds Python objects that cannot be loaded safely; {advice}."
    return f"{path} is truncated, damaged or not a checkpoint; copy it again, or {advice}."


def read_json(path: Path) -> dict[str, Any]:
    """Empty where there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} cannot be read as a JSON object ({error}).") from error
