"""What the tests of defect stores share: small photos with flaws whose kind is known, and their tables."""

import csv

import cv2
import numpy as np

from edge_calibration.defects import fitting
from edge_galleries.bundle import open_bundle
from edge_galleries.defect_chunks import read_defects
from support import save

KINDS = ("scratch", "pit", "stain")


def flawed(kind, number, side=64):
    """A grey plate with one flaw, and its mask: a bright line, a small dark disc or a large faint one."""
    random = np.random.default_rng([KINDS.index(kind), number])
    pixels, mask = random.normal(130, 4, (side, side)), np.zeros((side, side), np.uint8)
    x, y = random.integers(22, side - 22, 2).tolist()
    if kind == "scratch":
        cv2.line(mask, (x - 18, y), (x + 18, y + int(random.integers(-4, 5))), 255, 2)
    else:
        cv2.circle(mask, (x, y), int(random.integers(3, 6)) if kind == "pit" else int(random.integers(12, 17)), 255, -1)
    pixels[mask > 0] += {"scratch": 90, "pit": -100, "stain": -30}[kind]
    return pixels.astype(np.uint8), mask


def write_table(path, rows):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        table.writeheader()
        table.writerows(rows)
    return path


def write_flaws(folder, numbers, kinds=KINDS, **cells):
    """Photos named as pit3.png, whose `cause` is as "cause of pit3". Gives their table."""
    rows = []
    for name, kind, number in ((f"{kind}{number}", kind, number) for kind in kinds for number in numbers):
        pixels, mask = flawed(kind, number)
        save(folder / f"{name}.png", pixels), save(folder / f"masks/{name}.png", mask)
        rows.append({"path": f"{name}.png", "label": kind, "mask": f"masks/{name}.png", "cause": f"cause of {name}"})
    return write_table(folder / "defects.csv", [row | cells for row in rows])


def stored_defects(root):
    bundle = open_bundle(root)
    return read_defects(bundle, bundle.manifest.defect_chunks)


def sources(root):
    return sorted(defect.name for defect in stored_defects(root))


def prefer_looks(monkeypatch):
    """These flaws are so plain that validation would never pay for the embedder."""
    monkeypatch.setattr(
        fitting, "choose_settings", lambda known: fitting.PLAIN if known.looks is None else fitting.JOINED
    )
