"""Comparing a gallery's own photos with its good ones."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from edge_calibration.anomaly.bank import Banks, odd_cells, oddness
from edge_calibration.anomaly.marks import excess, find_ceilings
from edge_calibration.features import Features, Gallery, Good
from edge_galleries.bundle import Store
from edge_galleries.errors import InputError
from edge_galleries.manifest import StoredPhoto
from edge_galleries.settings import AnomalySetting
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.gallery.wording import label_key, listed
from edge_runtime.progress import track
from edge_runtime.sampling import spread

MOST_CLASSES = 200
_NOISE_MARGIN = 1.25
_SHAKEN = 8

Shake = Callable[[int], list[Features]]  # From a photo's row to its copies with a camera's small changes.


def good_labels(typed: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """The labels that `--good` names, as the gallery spells them. `labels` has one for each photo."""
    spelling = {label_key(label): label for label in labels}
    for each in typed:
        if label_key(each) not in spelling:
            raise InputError(f"--good names {each!r}, and the gallery's labels are {listed([*spelling.values()])}.")
    good = tuple(dict.fromkeys(spelling[label_key(each)] for each in typed))
    if good:
        _check(good, labels)
    return good


def read_gallery(
    store: Store,
    photos: Sequence[StoredPhoto],
    bare: Gallery,
    good: Sequence[str],
    asked: AnomalySetting | None,
    shake: Shake | None = None,
) -> Gallery:
    """`bare` with its photos' features. With `good` labels, each keeps only its oddest cells.

    An export gives `shake`, to measure the least threshold. Edits keep that.
    """
    if asked is None:
        return replace(bare, features=[stored_features(store, photo) for photo in photos])
    _check(good, [*{photo.sha256: photo.label for photo in photos}.values()])
    is_good = np.array([photo.label in good for photo in photos])
    banks = Banks.fit(lambda row: stored_features(store, photos[row]), is_good, bare.groups)
    if shake:
        asked = structs.replace(asked, least=noise_level(banks, is_good, shake))
    rows = track(enumerate(photos), len(photos), "Comparing with the good photos")
    features = [banks.compare(row, stored_features(store, photo)) for row, photo in rows]
    files = np.unique([photo.sha256 for photo in photos], return_inverse=True)[1]
    ceilings = find_ceilings(oddness(odd_cells(features)), bare.labels, files, asked.least)
    classes, tiles = np.bincount(bare.labels, is_good) > 0, round(len(photos) / (files.max() + 1))
    return replace(bare, features=features, good=Good(classes, banks, ceilings, tiles, asked))


def mark_notes(photos: Sequence[StoredPhoto], gallery: Gallery, among: Container[str] | None = None) -> list[str]:
    """A sentence on the good photos that have a mark, if any do. `among` has the hashes of those to speak of."""
    over = excess(gallery)
    marked = (photos[row] for row in np.argsort(-over)[: (over > 1).sum()])
    if not (names := [*dict.fromkeys(each.name for each in marked if among is None or each.sha256 in among)]):
        return []
    return [
        f"Some good photos have a mark that the others lack: {listed(names)}. Such marks now pass, and defects that "
        "resemble them may. Remove a photo that shows a defect."
    ]


def noise_level(banks: Banks, is_good: np.ndarray, shake: Shake) -> float:
    """The least threshold, from the shaken copies of some good photos.

    Photos from one day can be so alike that tomorrow's noise alone would pass a threshold set on them.
    """
    rows = spread(np.flatnonzero(is_good).tolist(), _SHAKEN)
    worst = [oddness(odd_cells([banks.compare(row, each) for each in shake(row)])).max() for row in rows]
    return _NOISE_MARGIN * float(np.median(worst))


def _check(good: Sequence[str], labels: Sequence[str]) -> None:
    if sum(label in good for label in labels) < 2:
        raise InputError(
            f"Finding defects needs at least two photos of {listed(good)}, which --good names, and does best with 50 "
            "or more."
        )
    if len(set(labels)) > MOST_CLASSES:
        raise InputError(f"A gallery with --good holds at most {MOST_CLASSES} classes.")
