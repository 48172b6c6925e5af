"""Good photos with a mark: one that was taught as harmless, or a defect that got in among them.

The bank learns the mark. The thresholds must not, or one such photo would let every defect as plain as it pass.
"""

import numpy as np

from edge_calibration.anomaly.bank import odd_cells, oddness
from edge_calibration.features import Gallery, rows_by

_LEAST_MARGIN = 1.5
_MOST_CELLS = 1024


def find_ceilings(levels: np.ndarray, labels: np.ndarray, files: np.ndarray, least: float) -> np.ndarray:
    """(classes,) the oddness past which a photo is far outside its class: Tukey's fence, on a log scale.

    A file counts as its oddest tile, since one place on every part may vary more than the others.
    """
    ceilings = []
    for rows in rows_by(labels):
        worst = [levels[rows[tiles]].max() for tiles in rows_by(files[rows])]
        low, high = np.maximum(np.quantile(worst, (0.25, 0.75), method="lower"), 1e-9)
        ceilings.append(max(high * max((high / low) ** 2, _LEAST_MARGIN), least))
    return np.array(ceilings)


def excess(gallery: Gallery) -> np.ndarray:
    """(photos,) how many times its ceiling a marked good photo reaches. For all others, 1."""
    if not (good := gallery.good):
        return np.ones(len(gallery.labels))
    over = oddness(odd_cells(gallery.features)) / good.ceilings[gallery.labels]
    return np.where(good.classes[gallery.labels], np.maximum(over, 1), 1)


def harmless_cells(gallery: Gallery, good: np.ndarray, threshold: float) -> np.ndarray:
    """(cells, dim) those that would raise an alarm on the gallery's good photos. They are too few to earn a centre."""
    odd = odd_cells(gallery.features)
    cells = odd[good[gallery.labels] & ((oddness(odd) > threshold) | (excess(gallery) > 1))]
    # The oddest of each photo go first.
    return cells.swapaxes(0, 1).reshape(-1, odd.shape[-1])[:_MOST_CELLS, :-1]
