"""Past defects as arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Known:
    features: np.ndarray  # (defects, measures) float32, raw, the paper's 38 first
    looks: np.ndarray | None  # (defects, dim) float16 or float32: the embedder's view, where there is an embedder
    labels: np.ndarray  # (defects,) class numbers
    groups: np.ndarray  # (defects,) numbers from 0. Defects of one photo or one part have the same.

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        looks: np.ndarray | None,
        labels: Sequence[str],
        groups: Sequence[str | None],
        photos: Sequence[Hashable],
    ) -> "Known":
        """Classes are numbered as in `sorted(set(labels))`. A photo with no group is a group of its own."""
        roots: dict[Hashable, Hashable] = {}

        def root(key: Hashable) -> Hashable:
            while (parent := roots.setdefault(key, key)) != key:
                roots[key] = key = roots[parent]
            return key

        for photo, group in zip(photos, groups, strict=True):
            if group:  # One photo may be listed under two groups, which are then one part.
                roots[root(("photo", photo))] = root(("group", group))
        parts: dict[Hashable, int] = {}
        numbers = [parts.setdefault(root(("photo", photo)), len(parts)) for photo in photos]
        classes = {label: number for number, label in enumerate(sorted(set(labels)))}
        return cls(features, looks, np.array([classes[label] for label in labels]), np.array(numbers))

    def without_looks(self) -> "Known":
        return Known(self.features, None, self.labels, self.groups)

    def __getitem__(self, rows: np.ndarray | slice) -> "Known":
        looks = None if self.looks is None else self.looks[rows]
        return Known(self.features[rows], looks, self.labels[rows], self.groups[rows])
