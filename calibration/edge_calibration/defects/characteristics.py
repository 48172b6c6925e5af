"""The order of a region's features, and the paper's normalisation of them (section 3.1 and Table 2)."""

import numpy as np

_CHANNELS = ("hue", "saturation", "brightness")
_COLOUR = {
    f"{channel}_{statistic}": top
    for channel, tops in zip(_CHANNELS, ((360, 360, 360, 180), (255, 255, 256, 255), (255, 255, 256, 255)), strict=True)
    for statistic, top in zip(("mean", "mode", "unique", "range"), tops, strict=True)
}
# The largest value of each of the paper's features. None where there is none, and the store's own range serves.
_TOPS: dict[str, int | None] = {
    **_COLOUR,
    **{f"background_{name}": top for name, top in _COLOUR.items()},
    **{f"{channel}_difference": 1 for channel in _CHANNELS},
    "edges": None,
    "coverage": 1,
    "aspect_ratio": 1,
    "angle_mean": 180,
    "angle_mode": 180,
    "edge_ratio": 1,
    "followed_turns": 1,
    "small_turns": 1,
    "reversed_turns": 1,
    "size": None,
    "neighbour_distance": 2,
}
NAMES = tuple(_TOPS)
# What a store measures besides, for the learned metric and the words. docs/defect-method.md defines them.
FURTHER = (
    *("side_gap", "top_gap", "border_gap", "frame_width", "frame_height"),
    *("length", "thickness", "elongation", "direction", "solidity"),
    *("contrast", "mottling", "background_mottling", "grain", "rim_grain"),
)
COLUMNS = {name: column for column, name in enumerate(NAMES + FURTHER)}
_HUES = [COLUMNS[f"{part}hue_{statistic}"] for part in ("", "background_") for statistic in ("mean", "mode")]
_GAPS = [COLUMNS[name] for name in FURTHER if name.endswith("_gap")]
_POSITIVE = [COLUMNS[name] for name in ("edges", "size", *FURTHER) if name not in ("direction", "solidity", "contrast")]
_TOUCHING = 3  # In pixels. Smaller gaps differ only by how the mask was drawn.


def ranges_of(features: np.ndarray) -> np.ndarray:
    """(2, 38): the value of each feature that becomes 0, and how far above it lies the one that becomes 1."""
    pairs = zip(features.T, _TOPS.values(), strict=False)
    return np.array([(0, top) if top else (own.min(), max(np.ptp(own), 1)) for own, top in pairs], np.float32).T


def normalise(features: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(regions, 38 or more) to (regions, 42) float32, from 0 to 1."""
    return _with_circles(((features[:, : len(NAMES)] - ranges[0]) / ranges[1]).clip(0, 1), features)


def straighten(features: np.ndarray) -> np.ndarray:
    """(regions, 53) to (regions, 57) float32, with sizes and ratios as logarithms: twice as large is one step."""
    values = features.astype(np.float32)
    values[:, _GAPS] += _TOUCHING
    values[:, _POSITIVE] = np.log(values[:, _POSITIVE])
    return _with_circles(values, features)


def _with_circles(values: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Each of the four hues becomes a point on a circle of diameter 1, so that 359° lies beside 0°."""
    angles = np.radians(features[:, _HUES])
    values[:, _HUES] = (1 - np.cos(angles)) / 2
    return np.hstack([values, (1 + np.sin(angles)) / 2]).astype(np.float32, copy=False)
