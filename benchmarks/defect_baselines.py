"""The DefChars paper's baselines. Each gives (defects, defects) distances between grey crops of one size."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from skimage.feature import local_binary_pattern

from edge_galleries.arrays import unit


def flat(crops):
    return crops.reshape(len(crops), -1).astype(np.float32)


def mse(crops):
    """Equation 1."""
    pixels = flat(crops) - crops.mean(dtype=np.float32)
    squares = np.square(pixels).sum(axis=1)
    return (squares[:, None] + squares - 2 * pixels @ pixels.T) / pixels.shape[1]


def sam(crops):
    """Equation 2."""
    pixels = unit(flat(crops)).astype(np.float64)
    return np.arccos((pixels @ pixels.T).clip(-1, 1))


def uiq(crops):
    """Equation 3, negated."""
    pixels = flat(crops)
    means, variances = pixels.mean(axis=1), pixels.var(axis=1)
    pixels -= means[:, None]
    products = 4 * (pixels @ pixels.T) / pixels.shape[1] * np.outer(means, means)
    return -products / (np.add.outer(variances, variances) * np.add.outer(means**2, means**2) + 1e-9)


def lbp(crops):
    """Manhattan distance between histograms of uniform patterns, with 8 points at radius 1."""
    patterns = (local_binary_pattern(crop, 8, 1, "uniform").astype(int).ravel() for crop in crops)
    histograms = [np.bincount(each, minlength=10) for each in patterns]
    return cdist(histograms, histograms, "cityblock")


def sift(crops):
    """The mean distance from a query's descriptors to their nearest in the other crop. Infinite without keypoints.

    The contrast threshold is OpenCV's, 0.04, and not the paper's 0.3, which leaves most of these crops no keypoint.
    """
    detector = cv2.SIFT_create(nfeatures=20)
    described = (detector.detectAndCompute(crop, None) for crop in crops)
    found = {row: own for row, (keypoints, own) in enumerate(described) if keypoints}
    distances = np.full((len(crops), len(crops)), np.inf)
    if found:
        everything = unit(np.concatenate(list(found.values())))
        starts = np.cumsum([0, *map(len, found.values())])[:-1]
        for row, own in found.items():
            nearest = np.maximum.reduceat(unit(own) @ everything.T, starts, axis=1)
            distances[row, list(found)] = np.sqrt((2 - 2 * nearest).clip(0)).mean(axis=0)
    return distances


BASELINES = {"Raw pixels, MSE": mse, "Raw pixels, SAM": sam, "Raw pixels, UIQ": uiq, "LBP": lbp, "SIFT": sift}
