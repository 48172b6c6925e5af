"""What the end-to-end tests share: running the real commands, and making photos."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from skimage import data

ROOT = Path(__file__).parent.parent
LABELS = ("brick", "grass", "gravel")
SYNTHETIC = runpy.run_path(ROOT / "examples/demo_roughness.py")


def command(name, *arguments, **options):
    done = subprocess.run(
        [Path(sys.executable).with_name(name), *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def results(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def piece(label, number, tint=None):
    """One of sixteen separate 128-pixel squares of a texture: grey, or BGR with a tint."""
    row, column = divmod(number, 4)
    grey = getattr(data, label)()[128 * row : 128 * (row + 1), 128 * column : 128 * (column + 1)]
    return grey.copy() if tint is None else (grey[..., None] * np.array(tint)).clip(0, 255).astype(np.uint8)


def steel(ra, shape=(96, 96), seed=7):
    """A grey synthetic photo of a ground surface."""
    return SYNTHETIC["render"](ra, shape, np.random.default_rng(seed))


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return path


def write_gallery(folder, **counts):
    for label, count in counts.items():
        for number in range(count):
            save(folder / label / f"{number}.png", piece(label, number))
    return folder


def scores(result):
    return np.array([each.score for each in sorted(result.top_k, key=lambda each: each.label)])
