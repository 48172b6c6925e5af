"""The 71 texture features as a user would assemble them, from scikit-image and PyWavelets."""

import numpy as np
import pywt
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from skimage.filters import sobel_h, sobel_v


def reference_features(grey):
    """Its LBP interpolates the diagonal neighbours, and its wavelet pads the border. The rest equals ours."""
    pairs = graycomatrix(grey, [1], np.arange(4) * np.pi / 4, normed=True)
    levels = np.arange(256)
    closeness = 1 / (1 + np.abs(levels[:, None] - levels))
    inverse_difference = np.tensordot(closeness, pairs[:, :, 0])
    contrast, energy, correlation = (graycoprops(pairs, name)[0] for name in ("contrast", "ASM", "correlation"))

    signed = grey.astype(np.int16)
    steps = signed[:, :-1] - signed[:, 1:], signed[:-1] - signed[1:], signed[:-1, :-1] - signed[1:, 1:]
    shares = np.array([np.bincount(step.ravel() + 255, minlength=511) / step.size for step in steps])

    across, down = (sobel(grey.astype(np.float32))[1:-1, 1:-1] for sobel in (sobel_v, sobel_h))
    angles = (np.degrees(np.arctan2(down, across)) + 1.5) % 180
    directions = np.histogram(angles[(across != 0) | (down != 0)], 30, (0, 180))[0] / angles.size

    low, details = pywt.dwt2(grey, "bior2.2")
    sizes = np.abs(details)
    patterns = np.bincount(local_binary_pattern(grey, 8, 1, "uniform").astype(int).ravel(), minlength=10) / grey.size
    mean, variance = grey.mean(), grey.var()
    return np.concatenate(
        [
            *(contrast, inverse_difference, energy, correlation),
            *(shares @ np.abs(np.arange(-255, 256)) / 255, (shares**2).sum(axis=1)),
            (mean, variance, variance**0.5, mean, variance**0.5),
            directions,
            (low.mean(), low.std(), sizes.mean(), sizes.std()),
            patterns,
        ]
    )
