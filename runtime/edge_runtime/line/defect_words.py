"""A result's defects in the little room that a cell, a register or a sentence has."""

from collections import Counter
from collections.abc import Sequence

from edge_runtime.inspector import Inspector
from edge_runtime.results import Defect, Result

UNLABELLED = "unlabelled"
_MOST_NAMED = 3


def defect_labels(inspector: Inspector) -> tuple[str, ...]:
    return inspector.past.labels if inspector.past else ()


def count_defects(result: Result) -> int | None:
    """With those that are too many to list. None where nothing looked."""
    return None if result.defects is None else len(result.defects) + (result.more_defects or 0)


def first_defect(result: Result) -> str | None:
    """Its label, or None if there is no defect."""
    return (result.defects[0].label or UNLABELLED) if result.defects else None


def name_defects(defects: Sequence[Defect]) -> str:
    """Such as "crack (2), pit". Empty where none has a label."""
    counts = Counter(each.label for each in defects if each.label)
    return first_few([label if count == 1 else f"{label} ({count})" for label, count in counts.items()])


def first_few(words: list[str]) -> str:
    return ", ".join(words[:_MOST_NAMED] + ["and more"] * (len(words) > _MOST_NAMED))
