"""COCO's run lengths, which go down each column in turn and start outside the region."""

import numpy as np

from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.painting import ShapeError, trimmed


def run_lengths(counts: str | list[int]) -> np.ndarray:
    if isinstance(counts, list):
        return np.array(counts, np.int64)
    # Each character carries five bits of a signed number, lowest first, and a sixth that says more follow.
    codes = np.frombuffer(counts.encode("ascii", "backslashreplace"), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ShapeError("has damaged run lengths")
    last = np.flatnonzero(codes < 32)
    first = np.r_[0, last[:-1] + 1]
    digits = last - first + 1
    runs = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - np.repeat(first, digits)), first)
    runs -= (codes[last] >> 4) << 5 * digits
    # From the fourth on, each is stored as its difference from the last but one.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def from_runs(counts: str | list[int], size: Shape) -> Region | None:
    """Only the columns that the region touches are unpacked."""
    runs, (height, width) = run_lengths(counts), size
    if runs.min() < 0 or runs.max() > height * width or runs.sum() != height * width:
        raise ShapeError(f"has run lengths that do not add up to {width}×{height} pixels")
    ends, inside = runs.cumsum(), np.arange(len(runs)) % 2 == 1
    if not len(filled := np.flatnonzero(inside & (runs > 0))):
        return None
    left, right = int(ends[filled[0] - 1] // height), int(-(-ends[filled[-1]] // height))
    within = np.diff(np.clip(ends, left * height, right * height), prepend=left * height)
    return trimmed(np.repeat(inside.view(np.uint8), within).reshape(-1, height).T, left, 0)
