"""The size and accuracy of a bundle's index, against fuller ones. Prints a Markdown table.

Usage: python benchmarks/compact_index.py BUNDLE PHOTOS

PHOTOS are labelled, and not in the gallery. All rows share the bundle's FP32 embedder, prototypes and fusion.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge_calibration.metrics import calibration_error, reliability
from edge_calibration.patches import gallery_patches
from edge_calibration.projection import Projection
from edge_calibration.recogniser import Recogniser, fitted_projection
from edge_calibration.votes import INDEXERS, PatchVotes, window_scatter
from edge_galleries.arrays import unpack
from edge_galleries.bundle import open_bundle
from edge_galleries.patch_index import PatchIndex
from edge_galleries.settings import ProjectionSetting
from edge_runtime import Inspector
from edge_runtime.canvas import Canvas
from edge_runtime.gallery.loading import load_gallery
from edge_runtime.inputs.images import read_image
from edge_runtime.inputs.listing import list_photos
from edge_runtime.machine import one_blas_thread

PLAIN_BYTES = 2197  # A patch in hnswlib, with its default links, in FP32 at 512 dimensions.


def index_bytes(index):
    if not isinstance(index, PatchIndex):
        return sum(each.nbytes for each in vars(index).values())
    with tempfile.TemporaryDirectory() as folder:
        index.save(Path(folder, "graph"))
        return Path(folder, "graph").stat().st_size


def searched_bytes(votes, fitted):
    """The indexes, what each patch stands for, the prototypes and both projections."""
    arrays = [*votes.origins, votes.projection.matrix, fitted["prototypes"], fitted["whole_matrix"]]
    return sum(map(index_bytes, votes.indexes)) + sum(each.nbytes for each in arrays)


def main(root, table):
    bundle, surfaces, photos = open_bundle(root), Inspector(root, precision="fp32").surfaces, list_photos(table)
    recognition, shapes = surfaces.gallery, surfaces.network.model.shapes
    queries = surfaces.embed([Canvas.of(read_image(photo.path), shapes) for photo in photos])
    labels = np.array([recognition.labels.index(photo.label) for photo in photos])
    gallery, fitted = load_gallery(bundle, recognition), unpack(bundle.read(recognition.arrays))
    settings, dim = recognition.settings, gallery.wholes.shape[1]
    widest = replace(settings.votes.projection, dimensions=ProjectionSetting().dimensions)
    rows = {
        "Every patch, unprojected": (Projection(np.zeros(dim, np.float32), np.eye(dim, dtype=np.float32)), 0),
        "Every patch, projected": (window_scatter(gallery).projection(widest), 0),
        "**The bundle's**": (fitted_projection(fitted, "window"), settings.votes.merge),
    }
    plain = PLAIN_BYTES * sum(len(each.windows) for each in gallery.features)
    print(f"FP32 hnswlib of every patch at 512 dimensions takes {plain / 1e6:.1f} MB.\n")
    print(
        "| Index | Patches | Dimensions | MB | Times smaller | Top-1 | Votes alone | ECE | Build |\n" + "|---" * 9 + "|"
    )
    for name, (projection, merge) in rows.items():
        start = time.perf_counter()
        patches = gallery_patches(projection, gallery.features.__getitem__, gallery.labels, merge)
        votes = PatchVotes.build(projection, patches, gallery.labels, INDEXERS[settings.index])
        seconds, size = time.perf_counter() - start, searched_bytes(votes, fitted)
        answers = Recogniser(settings, gallery.labels, fitted, votes, gallery.wholes).recognise(queries)
        right, voted = (each.argmax(axis=1) == labels for each in (answers.scores, answers.evidence.branches[:, 1]))
        print(
            f"| {name} | {sum(map(len, votes.origins)):,} | {projection.matrix.shape[1]} | {size / 1e6:.1f} "
            f"| {plain / size:.1f} | {right.mean():.1%} | {voted.mean():.1%} "
            f"| {calibration_error(reliability(answers.confidence, right)):.3f} | {seconds:.1f} s |"
        )


if __name__ == "__main__":
    with one_blas_thread():
        main(Path(sys.argv[1]), Path(sys.argv[2]))
