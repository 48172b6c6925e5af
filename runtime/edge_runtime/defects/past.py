"""A bundle's past defects, ready to be searched."""

from functools import lru_cache, partial

import cv2
import numpy as np

from edge_calibration.defects.search import Found, Searcher
from edge_galleries.arrays import Arrays, unpack
from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.defect_chunks import StoredDefect, read_chunk
from edge_galleries.errors import InputError
from edge_galleries.manifest import DefectChunk, DefectStore
from edge_runtime.defects.looks import Crop
from edge_runtime.defects.stored import load_crops, load_known
from edge_runtime.results import SimilarDefect

_OPEN_CHUNKS = 256


class Past:
    """Threads may share it. Names, notes and pictures are read when a match needs them, so opening is quick."""

    def __init__(self, store: Store, defects: DefectStore) -> None:
        self.defects, self.labels, self._store = defects, defects.labels, store
        columns = Entry("defects", defects.arrays).get(self._columns)
        self.ids, self.classes, self.groups = columns["ids"], columns["classes"], columns["groups"]
        self.features = columns["features"]
        self.searcher = Searcher(defects.settings, unpack(store.read(defects.arrays)), self.features, self.classes)
        self._starts = np.cumsum([0, *(chunk.count for chunk in defects.chunks)])
        self._read = lru_cache(_OPEN_CHUNKS)(partial(_defects_of, store))

    def similar(self, found: Found) -> list[SimilarDefect]:
        pairs = ((self._at(match.row)[1], match) for match in found.matches)
        return [
            SimilarDefect(own.name, own.label, round(match.distance, 4), own.id, own.box, dict(own.notes), match.alike)
            for own, match in pairs
        ]

    def picture(self, id: str) -> Crop:
        """A defect's crop in BGR, and a mask of 0 and 1 of the same size."""
        if not len(rows := np.flatnonzero(self.ids == id.encode(errors="replace"))):
            raise InputError(f"The bundle has no defect {id!r}.")
        crop, mask = self.crop(int(rows[0]))
        return cv2.cvtColor(crop, cv2.COLOR_GRAY2BGR) if crop.ndim == 2 else crop, mask

    def crop(self, row: int) -> Crop:
        chunk, defect = self._at(row)
        return load_crops(self._store, chunk, [defect])[0]

    def _at(self, row: int) -> tuple[DefectChunk, StoredDefect]:
        number = int(np.searchsorted(self._starts, row, "right")) - 1
        chunk = self.defects.chunks[number]
        return chunk, self._read(chunk)[row - self._starts[number]]

    def _columns(self) -> Arrays:
        defects, known = load_known(self._store, self.defects.chunks, looks=False)
        ids = np.array([defect.id for defect in defects], "S")
        return {"ids": ids, "classes": known.labels, "groups": known.groups, "features": known.features}


def _defects_of(store: Store, chunk: DefectChunk) -> list[StoredDefect]:
    return read_chunk(store, chunk)[0]
