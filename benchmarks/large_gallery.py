"""Loading and searching synthetic galleries of a million patches and a tenth of that. Prints a Markdown table.

Usage: python benchmarks/large_gallery.py BUNDLE FOLDER [CLASSES]

BUNDLE lends its embedder. FOLDER keeps the galleries and their cache, so a second run only loads and searches, unless
the cache was deleted. Each of 1,000 CLASSES has 1,000 patches. Validation chooses the settings, but no patches are
merged, so all are searched.
"""

import hashlib
import math
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge_calibration.patches import gallery_patches
from edge_galleries.arrays import pack, unit
from edge_galleries.bundle import MANIFEST, open_bundle
from edge_galleries.manifest import Manifest
from edge_galleries.writer import writing
from edge_runtime import Inspector
from edge_runtime.embedding import EMBEDDER, features_of
from edge_runtime.gallery.fitting import refit_gallery
from edge_runtime.gallery.loading import class_numbers
from edge_runtime.gallery.vectors import stored_features
from edge_runtime.machine import one_blas_thread

PATCHES_A_CLASS, FAMILY, FRAMES, RECALL_FRAMES = 1000, 10, 300, 40


def vectors(label, shot, like):
    """Windows round a photo, photos round a class, and classes round a family. As in real embeddings, a few
    directions carry most of the spread."""

    def draw(seed, decay, *count):
        spread = unit(1 / (8 + np.arange(like.whole.size)) ** decay)
        return spread * np.random.default_rng(seed).standard_normal((*count, like.whole.size), np.float32)

    look = draw([0, label // FAMILY], 1) + 0.7 * draw([1, label], 1.5) + 0.8 * draw([2, label, shot], 1)
    return unit(look + 0.8 * draw([3, label, shot], 0.7, 1, 1 + len(like.windows))).astype(np.float16)


def make(source, root, classes):
    bundle = open_bundle(source)
    before, model = bundle.manifest.recognition, bundle.manifest.models[EMBEDDER]
    model = replace(model, variants=model.variants[:1])  # Others would be gated against vectors that are made up.
    first = next(photo for photo in before.photos if photo.layout.rows == photo.layout.columns == 1)
    like, photos = stored_features(bundle, first), []
    with writing(root) as writer, one_blas_thread():
        for name in {*model.files(), before.arrays, first.copy}:
            writer.put(Path(name).parent.name, Path(name).suffix[1:], bundle.read(name))
        for label, shot in np.ndindex(classes, math.ceil(PATCHES_A_CLASS / len(like.windows))):
            name, file = f"{label}/{shot}", writer.put("vectors", "npz", pack({"vectors": vectors(label, shot, like)}))
            own = {"sha256": hashlib.sha256(name.encode()).hexdigest(), "name": name, "group": name, "split": None}
            photos.append(replace(first, label=str(label), vectors={EMBEDDER: file}, **own))
        chosen, choosing = timed(lambda: refit_gallery(writer, photos, before).recognition)
        editing = timed(lambda: refit_gallery(writer, photos[:-1], chosen))[1]
        whole = replace(chosen, settings=replace(chosen.settings, votes=replace(chosen.settings.votes, merge=0.0)))
        writer.commit(Manifest(view=bundle.manifest.view, models={EMBEDDER: model}, recognition=whole))
    return {
        "Choosing the settings": f"{choosing:.1f} s, merge {chosen.settings.votes.merge}",
        "Refit after an edit": f"{editing:.1f} s",
        "Peak memory of these": peak(),
    }


def build(root):
    return {"First load, with the build": f"{timed(lambda: Inspector(root))[1]:.1f} s, {peak()}"}


def search(root, classes):
    inspector, loading = timed(lambda: Inspector(root))
    gallery, recogniser, bundle = inspector.surfaces.gallery, inspector.surfaces.recogniser, open_bundle(root)
    votes, setting, first = recogniser.votes, gallery.settings.votes, gallery.photos[0]
    like, labels = stored_features(bundle, first), np.random.default_rng(0).integers(classes, size=FRAMES)
    frames, strangers = (
        [
            features_of({"vectors": vectors(label, 10**6 + n, like)}, first.layout, first.colour)
            for n, label in enumerate(own)
        ]
        for own in (labels, labels + 10**6)
    )

    def times(call, queries):
        taken = [1000 * timed(lambda query=query: call([query]))[1] for query in queries]
        return "p50 {:.2f} ms, p95 {:.2f} ms".format(*np.percentile(taken, [50, 95]))

    with one_blas_thread():
        return {
            "Patches searched": f"{sum(map(len, votes.origins)):,} in {votes.projection.matrix.shape[1]} dimensions",
            "Index": gallery.settings.index,
            "Load, with the index cached": f"{loading:.2f} s",
            "Patch search, a frame": times(lambda query: votes.scores(query, setting), frames),
            "The same for unknown surfaces": times(lambda query: votes.scores(query, setting), strangers),
            "All of recognition, a frame": times(recogniser.recognise, frames),
            "Peak memory, with the engine": peak(),
            "Top-1": f"{np.mean(recogniser.recognise(frames).scores.argmax(axis=1) == labels):.1%}",
            f"Recall of the {setting.neighbours} nearest": f"{recall(bundle, votes, frames):.3f}",
        }


def recall(bundle, votes, frames):
    """Against exact search of the same projected patches."""
    gallery, found = bundle.manifest.recognition, []
    labels, count = class_numbers(gallery.photos, gallery.labels), gallery.settings.votes.neighbours
    patches = gallery_patches(votes.projection, lambda row: stored_features(bundle, gallery.photos[row]), labels, 0)
    for frame in frames[:RECALL_FRAMES]:
        for scale, index in enumerate(votes.indexes):
            queries = votes.projection(frame.windows[frame.scales == scale])
            exact = queries @ patches[scale].vectors.T
            given = np.take_along_axis(exact, index.search(queries, count)[0], axis=1)
            found.append(given >= np.partition(exact, -count, axis=1)[:, [-count]])
    return np.concatenate(found).mean()


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def peak():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def alone(stage, *arguments):
    """In a new process, so that its time and memory are its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(stage, *arguments).result()


def main(source, folder, most=1000):
    os.environ["SURFACE_EDGE_CACHE"] = str(folder / "cache")
    sizes, columns = (most // 10, most), []
    is_cached = (folder / "cache").exists()
    alone(build, source)  # Times the engines, which a station does only once.
    for classes in sizes:
        root, figures = folder / f"{classes}-classes", {}
        if not (root / MANIFEST).exists():
            figures = alone(make, source, root, classes)
        if figures or not is_cached:
            figures |= alone(build, root)
        columns.append(figures | alone(search, root, classes))
    print(f"| | {sizes[0]:,} classes | {sizes[1]:,} classes |\n|---|---|---|")
    for name in columns[1] | columns[0]:
        print(f"| {name} | {' | '.join(column.get(name, '') for column in columns)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
