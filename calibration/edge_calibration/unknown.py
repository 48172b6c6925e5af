"""How unlike the gallery a frame is, and the threshold past which it is `unknown`.

This uses the unprojected vectors: a projection keeps only what separates the classes it was fitted on.
"""

from statistics import NormalDist

import numpy as np

from edge_calibration.colour import ClassColours
from edge_calibration.features import Gallery, colours_of, rows_by
from edge_galleries.settings import Settings

# Colour adds to the distance only beyond this many spreads from a class's own.
COLOUR_MARGIN = 3.0
# Cosine distances: below the first, rounding decides; the second stands in where no class has two parts.
_LEAST_SPACING = 0.005
_UNMEASURED_SPACING = 0.2
_JITTER_MARGIN = 1.25
# Between these jitters, in spacings, a gallery goes from showing a camera's changes to lacking them.
_UNIFORM = (1.5, 2.0)
_STRAY_MARGIN = 2.0
_PARTS_PER_STRAY = 25
_BLOCK = 1024


class Neighbourhoods:
    """The gallery's whole-image vectors, and how far apart each class's own photos usually lie."""

    def __init__(self, wholes: np.ndarray, labels: np.ndarray, spacings: np.ndarray) -> None:
        order = np.argsort(labels, kind="stable")
        self._wholes = wholes[order]
        self._starts = np.searchsorted(labels[order], np.arange(len(spacings)))
        self.spacings = spacings

    def distances(self, wholes: np.ndarray) -> np.ndarray:
        """To the nearest photo of each class, in that class's spacings: (queries, classes)."""
        nearest = np.maximum.reduceat(wholes @ self._wholes.T, self._starts, axis=1)
        return np.maximum(1 - nearest, 0) / self.spacings


def class_spacings(gallery: Gallery) -> np.ndarray:
    """Each class's usual distance from a photo to the nearest of another part: (classes,).

    Distances in this unit mean the same in a small gallery and a large one, so a threshold set in
    cross-validation still holds for the final fit. Half of it (on a log scale) is shared by all classes, which
    keeps a varied class from claiming every unknown surface.
    """
    classes = gallery.labels.max() + 1
    nearest, typical = np.full((2, classes), np.nan)
    for label, rows in enumerate(rows_by(gallery.labels)):
        wholes, parts = gallery.wholes[rows], gallery.parts[rows]
        if len(np.unique(parts)) > 1:
            sample = slice(None, None, 1 + len(wholes) // _BLOCK)
            apart = np.where(parts[sample, None] == parts, np.nan, 1 - wholes[sample] @ wholes.T)
            nearest[label], typical[label] = np.median(np.nanmin(apart, axis=1)), np.nanmedian(apart)
    if np.isnan(nearest).all():
        others = Neighbourhoods(gallery.wholes, gallery.labels, np.ones(classes)).distances(gallery.wholes[:_BLOCK])
        others[np.arange(len(others)), gallery.labels[:_BLOCK]] = np.inf
        half_way = np.median(others.min(axis=1)) / 2 if classes > 1 else 0
        return np.full(classes, max(half_way, _UNMEASURED_SPACING))
    # A class of one part is as far from its next photo as any two photos of a class are.
    spacings = np.where(np.isnan(nearest), np.nanmedian(typical), np.sqrt(np.abs(nearest * np.nanmedian(nearest))))
    return np.maximum(spacings, _LEAST_SPACING)


def has_measured_spacings(gallery: Gallery) -> bool:
    """Whether some class has two parts. Otherwise `class_spacings` is a guess, and distances have another unit."""
    return len(np.unique(np.stack([gallery.labels, gallery.parts]), axis=1).T) > len(np.unique(gallery.labels))


def least_radii(gallery: Gallery, spacings: np.ndarray) -> np.ndarray:
    """(classes,) in spacings: within this distance a frame is known, whatever the threshold.

    Jitter is measured from a photo to its own copy, but a frame shows another part. Where the photos differ far less
    than the camera does, none of them lies in the frame's direction, and the two distances add up.
    """
    jitter = np.zeros_like(spacings) if gallery.jitter is None else gallery.jitter / spacings
    return _JITTER_MARGIN * jitter + np.interp(jitter, _UNIFORM, (0, Settings().unknown_threshold))


def with_least_radii(distances: np.ndarray, radii: np.ndarray, threshold: float) -> np.ndarray:
    """Rescales the distances to each class whose least radius is beyond the threshold, to bring it there."""
    return distances / np.maximum(radii.astype(np.float64) / threshold, 1)


def needs_lightness(gallery: Gallery) -> bool:
    """Whether two classes are one surface to the network and in tint, yet far apart in lightness.

    Validation cannot show this: sensor noise tells two greys apart on one day, and confuses them on the next.
    """
    spacings = class_spacings(gallery)
    radii, gap = 2 * least_radii(gallery, spacings), 1.0  # With one part a class, spreads are wide guesses.
    if has_measured_spacings(gallery):
        radii, gap = np.maximum(radii, Settings().unknown_threshold), 2 * COLOUR_MARGIN
    firsts = gallery.wholes[np.unique(gallery.labels, return_index=True)[1]]
    alike = Neighbourhoods(gallery.wholes, gallery.labels, spacings).distances(firsts) < radii
    colours = ClassColours.fit(colours_of(gallery.features), gallery.labels, gallery.alike)
    tint, both = (colours.compare(colours.centres, lightness)[1] for lightness in (False, True))
    return bool((alike & (tint < gap) & (both > gap)).any())


def with_colour_distance(distances: np.ndarray, colour_distances: np.ndarray) -> np.ndarray:
    """Makes a known pattern in a new tint distant too."""
    return distances + np.maximum(colour_distances - COLOUR_MARGIN, 0)


def strays(distances: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(photos,) bool: the few held-out photos that are far beyond the rest, as a blank or a foreign one is.

    One such would raise the threshold until every stranger passed. The limit is Tukey's fence, on a log scale. Only
    the farthest parts count, since many beyond it are the gallery's true variety.
    """
    low, high = np.maximum(np.quantile(distances, (0.25, 0.75), method="lower"), 0.1)
    farthest = [*dict.fromkeys(groups[np.argsort(-distances, kind="stable")].tolist())]
    is_few = np.isin(groups, farthest[: 1 + len(farthest) // _PARTS_PER_STRAY])
    return is_few & (distances > high * max((high / low) ** 2, _STRAY_MARGIN))


def unknown_threshold(known: np.ndarray, rate: float) -> float:
    """The distance that a share `rate` of new known frames will pass, from the distances of held-out photos."""
    if rate == 0:
        return float(np.finfo(np.float32).max)
    count = len(known)
    if rate * (count + 1) >= 1:
        return float(np.quantile(known, 1 - rate, method="weibull"))
    # Too few photos to reach so far into the tail: use the prediction bound of a log-normal.
    logs = np.log(np.maximum(known, 0.1))
    z = NormalDist().inv_cdf(1 - rate)
    freedom = max(count - 1, 1)
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)  # Student's, as a series.
    bound = np.exp(logs.mean() + t * logs.std(ddof=count > 1) * np.sqrt(1 + 1 / count))
    return float(max(bound, known.max()))
