"""Bringing the settings up to date after an edit, in a small part of the time that an export takes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from edge_calibration.features import Gallery
from edge_calibration.fusion import fuse
from edge_calibration.recogniser import Answers, Evidence, Recogniser, weigh
from edge_calibration.splits import Fold, enough, queries_of
from edge_calibration.validation import Folds, calibrate, choose_branches, choose_colour, default_settings
from edge_galleries.settings import Settings

_THREADS = 2  # Each holds a fold's patches.


def cross_validate(gallery: Gallery, folds: Sequence[Fold], settings: Settings) -> Answers:
    """For the folds' queries, in their order."""
    return weigh(_evidence(Folds(gallery, folds), settings), settings, np.bincount(gallery.labels))


def revalidate(
    gallery: Gallery, folds: Sequence[Fold], before: Settings, *, choose: bool
) -> tuple[Settings, Answers | None]:
    """New settings, and the answers under them for the folds' queries.

    Colour, the unknown threshold and the confidence are always fitted anew, since one class can change them. The
    branches keep their settings, which are slow to choose, unless `choose` is set.
    """
    settings = default_settings(gallery, before.unknown_rate)
    if not choose:
        settings = replace(settings, votes=before.votes, prototypes=before.prototypes, fusion=before.fusion)
    if not len(queries_of(folds)):
        return settings, None
    if choose:
        settings = choose_branches(Folds(gallery, enough(folds)), settings)[0]
    split, sizes = Folds(gallery, folds), np.bincount(gallery.labels)
    evidence = _evidence(split, settings)
    settings = replace(settings, colour=choose_colour(split, fuse(evidence.branches, settings.fusion), settings.colour))
    colour, colour_distances = split.colours(settings.colour.lightness)
    evidence = with_fields(evidence, colour=colour, colour_distances=colour_distances)
    settings = calibrate(split, evidence, sizes, settings)
    return settings, weigh(evidence, settings, sizes)


def _evidence(folds: Folds, settings: Settings) -> Evidence:
    def ask(pair: tuple[Gallery, Gallery]) -> Evidence:
        return Recogniser.fit(pair[0], replace(settings, index="cells")).evidence(pair[1].features)

    with ThreadPoolExecutor(_THREADS) as pool:
        return Evidence.join(list(pool.map(ask, folds.pairs)))
