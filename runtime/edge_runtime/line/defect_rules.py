"""Which defects a recipe rejects. Unless it says otherwise, every one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edge_runtime.line.defect_words import count_defects, name_defects
from edge_runtime.line.settings import Recipe
from edge_runtime.results import Defect, Result, Tile


def is_known(seen: Result | Tile) -> bool:
    """A flaw alone makes a good surface `unknown`. Then it is for the rules on defects to pass or fail it."""
    flawed = seen.status == "unknown" and (seen.anomaly or 0) > 1 and seen.novelty is not None and seen.novelty <= 1
    return seen.status == "ok" or flawed


def rejected_first(result: Result, recipe: Recipe) -> Result:
    """An output that has room for one defect then gives one that failed the part."""
    if not result.defects:
        return result
    return replace(result, defects=sorted(result.defects, key=lambda defect: _tolerates(recipe, defect)))


def defect_failures(result: Result, recipe: Recipe, must_look: bool) -> Iterator[str]:
    if recipe.no_defects is False:
        return
    if result.defects is None and (must_look or recipe.judges_defects):
        yield "Nothing looked for defects."
    elif rejected := [each for each in result.defects or () if not _tolerates(recipe, each)]:
        count = len(rejected) + (result.more_defects or 0)
        which = name_defects(rejected)
        yield f"It has {'a defect' if count == 1 else f'{count} defects'}{which and f': {which}'}."
    elif result.more_defects:  # They have no label or area to be tolerated by.
        yield f"It has {count_defects(result)} defects, too many to judge."
    elif not result.defects and not (result.anomaly or 0) <= 1:  # So written that NaN fails.
        yield f"The anomaly is {result.anomaly:g}, above 1."


def faint_failures(seen: Result | Tile, recipe: Recipe, good: Sequence[str]) -> Iterator[str]:
    """A defect too faint for a region can still be recognised. A recipe with `labels` has its own say on that."""
    if good and not recipe.labels and recipe.no_defects is not False and (seen.anomaly or 0) <= 1:
        label = seen.top_k[0].label
        if label not in (*good, *(recipe.tolerated_defects or ())):
            yield f"It looks like {label}."


def _tolerates(recipe: Recipe, defect: Defect) -> bool:
    return defect.area < (recipe.least_defect_area or 0) or defect.label in (recipe.tolerated_defects or ())
