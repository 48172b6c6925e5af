"""Probe images with the trained model's own outputs, with which an engine proves itself before its first frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_galleries.arrays import Arrays, pack, unit, unpack


@dataclass(frozen=True)
class Probes:
    images: np.ndarray  # (probes, 1, height, width, 3) uint8
    expected: Arrays  # For each output that is checked: (probes, ..., dim)

    @classmethod
    def record(cls, images: np.ndarray, model: Callable[[Arrays], Arrays], names: Sequence[str]) -> "Probes":
        outputs = [model({"image": image}) for image in images]
        return cls(images, {name: np.stack([each[name] for each in outputs]) for name in names})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Probes":
        arrays = unpack(data)
        return cls(arrays.pop("image"), arrays)

    def to_bytes(self) -> bytes:
        return pack({"image": self.images, **self.expected})

    def error(self, engine: Callable[[Arrays], Arrays]) -> float:
        """The largest mean cosine distance of an output from what is expected.

        It is infinite where an answer is not a number, or is nearer to another probe's than to its own. One probe is
        another with red and blue exchanged, so swapped channels and constant outputs fail at any tolerance.
        """
        count, distances = len(self.images), []
        for name, given in self.record(self.images, engine, list(self.expected)).expected.items():
            rows = given[0].size // given.shape[-1]
            distances.append(1 - unit(given).reshape(count, -1) @ unit(self.expected[name]).reshape(count, -1).T / rows)
        mean = np.mean(distances, axis=0)
        if not (mean.diagonal() <= mean.min(axis=1) + 1e-6).all():
            return float("inf")
        return max(0.0, *(float(each.diagonal().max()) for each in distances))
