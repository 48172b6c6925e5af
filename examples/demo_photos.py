"""Cuts scikit-image's CC0 brick, grass and gravel photos into a gallery and some new photos, which share no pixel.

Usage: python examples/demo_photos.py FOLDER
"""

import sys
from pathlib import Path

import cv2
from skimage import data

SIDE = 128


def write_demo(folder: Path) -> None:
    for label in ("brick", "grass", "gravel"):
        photo = getattr(data, label)()
        for row in range(4):
            for column in range(4):
                place = folder / ("new-photos" if row == 3 else f"photos/{label}")
                place.mkdir(parents=True, exist_ok=True)
                piece = photo[row * SIDE : (row + 1) * SIDE, column * SIDE : (column + 1) * SIDE]
                cv2.imwrite(str(place / f"{label}-{row}{column}.png"), piece)
    # A surface that the gallery lacks.
    cv2.imwrite(str(folder / "new-photos/stranger.png"), data.text()[:SIDE, :SIDE])


if __name__ == "__main__":
    write_demo(Path(sys.argv[1]))
