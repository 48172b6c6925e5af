"""Probe images with the trained model's own outputs, with which an engine proves itself before its first frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_galleries.arrays import Arrays, pack, unit, unpack

_INPUTS = ("image", "texture")  # Every other stored array is an output.


@dataclass(frozen=True)
class Probes:
    inputs: Sequence[Arrays]
    expected: Arrays  # For each output that is checked: (probes, ..., dim)

    @classmethod
    def record(cls, inputs: Sequence[Arrays], model: Callable[[Arrays], Arrays], names: Sequence[str]) -> "Probes":
        return cls(inputs, _stacked([model(each) for each in inputs], names))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Probes":
        arrays = unpack(data)
        given = {name: arrays.pop(name) for name in _INPUTS if name in arrays}
        return cls([dict(zip(given, each, strict=True)) for each in zip(*given.values(), strict=True)], arrays)

    def to_bytes(self) -> bytes:
        return pack({**_stacked(self.inputs, list(self.inputs[0])), **self.expected})

    def error(self, engine: Callable[[Arrays], Arrays]) -> float:
        """The largest mean cosine distance of an output from what is expected.

        It is infinite where an answer is not a number, or is nearer to another probe's than to its own. So constant
        outputs fail at any tolerance, and so do swapped channels, since one of an embedder's probes is another with red
        and blue exchanged.
        """
        count, distances = len(self.inputs), []
        for name, given in self.record(self.inputs, engine, list(self.expected)).expected.items():
            rows = given[0].size // given.shape[-1]
            distances.append(1 - unit(given).reshape(count, -1) @ unit(self.expected[name]).reshape(count, -1).T / rows)
        mean = np.mean(distances, axis=0)
        if not (mean.diagonal() <= mean.min(axis=1) + 1e-6).all():
            return float("inf")
        return max(0.0, *(float(each.diagonal().max()) for each in distances))


def _stacked(runs: Sequence[Arrays], names: Sequence[str]) -> Arrays:
    return {name: np.stack([each[name] for each in runs]) for name in names}
