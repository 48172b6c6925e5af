"""Why two defects are alike, in an inspector's words."""

import math

import numpy as np

from edge_calibration.defects.characteristics import COLUMNS

_MOST_WORDS = 3
_SAMPLE = 2000
_ANY = math.inf
_COLOURED = {"saturation_mean": (50, _ANY), "brightness_mean": (40, _ANY)}
_RED_FROM = 15  # Hues are turned by this many degrees, so that red is one range.
_HUES = {"red": 0, "orange or brown": 30, "yellow": 60, "green": 85, "blue": 185, "purple": 275, "": 360}

Bounds = dict[str, tuple[float, float]]
# What both regions must measure for each phrase to be true of them. The first feature is the phrase's subject.
_TRAITS: dict[str, Bounds] = {
    "both long and thin": {"elongation": (5, _ANY)},
    "both elongated": {"elongation": (2.5, _ANY)},
    "both about as wide as they are long": {"elongation": (1, 1.5)},
    "both much darker than their surroundings": {"contrast": (-1, -0.15)},
    "both darker than their surroundings": {"contrast": (-1, -0.03)},
    "both much brighter than their surroundings": {"contrast": (0.15, 1)},
    "both brighter than their surroundings": {"contrast": (0.03, 1)},
    "both about as bright as their surroundings": {"contrast": (-0.02, 0.02)},
    "both run from side to side": {"direction": (0.7, 1), "elongation": (2.5, _ANY)},
    "both run up and down": {"direction": (-1, -0.7), "elongation": (2.5, _ANY)},
    "both run at a slant": {"direction": (-0.5, 0.5), "elongation": (2.5, _ANY)},
    "both ragged or bent": {"solidity": (0, 0.7)},
    "both at the edge of the frame": {"border_gap": (0, 2)},
    "both rougher than their surroundings": {"grain": (1.5, _ANY), "thickness": (5, _ANY)},
    "both smoother than their surroundings": {"grain": (0, 0.67), "thickness": (5, _ANY)},
    "both close to another defect": {"neighbour_distance": (0, 0)},
    **{
        f"both {name}": {"hue_mean": (low, high), **_COLOURED}
        for (name, low), high in zip(_HUES.items(), list(_HUES.values())[1:], strict=False)
    },
}
# Said where the two share too few traits: the feature, and how far apart it may be as a ratio.
_CLOSE = {
    "about the same size": ("size", 1.3),
    "similar proportions": ("elongation", 1.2),
    "about equally bright": ("brightness_mean", 1.1),
    "about equally thick": ("thickness", 1.2),
}


class Words:
    """The rarer a shared trait is in the store, the more it says. A feature that never varies there says nothing."""

    def __init__(self, features: np.ndarray) -> None:
        self._features = features
        varies = dict(zip(COLUMNS, np.ptp(features, axis=0) > 1e-6, strict=True))
        sample = features[:: math.ceil(len(features) / _SAMPLE)]
        small, middle, large = np.quantile(sample[:, COLUMNS["size"]], (0.2, 0.5, 0.8))
        sizes: dict[str, Bounds] = {
            "both small": {"size": (0, min(small, middle / 2))},
            "both large": {"size": (max(large, middle * 2), _ANY)},
        }
        traits = {phrase: bounds for phrase, bounds in {**_TRAITS, **sizes}.items() if varies[next(iter(bounds))]}
        self._traits = [(phrase, next(iter(bounds))) for phrase, bounds in traits.items()]
        self._close = {phrase: rule for phrase, rule in _CLOSE.items() if varies[rule[0]]}
        limits = [[bounds.get(name, (-_ANY, _ANY)) for name in COLUMNS] for bounds in traits.values()]
        self._limits = np.array(limits, np.float32).reshape(len(traits), len(COLUMNS), 2).transpose(2, 0, 1).copy()
        self._rarest_first = np.argsort(self._holds(sample).sum(axis=0), kind="stable")

    def alike(self, region: np.ndarray, rows: np.ndarray) -> list[list[str]]:
        """For each of these past defects, up to three phrases, each on another subject."""
        others = self._features[rows]
        shared = (self._holds(others) & self._holds(region[None]))[:, self._rarest_first]
        answers = []
        for other, own in zip(others, shared, strict=True):
            said: dict[str, str] = {}
            for phrase, subject in (self._traits[number] for number in self._rarest_first[own]):
                said.setdefault(subject, phrase)
            for phrase, (subject, ratio) in self._close.items():
                low, high = sorted((region[COLUMNS[subject]], other[COLUMNS[subject]]))
                if high <= ratio * low:
                    said.setdefault(subject, phrase)
            answers.append(list(said.values())[:_MOST_WORDS])
        return answers

    def _holds(self, features: np.ndarray) -> np.ndarray:
        """(regions, traits) bool."""
        values = features[:, None].copy()
        values[..., COLUMNS["hue_mean"]] = (values[..., COLUMNS["hue_mean"]] + _RED_FROM) % 360
        return ((values >= self._limits[0]) & (values <= self._limits[1])).all(axis=2)
