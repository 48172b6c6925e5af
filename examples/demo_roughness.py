"""Writes synthetic photos of ground steel, rendered from height maps of known Ra: python demo_roughness.py FOLDER

They show how grading works. Its accuracy on them says nothing about real parts.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

MICRONS_A_PIXEL = 8


def height_map(ra, shape, random):
    """Grooves at any angle, in µm. Rougher grit cuts wider ones."""
    down, across = np.meshgrid(np.fft.fftfreq(shape[0]), np.fft.rfftfreq(shape[1]), indexing="ij")
    turn, width = random.uniform(0, np.pi), 6 * ra**0.3 * random.uniform(0.9, 1.1)
    along, over = across * np.cos(turn) + down * np.sin(turn), down * np.cos(turn) - across * np.sin(turn)
    spectrum = 1 / (1 + (over * width) ** 2 + (along * width * 8) ** 2)
    heights = np.fft.irfft2(np.fft.rfft2(random.standard_normal(shape)) * spectrum, shape)
    heights -= heights.mean()
    return heights * ra / np.abs(heights).mean()


def render(ra, shape, random):
    """Under a ring light, where slopes are dark and crests bright, through a lens, onto a noisy sensor."""
    heights = height_map(ra, shape, random)
    slope = np.hypot(*np.gradient(heights, MICRONS_A_PIXEL))
    light = (0.3 + 0.7 * np.exp(-3 * slope)) * (1 + 0.3 * np.tanh(heights / 4))
    light = cv2.GaussianBlur(light, (0, 0), 0.6)
    grey = light / light.mean() * random.uniform(115, 145) + random.normal(0, 1.2, shape)
    return grey.round().clip(0, 255).astype(np.uint8)


def write_samples(folder, coupons=32, shape=(256, 256)):
    """Two spots on each coupon, from Ra 0.2 to 3.2 µm, which is N5 to N8."""
    random, rows = np.random.default_rng(0), ["path,ra,group"]
    folder.mkdir(parents=True, exist_ok=True)
    for coupon in range(coupons):
        ra = round(0.2 * 16 ** ((coupon + 0.5) / coupons), 2)
        for spot in "ab":
            cv2.imwrite(str(folder / f"{coupon}{spot}.png"), render(ra, shape, random))
            rows.append(f"{coupon}{spot}.png,{ra},coupon {coupon}")
    (folder / "samples.csv").write_text("\n".join(rows) + "\n")
    return folder / "samples.csv"


def write_demo(folder):
    write_samples(folder / "synthetic-roughness")
    random = np.random.default_rng(1)
    for name in ("photos/synthetic-steel", "new-photos"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number, ra in enumerate(np.geomspace(0.2, 3.2, 24)):
        cv2.imwrite(str(folder / f"photos/synthetic-steel/{number}.png"), render(ra, (256, 256), random))
    for ra in (0.3, 0.6, 1.1, 2.3):
        cv2.imwrite(str(folder / f"new-photos/synthetic-steel-ra-{ra}.png"), render(ra, (256, 256), random))


if __name__ == "__main__":
    write_demo(Path(sys.argv[1]))
