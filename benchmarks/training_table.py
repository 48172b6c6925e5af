"""Frozen against ArcFace-trained, and crops against pooled, on FMD and Magnetic Tile. Prints a Markdown table.

    python benchmarks/training_table.py DATA

DATA holds fmd/ and magnetic-tile/, each with a gallery.csv and a test.csv. The defaults are sized for two cores.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from data_sets import Trial, grouped_folds, write_table
from edge_calibration.metrics import balanced_weights
from edge_export.checkpoints import load_embedder
from edge_export.export import export_bundle
from edge_export.graphs import TorchSource
from edge_export.training.embedder import train_embedder
from edge_export.training.recipe import Recipe
from edge_galleries.manifest import Patches
from edge_runtime import Inspector
from edge_runtime.inputs.listing import list_photos
from edge_runtime.machine import processor_name, usable_cores

FROZEN, HEAD, WHOLE = "Frozen", "ArcFace, head only", "ArcFace, whole network"
MODES: dict[str, tuple[Patches, ...]] = {FROZEN: ("pooled", "crops"), HEAD: ("pooled",), WHOLE: ("pooled", "crops")}
Answer = tuple[str, str, float]  # The true label, the first one given, and milliseconds.


def take_a_core(cores: "multiprocessing.Queue[int]") -> None:
    """Much of an export uses one thread, so a process for each core is faster than one process on all."""
    core = cores.get()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[core]})
    torch.set_num_threads(1)


def measure(kind: str, trial: Trial, options: argparse.Namespace) -> dict[Patches, list[Answer]]:
    """Trains one kind of embedder, and tests a bundle of it in each of its modes."""
    (gallery, tests), answers = trial, {}
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, bundle = Path(scratch, "embedder.pt"), Path(scratch, "bundle")
        table = write_table(Path(scratch, "gallery.csv"), gallery)
        # A trained side fixes the export's input size, so every row's network has the same.
        embedder = replace(load_embedder(options.arch), trained_side=options.side)
        if kind != FROZEN:
            recipe = Recipe(head_only=True) if kind == HEAD else Recipe(epochs=options.epochs)
            train_embedder(embedder, table, checkpoint, recipe)
            embedder = load_embedder(str(checkpoint))
        for patches in MODES[kind]:
            export_bundle(TorchSource(embedder), table, bundle, patches=patches, precision="fp32")
            results = map(Inspector(bundle).inspect, (photo.path for photo in tests))
            answers[patches] = [(p.label, r.top_k[0].label, r.latency_ms) for p, r in zip(tests, results, strict=True)]
    return answers


def macro_accuracy(answers: Sequence[Answer]) -> float:
    true, given, _ = map(np.array, zip(*answers, strict=True))
    return float(balanced_weights(np.unique(true, return_inverse=True)[1]) @ (true == given))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--arch", default="mobilenetv3_large_100.ra_in1k")
    parser.add_argument("--side", type=int, default=96, help="The network's input, in every row.")
    parser.add_argument("--epochs", type=int, default=3, help="For the whole network.")
    parser.add_argument("--folds", type=int, default=2, help="Of Magnetic Tile.")
    parser.add_argument("--tile-gallery", type=int, default=200, help="Photos in each fold's gallery.")
    options = parser.parse_args()

    fmd = options.data / "fmd"
    sets = {
        "FMD": [(list_photos(fmd / "gallery.csv"), list_photos(fmd / "test.csv"))],
        "Magnetic Tile": list(grouped_folds(options.data / "magnetic-tile", options.folds, options.tile_gallery)),
    }
    context, started = multiprocessing.get_context("spawn"), time.monotonic()
    cores = context.Queue()
    for core in range(usable_cores()):
        cores.put(core)
    answers: dict[tuple[str, str, Patches], list[Answer]] = defaultdict(list)
    with ProcessPoolExecutor(usable_cores(), context, take_a_core, (cores,)) as pool:
        jobs = {
            pool.submit(measure, kind, trial, options): (name, kind)
            for kind in (WHOLE, FROZEN, HEAD)  # The longest first.
            for name, trials in sets.items()
            for trial in trials
        }
        for job in as_completed(jobs):
            name, kind = jobs[job]
            for patches, found in job.result().items():
                answers[name, kind, patches] += found
                minutes = (time.monotonic() - started) / 60
                print(f"{minutes:.1f} min: {name}, {kind}, {patches}: {macro_accuracy(found):.1%}", file=sys.stderr)

    print("| Embedder | Patches | FMD, Top-1 | Magnetic Tile, macro | FMD, ms on one core |\n|---|---|---|---|---|")
    for kind, modes in MODES.items():
        for patches in modes:
            # FMD's classes are of one size, so its macro accuracy is its Top-1.
            figures = " | ".join(f"{macro_accuracy(answers[name, kind, patches]):.1%}" for name in sets)
            milliseconds = np.median([answer[2] for answer in answers["FMD", kind, patches]])
            print(f"| {kind} | `{patches}` | {figures} | {milliseconds:.0f} |")
    print(
        f"\n{options.arch} at {options.side} pixels in FP32, {options.epochs} epochs for the whole network. "
        f"Magnetic Tile: {options.folds} grouped folds, with galleries of at most {options.tile_gallery} photos. "
        f"{processor_name()}."
    )


if __name__ == "__main__":
    main()
