"""Whether a version matches some class of defects clearly worse than another did."""

from collections import Counter

from edge_galleries.bundle import Store
from edge_galleries.defect_chunks import read_defects
from edge_galleries.manifest import Manifest
from edge_runtime.defects.stocking import score_store

_LEAST_FALL = 0.15


def worse_defect_classes(store: Store, before: Manifest, after: Manifest) -> list[str]:
    """A sentence for each. A class that has lost defects has fewer to find, and is not judged."""
    if not (before.defects and after.defects) or before.defects == after.defects:
        return []
    old, new = (score_store(store, each) for each in (before.defects, after.defects))
    if not (old and new):
        return []
    had, has = (Counter(each.label for each in read_defects(store, own.defect_chunks)) for own in (before, after))
    return [
        f"The defect class {label!r} falls from mAP {was:.2f} to {now:.2f}."
        for label, was in old.classes.items()
        # A share of n defects has a standard error of at most half of 1 / √n, and the folds are drawn afresh.
        if has[label] >= had[label]
        and was - (now := new.classes.get(label, was)) > max(_LEAST_FALL, had[label] ** -0.5)
    ]
