"""Accuracy against time."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from peers_timing import Contender

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#555555")  # Distinct to the colour-blind.
_MARKERS = "osD^vP"
_FLOOR = 0.7  # One ruined model must not squeeze the others into a line.


class Point(NamedTuple):
    timed: Contender
    top_1: float
    note: str = ""


def draw(path: Path, title: str, families: dict[str, list[Point]]) -> None:
    figure = Figure((10, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for colour, points in zip(_COLOURS, families.values(), strict=True):
        for number, (timed, top_1, note) in enumerate(points):
            label = timed.name.split(" (")[0] + note + (f": {top_1:.0%}, below the axis" if top_1 < _FLOOR else "")
            place, whisker = (timed.mean, max(top_1, _FLOOR)), [[0], [max(timed.p99 - timed.mean, 0)]]
            marker = _MARKERS[number % len(_MARKERS)]
            axes.errorbar(*place, xerr=whisker, fmt=marker, color=colour, capsize=3, label=label, clip_on=False)
    axes.set(xscale="log", ylim=(_FLOOR, 1), ylabel="Top-1")
    axes.set_xlabel("Milliseconds from JPEG file to result: the mean, with a whisker to p99")
    axes.set_title(title, loc="left", fontsize=10)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    figure.savefig(path)
