"""Galleries and test photos drawn from the public data sets."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_calibration.splits import deal, sample_rows
from edge_runtime.inputs.listing import Photo, list_photos

Trial = tuple[list[Photo], list[Photo]]  # A gallery, and the photos to test on.


def labels_and_groups(photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
    labels = np.unique([photo.label for photo in photos], return_inverse=True)[1]
    return labels, np.unique([photo.group or photo.name for photo in photos], return_inverse=True)[1]


def sample(photos: list[Photo], count: int) -> list[Photo]:
    """With the classes as even as they allow, and one photo of each part before any second."""
    return [photos[row] for row in sample_rows(*labels_and_groups(photos), count)] if count < len(photos) else photos


def grouped_folds(folder: Path, folds: int, gallery_size: int) -> Iterator[Trial]:
    """Every photo is tested once. The set's own test.csv has a single tile of one class."""
    photos = [replace(each, split=None) for name in ("gallery.csv", "test.csv") for each in list_photos(folder / name)]
    dealt = list(zip(photos, deal(*labels_and_groups(photos), folds), strict=True))
    for fold in range(folds):
        gallery = sample([photo for photo, hand in dealt if hand != fold], gallery_size)
        yield gallery, [photo for photo, hand in dealt if hand == fold]


def write_table(path: Path, photos: Sequence[Photo]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(photo.path.absolute(), photo.label, photo.group, photo.split) for photo in photos]
        csv.writer(file).writerows([("path", "label", "group", "split"), *rows])
    return path
