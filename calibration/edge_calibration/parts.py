"""Which photos show one physical part. Validation that split them would flatter itself."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_calibration.features import rows_by
from edge_galleries.arrays import unit

THUMBNAIL = (32, 32)
# The correlation of fine structure above which two photos are one view, whatever their exposure.
_SAME_VIEW = 0.9
_BLOCK = 1024


@dataclass(frozen=True)
class Parts:
    groups: np.ndarray  # (photos,) the same number for photos of one part
    inferred: int  # How many photos were grouped with an earlier one as its near-duplicate.
    # Classes whose photos are all near-duplicates. They are validated photo by photo, which is optimistic.
    alike: list[int]


def find_parts(
    labels: np.ndarray, stated: Sequence[Hashable], thumbnail: Callable[[int], np.ndarray], files: Sequence[str] = ()
) -> Parts:
    """Takes the groups that the user stated, and joins near-duplicates within a class among the other photos.

    `thumbnail` gives a photo's grey uint8 image of size THUMBNAIL, by its row. Rows that were cut from the same of
    `files` stay together.
    """
    first_rows: dict[Hashable, int] = {}
    groups = np.array([row if name is None else first_rows.setdefault(name, row) for row, name in enumerate(stated)])
    loose = np.array([name is None for name in stated])
    inferred, alike = 0, []
    for own in rows_by(labels):
        if not len(rows := own[loose[own]]):
            continue
        firsts = _near_duplicates(np.stack([_structure(thumbnail(row)) for row in rows.tolist()]))
        if len(rows) > 1 and not firsts.any() and len(rows) == len(own):
            alike.append(int(labels[own[0]]))
        else:
            groups[rows] = rows[firsts]
            inferred += len(rows) - len(np.unique(firsts))
    groups = _joined(groups, np.unique(files, return_inverse=True)[1]) if files else groups
    return Parts(np.unique(groups, return_inverse=True)[1], inferred, alike)


def _joined(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row's lowest group among the rows that it is tied to, through either numbering."""
    while True:
        before = joined = groups
        for keys in (others, before):
            lowest = np.full(len(groups), len(groups))
            np.minimum.at(lowest, keys, joined)
            groups = joined = lowest[keys]
        if (groups == before).all():
            return groups


def _structure(thumbnail: np.ndarray) -> np.ndarray:
    """What is left without exposure and lighting. Two plain surfaces under one lamp are not duplicates."""
    logs = np.log(thumbnail.astype(np.float32) + 4)
    fine = (logs - cv2.GaussianBlur(logs, (0, 0), 2)).ravel()
    return unit(fine - fine.mean()) if fine.std() > 1e-4 else np.zeros_like(fine)


def _near_duplicates(structures: np.ndarray) -> np.ndarray:
    """For each row, the first row of its connected set."""
    firsts = np.arange(len(structures))
    for start in range(0, len(structures), _BLOCK):
        for row, same in enumerate(structures[start : start + _BLOCK] @ structures.T > _SAME_VIEW, start):
            joined = np.union1d(firsts[same], firsts[row])
            if len(joined) > 1:
                firsts[np.isin(firsts, joined)] = joined[0]
    return firsts
