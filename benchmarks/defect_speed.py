"""Times a region's features and its look, and fitting and searching a store of 100,000 defects.

Usage: python benchmarks/defect_speed.py DATA [BUNDLE]

DATA holds steel-defects. BUNDLE lends its embedder, to time a look. The large store repeats the steel defects with
noise, and its looks are random. Times are the processor's, with BLAS on one thread, but a look's is by the clock.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from defect_retrieval import annotated_frames
from edge_calibration.defects.fitting import JOINED, LEARNED, choose_settings, fit_settings
from edge_calibration.defects.known import Known
from edge_calibration.defects.search import Searcher
from edge_galleries.arrays import unit
from edge_galleries.bundle import open_bundle
from edge_galleries.defect_settings import DefectSettings, Distance
from edge_runtime.defects.features import describe, measure
from edge_runtime.defects.looks import crop_of, looks_of
from edge_runtime.defects.region import Region
from edge_runtime.embedding import EMBEDDER
from edge_runtime.engines.choice import choose
from edge_runtime.machine import processor_name

STORE = 100_000


def timed(job, *arguments, clock=time.process_time):
    start = clock()
    return job(*arguments), 1000 * (clock() - start)


def time_features(frames):
    count = sum(len(regions) for _, regions in frames)
    tinted = [(cv2.applyColorMap(pixels, cv2.COLORMAP_AUTUMN), regions) for pixels, regions in frames]
    for title, job, own in (
        ("The 38 features", describe, frames),
        ("The 38 features, in colour", describe, tinted),
        ("With the further features", measure, frames),
    ):
        print(f"{title}: {sum(timed(job, *frame)[1] for frame in own) / count:.2f} ms a region, over {count}")
    for step in (160, 40, 20):
        places = range(0, 2000, step)
        specks = [Region((x, y, 6, 6), np.ones((6, 6), np.uint8)) for x in places for y in places]
        took = timed(describe, np.zeros((2000, 2000), np.uint8), specks)[1]
        print(f"A frame of {len(specks)} specks: {took / len(specks):.2f} ms a region")


def time_looks(frames, bundle):
    network = choose(bundle, bundle.manifest.models[EMBEDDER])
    crops = [crop_of(pixels, region) for pixels, regions in frames[:40] for region in regions]
    took = statistics.median(timed(looks_of, network, [crop], clock=time.perf_counter)[1] for crop in crops)
    print(f"A look at {network.model.shapes[0]}, by {network}: {took:.1f} ms a region")


def time_search(frames):
    random = np.random.default_rng(0)
    features = np.concatenate([measure(*frame) for frame in frames])
    labels = np.unique([region.label for _, regions in frames for region in regions], return_inverse=True)[1]
    rows = random.integers(len(labels), size=STORE)
    noisy = features[rows] * random.uniform(0.9, 1.1, (STORE, features.shape[1])).astype(np.float32)
    looks = unit(random.standard_normal((STORE, 384), np.float32)).astype(np.float16)
    known = Known(noisy, looks, labels[rows], rows)
    print(f"Choosing a method for {STORE:,} defects: {timed(choose_settings, known)[1]:.0f} ms")
    forms = {distance: DefectSettings(distance) for distance in get_args(Distance)}
    for name, settings in {**forms, "learned": LEARNED, "learned with looks": JOINED}.items():
        arrays, fitting = timed(fit_settings, known, settings)
        searcher, opening = timed(Searcher, settings, arrays, known.features, known.labels)
        search = partial(searcher.search, count=5)
        times = [timed(search, features[row, None], looks[row, None])[1] for row in range(0, len(features), 10)]
        middle, slow = np.percentile(times, (50, 99))
        print(
            f"{name}: a search with its vote and words {middle:.2f} ms (99% within {slow:.2f}); "
            f"fit {fitting:.0f} ms; open {opening:.0f} ms; {sum(each.nbytes for each in arrays.values()) / 1e6:.0f} MB"
        )


def main(data, bundle=None):
    print(processor_name())
    frames = [frame[1:] for frame in annotated_frames(Path(data, "steel-defects/defects.csv"))]
    with threadpool_limits(1, "blas"):
        time_features(frames)
        time_search(frames)
    if bundle:
        time_looks(frames, open_bundle(bundle))


if __name__ == "__main__":
    main(*sys.argv[1:])
