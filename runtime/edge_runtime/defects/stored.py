"""Reading a store of defects back: all of it as arrays, or the pictures of a few."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge_calibration.defects.known import Known
from edge_galleries.bundle import Store
from edge_galleries.defect_chunks import StoredDefect, read_chunk, read_files, read_looks
from edge_galleries.manifest import DefectChunk
from edge_runtime.defects.looks import Crop


def load_known(store: Store, chunks: Sequence[DefectChunk], looks: bool = True) -> tuple[list[StoredDefect], Known]:
    """With the look vectors, if they are wanted and the chunks have them."""
    read = [read_chunk(store, chunk) for chunk in chunks]
    defects = [defect for own, _ in read for defect in own]
    vectors = [read_looks(store, chunk.looks) for chunk in chunks if looks and chunk.looks]
    return defects, Known.of(
        np.concatenate([features for _, features in read]),
        np.concatenate(vectors) if vectors else None,
        [defect.label for defect in defects],
        [defect.group for defect in defects],
        [defect.sha256 for defect in defects],
    )


def load_crops(store: Store, chunk: DefectChunk, defects: Sequence[StoredDefect]) -> list[Crop]:
    """Of some of the chunk's defects."""
    files = read_files(store, chunk.pictures, [name for defect in defects for name in defect.pictures])
    pairs = ((files[name] for name in defect.pictures) for defect in defects)
    return [(from_png(crop), from_png(mask) // 255) for crop, mask in pairs]


def from_png(data: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))
