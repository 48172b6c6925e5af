"""Pass or fail. Whatever is unknown, or was not inspected, does not pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from edge_runtime.inputs.names import as_text
from edge_runtime.inspector import Inspector
from edge_runtime.line.defect_rules import defect_failures, faint_failures, is_known, rejected_first
from edge_runtime.line.defect_words import defect_labels
from edge_runtime.line.mistakes import Keys, SettingError, suggest
from edge_runtime.line.settings import LineSettings, Recipe
from edge_runtime.results import Result, Roughness, Tile

_NO_RULES = Recipe()


class Recipes:
    """A line's recipes. Making them raises InputError for a rule that the bundle could not judge.

    `masks` says that frames may come with their defects drawn.
    """

    def __init__(self, settings: LineSettings, inspector: Inspector, masks: bool = False) -> None:
        self._labels, self._grades, self._good = inspector.labels, inspector.grades, inspector.good
        self._must_look = inspector.finds_defects or not (self._labels or self._grades)
        self._recipes = {
            name: _checked(recipe, inspector, masks, ("recipes", name)) for name, recipe in settings.recipes.items()
        }
        self.names = tuple(self._recipes)
        self.default = settings.default_recipe or (self.names[0] if len(self.names) == 1 else None)
        if self.names and self.default is None and settings.trigger.mode != "request":
            raise SettingError(("recipes",), "has several, so default_recipe or --recipe must say which one to use")

    @property
    def ignore_defects(self) -> bool:
        return bool(self._recipes) and all(each.no_defects is False for each in self._recipes.values())

    def refusal(self, name: str | None) -> str | None:
        """Why nothing can be judged by that name, or None."""
        if name is None:
            return "No recipe was named, and the line has no default." if self.names and not self.default else None
        if as_text(name) in self._recipes:
            return None
        return f"There is no recipe {name[:100]!r}. {suggest(name, self.names)}"

    def judge(self, result: Result, name: str | None = None) -> Result:
        """The result with its verdict. Without a name, by the default recipe."""
        used = self.default if name is None else as_text(name)
        refusal, recipe = self.refusal(name), self._recipes.get(used or "", _NO_RULES)
        result = rejected_first(result, recipe)
        failed = [refusal] if refusal else list(self._failures(result, recipe))
        return replace(result, recipe=used, verdict="fail" if failed else "pass", failed=failed)

    def _failures(self, result: Result, recipe: Recipe) -> Iterator[str]:
        if result.status != "not_inspected":
            yield from defect_failures(result, recipe, self._must_look)
        in_tiles = [
            f"Tile {number}: {failure}"
            for number, tile in enumerate(result.tiles, 1)
            for failure in self._surface_failures(tile, recipe)
        ]
        yield from in_tiles or self._surface_failures(result, recipe)
        if self._grades and result.status != "not_inspected":
            least_confidence = None if self._labels else recipe.least_confidence
            yield from _roughness_failures(result.roughness or Roughness(), recipe, least_confidence)

    def _surface_failures(self, seen: Result | Tile, recipe: Recipe) -> Iterator[str]:
        if not is_known(seen):
            yield "The surface is unknown." if seen.status == "unknown" else "It was not inspected."
        elif self._labels:
            if recipe.labels and seen.top_k[0].label not in recipe.labels:
                yield f"The surface is {seen.top_k[0].label}, not {_either(recipe.labels)}."
            yield from faint_failures(seen, recipe, self._good)
            yield from _doubt(seen.confidence, recipe.least_confidence)


def check_name(name: str, known: Sequence[str], kind: str, keys: Keys) -> str:
    """A label or grade as the bundle spells it."""
    if not known:
        raise SettingError(keys, f"cannot be judged, because this bundle has no {kind}s")
    if as_text(name) not in known:
        raise SettingError(keys, f"is {name!r}, which is not a {kind} of this bundle. {suggest(name, known)}")
    return as_text(name)


def _checked(recipe: Recipe, inspector: Inspector, masks: bool, keys: Keys) -> Recipe:
    def names(key: str, kind: str, known: Sequence[str]) -> tuple[str, ...] | None:
        given = enumerate(getattr(recipe, key) or ())
        return tuple(check_name(each, known, kind, (*keys, key, at)) for at, each in given) or None

    for key in ("no_defects", "least_defect_area", "tolerated_defects"):
        if getattr(recipe, key) and not (inspector.finds_defects or (masks and inspector.past)):
            advice = "Export it with --good, or with --defects and give masks"
            raise SettingError((*keys, key), f"cannot be judged, because this bundle finds no defects. {advice}")
    if recipe.least_confidence and not (inspector.labels or inspector.grades):
        raise SettingError((*keys, "least_confidence"), "cannot be judged, because this bundle has only defects")
    for key in ("least_ra", "most_ra"):
        if getattr(recipe, key) is not None and not inspector.gives_ra:
            raise SettingError((*keys, key), "cannot be judged, because this bundle does not estimate Ra")
    return msgspec.structs.replace(
        recipe,
        labels=names("labels", "label", inspector.labels),
        grades=names("grades", "grade", inspector.grades),
        tolerated_defects=names("tolerated_defects", "defect label", defect_labels(inspector)),
    )


def _roughness_failures(whole: Roughness, recipe: Recipe, least_confidence: float | None) -> Iterator[str]:
    if whole.grade is None:
        yield f"It has no grade. {whole.reason or ''}".strip()
        return
    yield from _doubt(whole.confidence, least_confidence)
    in_whole = list(_out_of_limits("The", whole.grade, whole.ra_um, recipe))
    yield from in_whole
    if whole.roughest and not in_whole:
        yield from _out_of_limits("The roughest window's", whole.roughest.grade, whole.roughest.ra_um, recipe)


def _out_of_limits(whose: str, grade: str, ra: float | None, recipe: Recipe) -> Iterator[str]:
    if recipe.grades and grade not in recipe.grades:
        yield f"{whose} grade is {grade}, not {_either(recipe.grades)}."
    if ra is None:
        if recipe.least_ra or recipe.most_ra:
            yield f"{whose} Ra is not known."
    elif recipe.least_ra and not ra >= recipe.least_ra:  # So written that NaN fails.
        yield f"{whose} Ra is {ra:g} µm, below {recipe.least_ra:g}."
    elif recipe.most_ra and not ra <= recipe.most_ra:
        yield f"{whose} Ra is {ra:g} µm, above {recipe.most_ra:g}."


def _doubt(confidence: float | None, least: float | None) -> Iterator[str]:
    if least and not (confidence or 0) >= least:
        yield f"The confidence is {confidence or 0:g}, below {least:g}."


def _either(names: Sequence[str]) -> str:
    return " or ".join(names) if len(names) <= 4 else "one of the recipe's"
