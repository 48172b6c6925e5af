"""How export, add and sync grow, from 10 to 10,000 photos and from 2 to 1,000 classes, through the real commands.

Usage: python benchmarks/interfaces_growth.py [PHOTOS:CLASSES]...

The photos are small and synthetic, and the embedder is the tests' tiny one, so all but the network shows. Each figure
is processor time, with start-up, and peak memory. Prints a Markdown table.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from add_class import run
from large_gallery import alone
from peers_timing import print_table

CASES = "10:2", "1000:2", "1000:100", "10000:2", "10000:1000"
EMBEDDER = Path(__file__).parent.parent / "tests/stored/format-1/embedder.pt"
SIDE, ADDED = 48, 10


def save_class(folder, label, count):
    """Two waves and a tint make a class. Each photo has its own phases and noise."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(label)
    waves, tint = np.tensordot(random.uniform(-1, 1, (2, 2)), np.indices((SIDE, SIDE)), 1), random.uniform(90, 170, 3)
    for number in range(count):
        pattern = 25 * np.sin(waves + random.uniform(0, 2 * np.pi, (2, 1, 1))).sum(axis=0)
        photo = tint + (pattern + random.normal(0, 20, pattern.shape))[..., None]
        cv2.imwrite(str(folder / f"{number}.png"), photo.clip(0, 255).astype(np.uint8))


def cost(*command):
    run(*command)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def measure(folder, photos, classes):
    for label in range(classes):
        save_class(folder / f"photos/{label}", label, photos // classes)
    save_class(folder / "new", classes, ADDED)
    centre, station, key = ("--bundle", folder / "centre"), ("--bundle", folder / "station"), folder / "key"
    publish = "edge-gallery", "publish", folder / "store", "--key", key, "--force", *centre
    sync = "edge-gallery", "sync", folder / "store", "--trust", f"{key}.pub", *station
    run("edge-gallery", "keygen", key)
    steps = {
        "Export": ("edge-export", EMBEDDER, "--gallery", folder / "photos", "--out", centre[1], "--precision", "fp32"),
        "First publish": publish,
        "First sync": sync,
        f"Add {ADDED} photos": ("edge-gallery", "add", folder / "new", "--label", "new", *centre),
        "Publish": publish,
        "Sync": sync,
        "Start and inspect": ("edge-run", folder / "new", *station),
    }
    figures = {}
    for name, command in steps.items():  # The centre and the station are two machines, each with its cache.
        os.environ["SURFACE_EDGE_CACHE"] = str(folder / f"{'station' if station[1] in command else 'centre'}-cache")
        figures[name] = alone(cost, *command)
    return figures


def main(*cases):
    rows = []
    for photos, classes in (map(int, case.split(":")) for case in cases or CASES):
        with tempfile.TemporaryDirectory() as folder:
            rows.append({"Photos": photos, "Classes": classes, **measure(Path(folder), photos, classes)})
    print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
