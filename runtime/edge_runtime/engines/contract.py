"""The one contract that every engine meets: named arrays in, named arrays out."""

from abc import ABC, abstractmethod
from importlib import metadata
from pathlib import Path
from typing import ClassVar

import numpy as np

from edge_galleries.arrays import Arrays
from edge_galleries.errors import InputError


class EngineError(InputError):
    """An engine cannot be used here. The message says why, and how to mend it."""


class WrongAnswersError(EngineError):
    """An engine runs, but failed its self-test or the accuracy gate."""


def finite(values: np.ndarray, network: object) -> np.ndarray:
    """What the network gave, unless it overflowed on this frame, as a low precision can."""
    if not np.isfinite(values).all():
        raise WrongAnswersError(f"{network} gave values that are not numbers.")
    return values


class Engine(ABC):
    """One graph with fixed shapes, loaded on one device. One thread uses it at a time.

    A module that defines an engine imports its library only when it is used, because start-up time counts.
    """

    name: ClassVar[str]
    gpu: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def describe(cls) -> str:
        """The library versions and the device. Raises EngineError, quickly, where the engine cannot run."""

    @abstractmethod
    def __init__(self, graph: Path, weights: Path) -> None:
        """Both files are named by their content. An ONNX graph names its weights file itself, beside it."""

    @abstractmethod
    def run(self, inputs: Arrays) -> Arrays:
        """Every output of the graph, as arrays that the caller may keep."""


def installed_version(*distributions: str) -> str:
    """That of the first distribution that is installed, without importing it."""
    for name in distributions:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    raise EngineError(f"{distributions[0]} is not installed. Install it with: pip install {distributions[0]}")
