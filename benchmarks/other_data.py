"""The same defaults on other kinds of data. Prints a Markdown table.

Usage: python benchmarks/other_data.py DATA

DATA holds fmd/ and magnetic-tile/, each with a gallery.csv and a test.csv.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from data_sets import grouped_folds, sample, write_table
from edge_calibration.metrics import balanced_weights, calibration_error, reliability
from edge_export.export import export_bundle
from edge_export.sources import load_source
from edge_runtime import Inspector
from edge_runtime.canvas import resize
from edge_runtime.inputs.images import read_image
from edge_runtime.inputs.listing import list_photos


def changed(photos, change, folder):
    folder.mkdir(exist_ok=True)
    copies = [replace(photo, path=folder / f"{photo.path.stem}.png") for photo in photos]
    for photo, copy in zip(photos, copies, strict=True):
        cv2.imwrite(str(copy.path), change(read_image(photo.path)))
    return copies


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image


def row(name, trials, source, scratch, **options):
    true, results = [], []
    for gallery, tests in trials:
        export_bundle(source, write_table(scratch / "gallery.csv", gallery), scratch / "bundle", **options)
        inspector = Inspector(scratch / "bundle")
        results += inspector.inspect_all(*(photo.path for photo in tests))
        true += [photo.label for photo in tests]
    right = np.array([result.top_k[0].label for result in results]) == true
    shares = (
        right.mean(),
        np.mean([label in [each.label for each in result.top_k] for label, result in zip(true, results, strict=True)]),
        balanced_weights(np.unique(true, return_inverse=True)[1]) @ right,
        np.mean([result.status == "unknown" for result in results]),
    )
    ece = calibration_error(reliability(np.array([result.confidence for result in results]), right))
    print(
        f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} | {ece:.3f} | {inspector.surfaces.network} |",
        flush=True,
    )


def main(data, scratch):
    source, tests = load_source(), list_photos(data / "fmd/test.csv")
    few = sample([replace(photo, split=None) for photo in list_photos(data / "fmd/gallery.csv")], 100)
    print("| Data | Top-1 | Top-5 | Macro | Unknown | ECE | Engine |\n|---|---|---|---|---|---|---|")
    row("FMD, ten photos a class", [(few, tests)], source, scratch)
    for name, change in {"in grey": grey, "at 128×96": lambda image: resize(image, (96, 128))}.items():
        trial = [changed(photos, change, scratch / name) for photos in (few, tests)]
        row(f"The same {name}", [trial], source, scratch)
    # FP32 alone, because quantising five times would take most of the run.
    folds = grouped_folds(data / "magnetic-tile", 5, 2000)
    row("Magnetic Tile, five grouped folds, `--no-cascade`", folds, source, scratch, precision="fp32", cascade=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
