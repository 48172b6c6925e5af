"""Finding defects without masks, over five grouped folds of Magnetic Tile. Prints Markdown tables.

Usage: python benchmarks/anomaly_folds.py DATA/magnetic-tile [--good-alone]
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

from data_sets import grouped_folds, write_table
from edge_calibration.metrics import calibration_error, reliability
from edge_export.export import export_bundle
from edge_export.sources import load_source
from edge_runtime import Inspector
from edge_runtime.inputs.listing import list_photos

GOOD = "free"


def overlap(result, mask):
    """Intersection over union of the found outlines with the true mask."""
    true = cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) > 127
    found = np.zeros(true.shape, np.uint8)
    for defect in result.defects:
        cv2.fillPoly(found, [np.array(defect.outline)], 1)
    return (found & true).sum() / max((found | true).sum(), 1)


def main(data, good_alone, scratch):
    masks = {photo.path: photo.mask for photo in list_photos(data / "defects.csv")}
    source, photos, results = load_source(), [], []
    for gallery, tests in grouped_folds(data, 5, 2000):
        table = write_table(scratch / "gallery.csv", [each for each in gallery if each.label == GOOD or not good_alone])
        # FP32 alone, because quantising five times would take most of the run.
        export_bundle(source, table, scratch / "bundle", good=[GOOD], precision="fp32")
        results += Inspector(scratch / "bundle").inspect_all(*(photo.path for photo in tests))
        photos += tests
        print(f"{len(photos)} photos scored", file=sys.stderr)

    true = np.array([photo.label for photo in photos])
    # A photo that was not inspected counts as wrong, and as an alarm.
    said = np.array([result.top_k[0].label if result.top_k else "" for result in results])
    scores = np.array([1e9 if result.anomaly is None else result.anomaly for result in results])
    caught = np.array(
        [bool(result.defects) and photo.path in masks for photo, result in zip(photos, results, strict=True)]
    )
    overlaps = np.array([overlap(results[row], masks[photos[row].path]) for row in np.flatnonzero(caught)])
    print("| Class | Photos | Right label | Over the threshold | Outline touches the mask | IoU of those over it |")
    print("|---|---|---|---|---|---|")
    rights = []
    for label in np.unique(true):
        own, found = true == label, overlaps[true[caught] == label]
        rights.append((said[own] == label).mean())
        outlines = f"{(found > 0).mean():.0%} | {found.mean():.2f}" if len(found) else " | "
        print(f"| {label} | {own.sum()} | {rights[-1]:.1%} | {(scores[own] > 1).mean():.1%} | {outlines} |")
    ece = calibration_error(reliability(np.array([result.confidence or 0 for result in results]), said == true))
    print(f"\nAUROC {roc_auc_score(true != GOOD, scores):.3f}; macro accuracy {np.mean(rights):.1%}; ECE {ece:.3f}")
    print(f"Defects caught {(scores[true != GOOD] > 1).mean():.1%}; not inspected {(said == '').sum()}")
    print(f"Of those caught: touching {(overlaps > 0).mean():.0%}, mean IoU {overlaps.mean():.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), "--good-alone" in sys.argv[2:], Path(folder))
