"""Writes synthetic photos of brushed plates, good and flawed: python demo_defects.py FOLDER

They show how defects are found and matched. The notes are made up, and accuracy here says nothing about real parts.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np

SHAPE = (240, 320)
NOTES = {
    "scratch": [("chip under the guide rail", "cleaned the rail"), ("burr on the gripper", "replaced the pad")],
    "pit": [("scale on the work roll", "dressed the roll"), ("grit in the rinse", "changed the filter")],
    "stain": [("coolant dried on the plate", "raised the air knife"), ("oil from the chain", "fitted a drip tray")],
}


def noise(random, across, down):
    smooth = cv2.GaussianBlur(random.standard_normal(SHAPE), (0, 0), sigmaX=across, sigmaY=down)
    return smooth / smooth.std()


def plate(random):
    grey = random.uniform(140, 160) + 7 * noise(random, 14, 0.6) + 2 * noise(random, 30, 30)
    return (grey + random.normal(0, 1.5, SHAPE))[..., None] * (1.03, 1, 0.97)


def spoil(photo, label, random):
    """The photo with one more defect, and that defect's mask."""
    mask, centre = np.zeros(SHAPE, np.uint8), random.uniform((60, 60), (SHAPE[1] - 60, SHAPE[0] - 60))
    if label == "scratch":
        turn, along = random.uniform(0.5, 2.6), np.linspace(-1, 1, 12)[:, None]
        step = random.uniform(30, 55) * np.array([np.cos(turn), np.sin(turn)])
        points = centre + along * step + along**2 * random.uniform(-8, 8, 2)
        cv2.polylines(mask, [points.astype(np.int32)], False, 255, 2)
    else:
        radius = random.uniform(5, 9) if label == "pit" else random.uniform(16, 28)
        distance = np.hypot(*(np.indices(SHAPE) - centre[::-1, None, None]))
        mask[distance < radius * (1 + 0.15 * noise(random, 6, 6))] = 255
    tint = {"scratch": (1.55, 1.55, 1.55), "pit": (0.3, 0.3, 0.3), "stain": (0.55, 0.74, 0.92)}[label]
    share = cv2.GaussianBlur(mask / 255, (0, 0), 0.8)[..., None] * random.uniform(0.8, 1)
    return photo * (1 + share * np.subtract(tint, 1)), mask


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), image.round().clip(0, 255).astype(np.uint8))


def write_demo(folder):
    folder, random = folder / "synthetic-plates", np.random.default_rng(0)
    for number in range(40):
        save(folder / f"photos/good/{number}.png", plate(random))
    rows = [("path", "mask", "label", "cause", "action")]
    for label, notes in NOTES.items():
        for number in range(24):
            rows.append((f"past/{label}-{number}.png", f"past/{label}-{number}-mask.png", label, *notes[number % 2]))
            for name, image in zip(rows[-1], spoil(plate(random), label, random), strict=False):
                save(folder / name, image)
    with (folder / "defects.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    save(folder / "new/good.png", plate(random))
    for label in NOTES:
        save(folder / f"new/{label}.png", spoil(plate(random), label, random)[0])


if __name__ == "__main__":
    write_demo(Path(sys.argv[1]))
