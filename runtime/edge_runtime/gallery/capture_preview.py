"""Meters and a picture for setting focus and exposure, in a terminal, since a station has no screen."""

from dataclasses import dataclass

import cv2
import numpy as np
from rich.color import Color
from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.style import Style
from rich.table import Table
from rich.text import Text

from edge_galleries.errors import InputError
from edge_galleries.manifest import Box

_CENTRE = 512
_BLACK, _WHITE = 2, 254
_MOST_CLIPPED, _LEAST_BRIGHTNESS = 0.01, 0.1
_RED, _BLUE = (0, 0, 255), (255, 80, 0)


@dataclass(frozen=True)
class Meters:
    focus: float  # Fine contrast in the centre, in percent of its brightness. It compares only views of one surface.
    brightness: float  # This and the rest are shares of 1.
    saturated: float
    black: float

    @property
    def advice(self) -> str:
        if self.saturated > _MOST_CLIPPED:
            return "too bright: shorten the exposure"
        return "dark: add light or exposure" if self.brightness < _LEAST_BRIGHTNESS else ""

    def __str__(self) -> str:
        figures = f"focus {self.focus:.2f}, brightness {self.brightness:.0%}, saturated {self.saturated:.1%}"
        return f"{figures} ({self.advice})" if self.advice else figures


def inside(pixels: np.ndarray, region: Box | None) -> np.ndarray:
    x, y, width, height = region or (0, 0, pixels.shape[1], pixels.shape[0])
    if x + width > pixels.shape[1] or y + height > pixels.shape[0]:
        size = f"{pixels.shape[1]}×{pixels.shape[0]}"
        raise InputError(f"The region {[x, y, width, height]} does not fit in the camera's {size} frame.")
    return pixels[y : y + height, x : x + width]


def measure(view: np.ndarray) -> Meters:
    """Of (H, W, 3) or (H, W) uint8."""
    step = max(view.shape[:2]) // 1000 + 1
    sample = np.atleast_3d(view[::step, ::step])
    top = np.maximum.reduce(cv2.split(sample))  # One saturated channel is enough to lose the colour.
    centre = _centre(view, _CENTRE, _CENTRE)
    grey = (cv2.cvtColor(centre, cv2.COLOR_BGR2GRAY) if centre.ndim == 3 else centre).astype(np.float32)
    detail = cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 1), cv2.CV_32F)  # Smoothed, or noise would pass for focus.
    focus = 100 * float(detail.std()) / max(float(grey.mean()), 1)
    return Meters(focus, float(sample.mean()) / 255, float((top >= _WHITE).mean()), float((top <= _BLACK).mean()))


def picture(view: np.ndarray, width: int, height: int) -> np.ndarray:
    """BGR, within that size: the view with saturation in red and black in blue, beside its centre pixel for pixel."""
    zoom = min((width - 1) * 0.6 / view.shape[1], height / view.shape[0])
    size = max(round(view.shape[1] * zoom), 1), max(round(view.shape[0] * zoom), 1)
    whole = _bgr(cv2.resize(view, size, interpolation=cv2.INTER_AREA))
    top = whole.max(axis=2)
    whole[top >= _WHITE], whole[top <= _BLACK] = _RED, _BLUE
    centre = _bgr(_centre(view, min(width - 1 - size[0], height), height))
    page = np.zeros((max(size[1], centre.shape[0]), size[0] + 1 + centre.shape[1], 3), np.uint8)
    page[: size[1], : size[0]], page[: centre.shape[0], size[0] + 1 :] = whole, centre
    return page


def screen(view: np.ndarray, meters: Meters, best_focus: float, status: str, columns: int, rows: int) -> Group:
    table = Table.grid(padding=(0, 2))
    sharpness = meters.focus / best_focus if best_focus else 0
    for name, share, note in (
        ("Focus", sharpness, f"{meters.focus:.2f}, {sharpness:.0%} of the best so far"),
        ("Brightness", meters.brightness, f"{meters.brightness:.0%}  {meters.advice}"),
        ("Saturated", meters.saturated, f"{meters.saturated:.1%}"),
        ("Black", meters.black, f"{meters.black:.1%}"),
    ):
        table.add_row(name, ProgressBar(1, share, width=24), note)
    # A character is two pixels high. The cap keeps a slow SSH link up with the camera.
    return Group(_blocks(picture(view, min(columns, 100), 2 * min(max(rows - 8, 1), 20))), table, Text(status))


def _blocks(pixels: np.ndarray) -> Text:
    lines = []
    for upper, lower in zip(pixels[::2, :, ::-1].tolist(), pixels[1::2, :, ::-1].tolist(), strict=False):
        styles = (Style.from_color(Color.from_rgb(*a), Color.from_rgb(*b)) for a, b in zip(upper, lower, strict=True))
        lines.append(Text.assemble(*(("▀", style) for style in styles)))
    return Text("\n", no_wrap=True).join(lines)


def _centre(view: np.ndarray, width: int, height: int) -> np.ndarray:
    y, x = max(view.shape[0] - height, 0) // 2, max(view.shape[1] - width, 0) // 2
    return view[y : y + height, x : x + width]


def _bgr(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
