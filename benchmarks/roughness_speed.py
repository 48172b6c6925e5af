"""Times the texture features and a frame's grade, beside scikit-image, PyWavelets and torch in the same run.

Usage: python benchmarks/roughness_speed.py CHECKPOINT PHOTO

The frames are mirrored and repeated from PHOTO, which must be one that the checkpoint grades.
"""

import statistics
import sys
import tempfile
import time

import cv2
import numpy as np
import torch

from edge_export.export import export_bundle
from edge_export.roughness.checkpoint import load_grader
from edge_runtime import Inspector
from edge_runtime.machine import processor_name
from edge_runtime.roughness.texture import texture_features
from texture_reference import reference_features


def compare(title, ours, theirs, rounds, runs):
    """In turns, so that a slow spell of the machine meets both."""
    times = [], []
    for _ in range(rounds):
        for job, own in zip((ours, theirs), times, strict=True):
            time.sleep(0.1)  # For the other's threads to stop spinning.
            job()
            for _ in range(runs):
                start = time.perf_counter()
                job()
                own.append(1000 * (time.perf_counter() - start))
    fast, slow = map(statistics.median, times)
    print(f"{title}: {fast:.1f} ms against {slow:.1f} ms, or {slow / fast:.1f} times faster", flush=True)


def main(checkpoint, photo, bundle):
    export_bundle(out=bundle, roughness=checkpoint)
    inspector, network = Inspector(bundle), load_grader(checkpoint).network
    print(f"{processor_name()}, {inspector.grader.network}")

    @torch.inference_mode()
    def assembled(frame):
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        return network(torch.tensor(grey)[None], torch.tensor(reference_features(grey), dtype=torch.float32)[None])

    whole = np.pad(cv2.imread(photo), ((0, 2048), (0, 2448), (0, 0)), "symmetric")
    small, large = whole[:512, :512].copy(), whole[:2048, :2448].copy()
    grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
    compare("Features at 512×512", lambda: texture_features(grey), lambda: reference_features(grey), 7, 10)
    for frame, *counts in ((small, 20, 10), (large, 3, 1)):
        roughness = inspector.inspect(frame).roughness
        assert roughness.grade, roughness.reason
        title = f"{frame.shape[1]}×{frame.shape[0]} to its grade, in {roughness.windows} windows"
        compare(title, lambda frame=frame: inspector.inspect(frame), lambda frame=frame: assembled(frame), *counts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], scratch)
