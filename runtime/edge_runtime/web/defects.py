"""What the live view shows of defects: the heat map, and each defect beside its matches."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_runtime.anomaly.heat import Heat
from edge_runtime.defects.pictures import Past, close_up, past_close_up
from edge_runtime.line.contract import Shot
from edge_runtime.results import Defect, SimilarDefect
from edge_runtime.web.pictures import Picture

MOST_DEFECTS, MOST_MATCHES = 4, 3
_SIDE = 160
_HEAT_SIDE = 192  # The browser smooths it.
# Blue, green, red and opacity at each score. Good surface comes close to 1, and stays clear.
_SCORES = (0.85, 0.99, 1.01, 1.5)
_COLOURS = np.array([(255, 200, 80, 0), (255, 200, 80, 50), (0, 200, 255, 85), (30, 30, 255, 125)])


@dataclass(frozen=True)
class DefectCard:
    picture: Picture
    matches: dict[str, Picture | None]  # By the past defect's id, nearest first.


def heat_picture(heats: Sequence[Heat], size: tuple[int, int]) -> Picture | None:
    """To be stretched over the whole frame, whose width and height are `size`. None if it would be clear."""
    if not any(heat.cells.max() > _SCORES[0] for heat in heats):
        return None
    width, height = (min(side, _HEAT_SIDE) for side in size)
    scores, zoom = np.zeros((height, width), np.float32), np.array([width, height]) / size
    for heat in heats:
        left, top = (heat.box[:2] * zoom).astype(int)
        right, bottom = np.ceil(np.add(heat.box[:2], heat.box[2:]) * zoom).astype(int)
        if (part := scores[top:bottom, left:right]).size:
            # Where cells outnumber pixels, interpolation alone could step over a hot one.
            reach = np.ones(np.ceil(np.divide(heat.cells.shape, part.shape)).astype(int), np.uint8)
            np.maximum(part, cv2.resize(cv2.dilate(heat.cells, reach), part.shape[::-1]), out=part)
    steps = (*_SCORES[:-1], max(_SCORES[-1], scores.max()))  # Or a strong defect would be one flat patch.
    colours = np.dstack([np.interp(scores, steps, channel) for channel in _COLOURS.T]).astype(np.uint8)
    return Picture(colours, width * height)


def defect_cards(shot: Shot, past: Past | None, before: Sequence[DefectCard]) -> list[DefectCard]:
    """A past defect that was shown `before` keeps its picture, so it is neither read nor sent again."""
    known = {key: picture for card in before for key, picture in card.matches.items()}

    def picture_of(match: SimilarDefect) -> Picture | None:
        if match.id not in known:
            pixels = past_close_up(past, match, _SIDE)
            known[match.id] = None if pixels is None else Picture(pixels, _SIDE**2)
        return known[match.id]

    def card(defect: Defect, pixels: np.ndarray) -> DefectCard:
        own = Picture(close_up(pixels, defect, _SIDE, shot.result.bit_depth), _SIDE**2)
        return DefectCard(own, {match.id: picture_of(match) for match in defect.similar[:MOST_MATCHES]})

    if shot.pixels is None:
        return []
    return [card(defect, shot.pixels) for defect in (shot.result.defects or [])[:MOST_DEFECTS]]
