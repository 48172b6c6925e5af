"""From a frame's regions to its defects: each with its outline and, from a store, its label and its matches."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_calibration.defects.search import Found
from edge_runtime.anomaly.heat import Heat
from edge_runtime.anomaly.outlines import find_regions
from edge_runtime.defects.features import measure, outline
from edge_runtime.defects.looks import crop_of, looks_of
from edge_runtime.defects.past import Past
from edge_runtime.defects.pictures import draw_defect
from edge_runtime.defects.region import Region
from edge_runtime.engines.network import Network
from edge_runtime.picture import PictureFolder
from edge_runtime.results import Defect, Result

Pixels = Callable[[], np.ndarray]  # Gives the whole 8-bit frame at its own size, which may mean decoding it.
MOST_LISTED = 100
MOST_EMBEDDED = 16  # Each costs as much as a frame. The others are matched by their features alone.


class Matcher:
    """Threads may share it. `network` is the embedder, where the store's search uses it."""

    def __init__(
        self, past: Past | None, network: Network | None, top_k: int, pictures: str | os.PathLike[str] | None
    ) -> None:
        self.past, self.network, self._top_k = past, network, top_k
        self._pictures = PictureFolder(pictures) if pictures else None

    def self_test(self) -> None:
        """Takes a stored crop through the engine and the search, so that no frame is the first to try them."""
        if self.past:
            crop, mask = self.past.crop(0)
            self._search(self.past, crop, [Region((0, 0, mask.shape[1], mask.shape[0]), mask)])

    def find(self, heats: Sequence[Heat], frame: Pixels) -> list[Region]:
        return find_regions(heats, frame()) if any(heat.cells.max() > 1 for heat in heats) else []

    def answer(self, result: Result, regions: Sequence[Region], frame: Pixels) -> Result:
        """The oddest first, or of a mask the largest."""
        if not regions:
            return replace(result, defects=[])
        pixels = frame()
        ranked = sorted(regions, key=lambda region: -(region.anomaly or region.area))[:MOST_LISTED]
        defects = [
            Defect(each.box, each.area, outline(each), anomaly=each.anomaly and round(each.anomaly, 4))
            for each in ranked
        ]
        if past := self.past:
            defects = [
                replace(each, label=past.labels[found.label], votes=round(found.votes, 4), similar=past.similar(found))
                for each, found in zip(defects, self._search(past, pixels, ranked), strict=True)
            ]
        if folder := self._pictures:
            defects = [
                replace(each, picture=folder.save(result, draw_defect(pixels, each, past), f"-defect-{number}"))
                for number, each in enumerate(defects, 1)
            ]
        return replace(result, defects=defects, more_defects=len(regions) - len(ranked) or None)

    def _search(self, past: Past, pixels: np.ndarray, regions: Sequence[Region]) -> list[Found]:
        features, found = measure(pixels, regions), []
        if self.network:
            looks = looks_of(self.network, (crop_of(pixels, region) for region in regions[:MOST_EMBEDDED]))
            found = past.searcher.search(features[: len(looks)], looks, self._top_k)
        if len(found) < len(features):
            found += past.searcher.search(features[len(found) :], None, self._top_k)
        return found
