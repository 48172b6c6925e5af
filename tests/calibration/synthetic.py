"""Features with a known structure, in place of a network's."""

import numpy as np

from edge_calibration.colour import measure_colour
from edge_calibration.features import Features, Gallery
from edge_galleries.arrays import unit

DIM = 24
WINDOW_SCALES = np.array([0, 1, 2, 2])
GREY = (120, 120, 120)


def photo(look, random, tint=GREY):
    """Windows scattered round `look`, under an exposure and a white balance that drift."""
    vectors = unit(look + 0.1 * random.standard_normal((1, 1 + len(WINDOW_SCALES), DIM)) / np.sqrt(DIM))
    levels = np.array(tint) * random.normal(1, 0.03) * random.normal(1, 0.01, 3)
    return Features.of(vectors.astype(np.float16), WINDOW_SCALES, measure_colour(*levels))


def gallery(sizes, *, noise=0.4, seed=0, patterns=None, tints=None, shots=1):
    """`sizes[c]` parts of class c, each shot `shots` times. A pattern's number fixes its look, whatever the seed."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    features = []
    for label in labels:
        pattern = patterns[label] if patterns else label
        centre = unit(np.random.default_rng([1, pattern]).standard_normal(DIM))
        look = unit(centre + noise * random.standard_normal(DIM) / np.sqrt(DIM))
        features += [photo(look, random, tints[label] if tints else GREY) for _ in range(shots)]
    return Gallery(features, np.repeat(labels, shots), np.repeat(np.arange(len(labels)), shots))
