"""What the tests of gallery edits share: the tiny stored bundle, and photos of the kind that it knows."""

import shutil

import numpy as np
from msgspec.structs import replace

from edge_galleries.bundle import read_manifest
from edge_galleries.writer import writing
from edge_runtime import Inspector
from support import ROOT, save

STORED = ROOT / "tests/stored/format-1"


def copy_bundle(root, **view):
    """It has five photos of `level` stripes and five of `upright` ones, named as level/0.png."""
    shutil.copytree(STORED / "bundle", root)
    if view:
        with writing(root) as writer:
            writer.commit(replace(writer.previous, view=replace(writer.previous.view, **view)))
    return root


def picture(kind, number, side=32):
    """`level` or `upright` stripes, or a plain `red`, `green` or `blue` with some grain."""
    if kind in ("level", "upright"):
        rows = 128 + 100 * np.sin((np.arange(side) * 32 / side + 0.37 * number + 0.2) * 2 * np.pi / (6.1 + number / 7))
        image = np.tile(rows, (side, 1)).astype(np.uint8)
        return np.repeat((image if kind == "upright" else image.T)[..., None], 3, axis=2)
    colour = {"red": (30, 30, 200), "green": (30, 200, 30), "blue": (200, 30, 30)}[kind]
    return (np.random.default_rng(number).integers(-25, 25, (side, side, 3)) + colour).astype(np.uint8)


def write_class(folder, kind, count, side=32):
    return [save(folder / kind / f"{kind}{number}.png", picture(kind, number, side)) for number in range(count)]


def names(root, label):
    return [photo.name for photo in read_manifest(root).recognition.photos if photo.label == label]


def answer(root, pixels):
    return Inspector(root, engine="onnxruntime").inspect(pixels).top_k[0].label
