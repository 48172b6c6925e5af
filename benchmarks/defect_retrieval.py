"""Mean average precision of each way to search past defects, beside the DefChars paper's baselines.

Usage: python benchmarks/defect_retrieval.py DATA BUNDLE

DATA holds steel-defects and magnetic-tile. BUNDLE lends its embedder, in FP32. No query meets its own photo or group.
Each baseline is shown at the best of the paper's four crop sizes, which favours it.
"""

import sys
from pathlib import Path
from typing import get_args

import cv2
import numpy as np

from defect_baselines import BASELINES
from edge_calibration.defects.fitting import JOINED, LEARNED, choose_settings
from edge_calibration.defects.known import Known
from edge_calibration.defects.precision import Precision, mean_average_precision
from edge_calibration.defects.scoring import DEPTHS, askable, cross_validate, folds_of, precisions
from edge_galleries.bundle import open_bundle
from edge_galleries.defect_settings import Distance
from edge_runtime.canvas import resize
from edge_runtime.defects.features import measure, surroundings
from edge_runtime.defects.looks import crop_of, looks_of
from edge_runtime.embedding import EMBEDDER
from edge_runtime.engines.choice import choose
from edge_runtime.inputs.annotations import list_annotated
from edge_runtime.inputs.images import read_image

SIZES = (8, 20, 50, 100)


def annotated_frames(table):
    for each in list_annotated(table):
        pixels = read_image(each.photo.path)
        yield each.photo, pixels, each.regions(pixels.shape[:2])


def read_defects(table, network):
    """The defects, and the grey pixels in the box of each."""
    frames = list(annotated_frames(table))
    defects = [(photo, pixels, region) for photo, pixels, regions in frames for region in regions]
    known = Known.of(
        np.concatenate([measure(pixels, regions) for _, pixels, regions in frames]),
        looks_of(network, (crop_of(pixels, region) for _, pixels, region in defects)),
        *zip(*((region.label, photo.group, photo.path) for photo, _, region in defects), strict=True),
    )
    boxes = [surroundings(pixels, region, 0, 0)[0] for _, pixels, region in defects]
    return known, [cv2.cvtColor(box, cv2.COLOR_BGR2GRAY) if box.ndim == 3 else box for box in boxes]


def precision_of(distances, known):
    asked, table = askable(known), []
    shuffled = np.random.default_rng(0).permutation(len(asked))  # The tables are in class order, and ties must not be.
    for row in np.flatnonzero(asked):
        others = shuffled[known.groups[shuffled] != known.groups[row]]
        nearest = others[np.argsort(distances[row, others], kind="stable")[: max(DEPTHS)]]
        table.append(precisions(known.labels[nearest] == known.labels[row]))
    return Precision.of(np.array(table), known.labels[asked])


def methods(known, boxes):
    crops = {size: np.stack([resize(box, (size, size)) for box in boxes]) for size in SIZES}
    for name, baseline in BASELINES.items():
        by_size = {size: precision_of(baseline(crops[size]), known) for size in SIZES}
        best = max(SIZES, key=lambda size: by_size[size].mean)
        yield f"{name}, {best} px", by_size[best]
    for distance in get_args(Distance):
        yield f"38 features, {distance}", mean_average_precision(known, distance)
    asked, folds = askable(known), folds_of(known)
    for name, settings in (("Learned metric", LEARNED), ("Learned metric with looks", JOINED)):
        table = cross_validate(known, folds, asked, lambda _, settings=settings: settings)
        yield name, Precision.of(table, known.labels[asked])
    yield "auto (the default)", mean_average_precision(known)


def main(data, bundle):
    bundle = open_bundle(bundle)
    network = choose(bundle, bundle.manifest.models[EMBEDDER], precision="fp32")
    print(f"Embedder: {network.model.name} at {network.model.shapes[0]}\n")
    print("| Data | Method |", " | ".join(f"@{depth}" for depth in DEPTHS), "| Mean |\n" + "|---" * 8 + "|")
    notes = []
    for name in ("steel-defects", "magnetic-tile"):
        known, boxes = read_defects(Path(data, name, "defects.csv"), network)
        for method, precision in methods(known, boxes):
            figures = " | ".join(f"{value:.3f}" for value in (*precision.at.values(), precision.mean))
            print(f"| {name} | {method} | {figures} |", flush=True)
        notes.append(f"{name}: {len(boxes)} defects in {known.groups.max() + 1} groups; {choose_settings(known)}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
