"""Bundles against what a user could assemble: accuracy, and time from JPEG file to result, all in one run.

Usage: python benchmarks/peers.py DATA FOLDER BUNDLE... [--plot FILE]

DATA holds a gallery.csv with a `val` split and a test.csv, as the fmd set does. Each BUNDLE is an export of that
gallery, and is named after its folder. The first is held to the targets. FOLDER keeps the peers' graphs and gallery
vectors, which take the first run some minutes to make. Prints Markdown tables. Needs the `dev` extra.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path

import cv2
import numpy as np
import torch

from add_class import run
from edge_runtime import Inspector
from edge_runtime.inputs.listing import list_photos
from edge_runtime.machine import one_blas_thread, processor_name, usable_cores
from peers_assembled import CALIBRATION_PHOTOS, dino_peers, mobile_net_peers, paper_method
from peers_plot import Point, draw
from peers_timing import Contender, frame_of, print_table, race, timed

ROUNDS, PAPER_TOP_1 = 5, 0.8
LARGE, LARGE_FILES, LARGE_PHOTOS = (5472, 3648), 48, 8
fastest = attrgetter("mean")


class Ours(Contender):
    """`outside` has the milliseconds of each file that were spent in no network."""

    def __init__(self, bundle):
        super().__init__(f"surface-edge, {bundle.resolve().name}", self._inspect)
        self._inspector, self.outside, self._inside = Inspector(bundle), {}, 0.0
        self._inspector.warm()
        self.name += f" ({' and '.join(map(str, self._inspector.networks))})"
        for network in self._inspector.networks:
            network.run = self._counted(network.run)

    def _counted(self, work):
        def counted(*arguments):
            outputs, taken = timed(work, *arguments)
            self._inside += taken
            return outputs

        return counted

    def _inspect(self, file):
        self._inside = 0.0
        result, taken = timed(self._inspector.inspect, file)
        self.outside[file] = taken - self._inside
        return result.top_k[0].label if result.top_k else None


def decode(file):
    return cv2.imread(str(file)).shape


def large_folder(folder, files):
    """A few photos mirrored out to 20 megapixels, each under several names."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.jpg" for number in range(LARGE_FILES)]
    for number, path in enumerate(paths):
        if not path.exists() and number < LARGE_PHOTOS:
            cv2.imwrite(str(path), frame_of(cv2.imread(str(files[number * len(files) // LARGE_PHOTOS])), *LARGE))
        elif not path.exists():
            os.link(paths[number % LARGE_PHOTOS], path)
        path.read_bytes()
    return paths


def time_large_folder(bundle, paths):
    """Milliseconds of the whole command, with its start-up, and of decoding alone on every core."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        before = timed(lambda: list(pool.map(decode, paths[::2])))[1]
        ours = timed(run, "edge-run", "--bundle", bundle, paths[0].parent)[1]
        return ours, before + timed(lambda: list(pool.map(decode, paths[1::2])))[1]


def print_targets(ours, paper, dinos, top_1, decoding, large):
    first, outside = ours[0], np.mean(list(ours[0].outside.values()))

    def against(peer):
        accuracy = f"Top-1 {top_1[first.name]:.1%} against {top_1[peer.name]:.1%}"
        return f"{peer.mean / first.mean:.2f} times faster than {peer.name}; {accuracy}"

    rows = [
        ("Mean, against the paper's method", "200 times faster", f"{paper.mean / first.mean:.0f} times"),
        ("p99, against the paper's mean", "80 times faster", f"{paper.mean / first.p99:.0f} times"),
        ("Against DINOv2-S in FP32", "3 times faster, and as accurate", against(min(dinos["FP32"], key=fastest))),
        *(("Against stock INT8", "2 times faster", against(peer)) for peer in sorted(dinos["INT8"], key=fastest)),
        ("Top-1", "90%; 94% with a generous budget", "; ".join(f"{top_1[each.name]:.1%}" for each in ours)),
        (
            "All that is not the network",
            "Under 3 times decoding",
            f"{outside / decoding.mean:.2f} times: {outside:.2f} ms against {decoding.mean:.2f} ms of `cv2.imread`",
        ),
        (
            f"{LARGE_FILES} JPEGs of 20 megapixels, with start-up",
            "Within 1.3 times decoding",
            f"{large[0] / large[1]:.2f} times: {large[0] / 1000:.1f} s against {large[1] / 1000:.1f} s on every core",
        ),
    ]
    print_table(("", "Target", "Measured"), rows)


def main(data, folder, bundles, plot):
    gallery, tests = (list_photos(data / name) for name in ("gallery.csv", "test.csv"))
    files = [photo.path for photo in tests]
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(usable_cores())
    ours, dinos = [Ours(bundle) for bundle in bundles], dino_peers(folder, gallery)
    families = {"surface-edge": ours, "DINOv2-S": [each for peers in dinos.values() for each in peers]}
    families["MobileNetV3"] = mobile_net_peers(folder, gallery)
    paper, decoding = paper_method(files[0]), Contender("Decoding", decode)
    scored = [each for family in families.values() for each in family]
    with one_blas_thread():  # It helps the peers as it does us.
        race([*scored, decoding, paper], files, ROUNDS)
    large = time_large_folder(bundles[0], large_folder(folder / "large", files))

    top_1 = {each.name: np.mean([each.answers[photo.path] == photo.label for photo in tests]) for each in scored}
    rows = [(each.name, f"{top_1[each.name]:.1%}", f"{each.mean:.1f}", f"{each.p99:.1f}") for each in scored]
    rows.append((paper.name, f"{PAPER_TOP_1:.1%}, as published", f"{paper.mean:.0f}", f"{paper.p99:.0f}"))
    title = f"{len(files)} photos of {data.resolve().name}, on {processor_name()}"
    print(f"{title}. The paper's method is timed on {ROUNDS}, and NNCF calibrates on {CALIBRATION_PHOTOS}.")
    print_table(("", "Top-1", "Mean, ms", "p99, ms"), rows)
    print_targets(ours, paper, dinos, top_1, decoding, large)
    if plot:
        points = {name: [Point(each, top_1[each.name]) for each in family] for name, family in families.items()}
        draw(plot, title, {**points, "RAGL-MR": [Point(paper, PAPER_TOP_1, ", Top-1 as published")]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("bundles", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path, help="Draw accuracy against time to this .png or .svg.")
    main(**vars(parser.parse_args()))
