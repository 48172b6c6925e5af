import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from edge_runtime import InputError, Result
from edge_runtime.line.config import open_config
from edge_runtime.line.layout import Layout
from edge_runtime.line.recipes import Recipes
from edge_runtime.line.settings import LineSettings, Recipe
from edge_runtime.results import Candidate, Defect, RoughestWindow, Roughness, SimilarDefect, Tile


def holding(labels=(), grades=(), gives_ra=False, finds_defects=False, past=None, good=()):
    return SimpleNamespace(
        labels=labels, grades=grades, gives_ra=gives_ra, finds_defects=finds_defects, past=past, good=good
    )


LABELS = holding(("oak", "ash"))
BOTH = holding(("oak", "ash"), ("N5", "N6", "N7"), gives_ra=True)
GRADES = holding(grades=("N5", "N6", "N7"))
PAST = holding(past=SimpleNamespace(labels=("crack", "stain")))
FINDER = holding(("oak", "ash"), finds_defects=True, past=PAST.past)

BOX = (0, 0, 16, 16)
OAK, ASH = [Candidate("oak", 0.9), Candidate("ash", 0.1)], [Candidate("ash", 0.6), Candidate("oak", 0.4)]
N6 = Roughness("N6", 0.7, 0.8)
GOOD = Result(source="a.png", status="ok", top_k=OAK, confidence=0.9, roughness=N6, bundle="1", latency_ms=2)
TILE = Tile(BOX, "ok", top_k=OAK, confidence=0.9)
CRACK, STAIN = Defect((3, 4, 9, 9), 50, [], "crack"), Defect(BOX, 200, [], "stain")
FLAWED = {"status": "unknown", "anomaly": 2, "novelty": 0.5}
STRICT = Recipe(("oak",), 0.9, ("N5", "N6"), 0.4, 0.8)


def failures(result, recipe=STRICT, bundle=BOTH):
    judged = Recipes(LineSettings(recipes={"r": recipe} if recipe else {}), bundle).judge(result)
    assert (judged.verdict, judged.recipe) == ("fail" if judged.failed else "pass", recipe and "r")
    return judged.failed


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({}, None),
        ({"tiles": [TILE, TILE]}, None),
        ({"status": "unknown"}, "The surface is unknown."),
        ({"status": "not_inspected", "top_k": [], "roughness": None}, "It was not inspected."),
        ({"top_k": ASH}, "The surface is ash, not oak."),
        ({"confidence": 0.899}, "The confidence is 0.899, below 0.9."),
        ({"confidence": float("nan")}, "The confidence is nan, below 0.9."),
        ({"tiles": [TILE, replace(TILE, status="unknown")]}, "Tile 2: The surface is unknown."),
        ({"tiles": [Tile(BOX, "not_inspected", "Black."), TILE]}, "Tile 1: It was not inspected."),
        ({"tiles": [TILE, replace(TILE, top_k=ASH)]}, "Tile 2: The surface is ash, not oak."),
        ({"tiles": [TILE, replace(TILE, confidence=0.5)]}, "Tile 2: The confidence is 0.5, below 0.9."),
        ({"roughness": Roughness(reason="It is blurred.")}, "It has no grade. It is blurred."),
        ({"roughness": None}, "It has no grade."),
        ({"roughness": replace(N6, grade="N7")}, "The grade is N7, not N5 or N6."),
        ({"roughness": replace(N6, ra_um=0.81)}, "The Ra is 0.81 µm, above 0.8."),
        ({"roughness": replace(N6, ra_um=0.39)}, "The Ra is 0.39 µm, below 0.4."),
        ({"roughness": replace(N6, ra_um=None)}, "The Ra is not known."),
        (
            {"roughness": replace(N6, roughest=RoughestWindow(BOX, "N7", 0.8))},
            "The roughest window's grade is N7, not N5 or N6.",
        ),
        (
            {"roughness": replace(N6, roughest=RoughestWindow(BOX, "N6", 1.0))},
            "The roughest window's Ra is 1 µm, above 0.8.",
        ),
    ],
)
def test_each_rule(change, why):
    assert failures(replace(GOOD, **change)) == ([why] if why else [])


@pytest.mark.parametrize(
    ("change", "recipe", "why"),
    [
        ({"defects": [], "anomaly": 1}, Recipe(no_defects=True), None),
        ({"defects": [CRACK]}, None, "It has a defect: crack."),
        ({"defects": [CRACK, STAIN, CRACK]}, Recipe(("oak",)), "It has 3 defects: crack (2), stain."),
        ({"defects": [replace(CRACK, label=None)]}, Recipe(tolerated_defects=("crack",)), "It has a defect."),
        ({"defects": [], "anomaly": 1.2}, None, "The anomaly is 1.2, above 1."),
        ({**FLAWED, "defects": [STAIN]}, Recipe(("oak",), tolerated_defects=("stain",)), None),
        ({**FLAWED, "defects": [STAIN]}, None, "It has a defect: stain."),
        ({**FLAWED, "defects": []}, Recipe(least_defect_area=999), "The anomaly is 2, above 1."),
        ({**FLAWED, "defects": [STAIN], "novelty": 1.1}, Recipe(least_defect_area=999), "The surface is unknown."),
        ({"defects": None}, None, "Nothing looked for defects."),
        ({"defects": [CRACK], "anomaly": 2}, Recipe(no_defects=False), None),
        ({"defects": [CRACK], "anomaly": 2}, Recipe(least_defect_area=51), None),
        ({"defects": [CRACK]}, Recipe(least_defect_area=50), "It has a defect: crack."),
        ({"defects": [STAIN, CRACK]}, Recipe(tolerated_defects=("stain",)), "It has a defect: crack."),
        ({"defects": [CRACK], "more_defects": 4}, Recipe(least_defect_area=99), "It has 5 defects, too many to judge."),
    ],
)
def test_a_defect_fails_unless_the_recipe_tolerates_it(change, recipe, why):
    assert failures(replace(GOOD, **change), recipe, FINDER) == ([why] if why else [])


@pytest.mark.parametrize(
    ("label", "recipe", "why"),
    [
        ("oak", Recipe(), []),
        ("crack", Recipe(), ["It looks like crack."]),
        ("crack", Recipe(labels=("oak", "crack")), []),
        ("crack", Recipe(no_defects=False), []),
    ],
)
def test_a_recognised_defect_fails_though_it_is_too_faint_for_a_region(label, recipe, why):
    result = Result(
        source="a", status="ok", top_k=[Candidate(label, 1)], anomaly=0.9, defects=[], bundle="", latency_ms=1
    )
    assert list(failures(result, recipe, holding(("oak", "crack"), finds_defects=True, good=("oak",)))) == why


def test_the_first_defect_is_one_that_failed_the_part():
    recipes = Recipes(LineSettings(recipes={"r": Recipe(tolerated_defects=("stain",))}), FINDER)
    assert recipes.judge(replace(GOOD, defects=[STAIN, CRACK])).defects == [CRACK, STAIN]


def test_with_masks_a_frame_that_has_none_does_not_pass_no_defects():
    recipes = Recipes(
        LineSettings(recipes={"r": Recipe(no_defects=True)}), holding(("oak",), past=PAST.past), masks=True
    )
    verdicts = [recipes.judge(replace(GOOD, defects=each)).verdict for each in ([], [CRACK], None)]
    assert verdicts == ["pass", "fail", "fail"]


def test_without_a_recipe_whatever_is_known_passes():
    assert not failures(replace(GOOD, top_k=ASH, confidence=0.1), None)
    assert not failures(replace(GOOD, roughness=None), None, LABELS)
    assert failures(replace(GOOD, roughness=Roughness(reason="Dark.")), None)
    assert failures(replace(GOOD, tiles=[replace(TILE, status="unknown")]), None)


def test_with_roughness_alone_the_confidence_is_the_grades():
    graded = replace(GOOD, top_k=[], confidence=None)
    assert not failures(graded, Recipe(least_confidence=0.7), GRADES)
    assert failures(graded, Recipe(least_confidence=0.8), GRADES) == ["The confidence is 0.7, below 0.8."]


@pytest.mark.parametrize(
    ("bundle", "rule", "message"),
    [
        (LABELS, "labels: [ash, Oak]", "labels[2] is 'Oak', which is not a label of this bundle. Did you mean 'oak'?"),
        (BOTH, "grades: rough", "grades[1] is 'rough', which is not a grade of this bundle. The choices are N5, N6,"),
        (LABELS, "grades: N6", "grades[1] cannot be judged, because this bundle has no grades."),
        (GRADES, "labels: oak", "labels[1] cannot be judged, because this bundle has no labels."),
        (GRADES, "most_ra: 0.8", "most_ra cannot be judged, because this bundle does not estimate Ra."),
        (BOTH, "no_defects: yes", "no_defects cannot be judged, because this bundle finds no defects."),
        (PAST, "least_defect_area: 9", "least_defect_area cannot be judged, because this bundle finds no defects."),
        (PAST, "least_confidence: 0.5", "least_confidence cannot be judged, because this bundle has only defects."),
        (FINDER, "tolerated_defects: stains", "tolerated_defects[1] is 'stains', which is not a defect label of"),
        (FINDER, "{no_defects: no, tolerated_defects: stain}", "no_defects is false, so every defect passes"),
    ],
)
def test_a_rule_that_the_bundle_cannot_judge_is_refused(config, bundle, rule, message):
    with pytest.raises(InputError) as caught, open_config(config(f"recipes:\n  r:\n    {rule}")) as settings:
        Recipes(settings, bundle)
    assert f"line 3: recipes.r.{message}" in str(caught.value)


def test_no_recipe_is_guessed_among_several():
    with pytest.raises(InputError, match="default_recipe"):
        Recipes(LineSettings(recipes={"a": Recipe(), "b": Recipe()}), LABELS)


@pytest.mark.parametrize(
    ("bundle", "change", "header", "row"),
    [
        (
            BOTH,
            {},
            "source status label confidence grade Ra µm verdict ms scores",
            "a.png ok oak 0.90 N6 0.8 pass 2.0 oak 0.90, ash 0.10",
        ),
        (
            GRADES,
            {"top_k": [], "confidence": None},
            "source status confidence grade verdict ms",
            "a.png ok 0.70 N6 pass 2.0",
        ),
        (
            GRADES,
            {"top_k": [], "confidence": None, "roughness": Roughness(reason="Too small.")},
            "source status confidence grade verdict ms",
            "a.png ok - fail 2.0 It has no grade. Too small.",
        ),
        (
            LABELS,
            {"status": "not_inspected", "reason": "Black.", "top_k": []},
            "source status label confidence verdict ms scores",
            "a.png not_inspected fail: Black.",
        ),
        (
            FINDER,
            {"defects": [CRACK], "more_defects": 1, "anomaly": 1.5, "top_k": OAK[:1]},
            "source status label confidence anomaly defects verdict ms scores",
            "a.png ok oak 0.90 1.50 2 fail 2.0 crack at (3, 4) oak 0.90 It has 2 defects: crack.",
        ),
        (PAST, {"defects": [], "top_k": []}, "source status defects verdict ms", "a.png ok 0 pass 2.0"),
    ],
)
def test_the_table_shows_what_the_bundle_gives(bundle, change, header, row):
    layout = Layout(bundle, as_json=False, verdicts=True)
    line = layout.line(Recipes(LineSettings(), bundle).judge(replace(GOOD, **change)))
    assert (layout.header.split(), line.split()) == (header.split(), row.split())


def test_the_table_shows_the_nearest_past_defect_and_its_notes():
    past = SimilarDefect("old.png", "crack", 1, "1", (0, 0, 1, 1), {"cause": "worn\ndie", "action": "new die"}, [])
    defect = Defect((3, 4, 1, 1), 1, [], "crack", similar=[past])
    bundle = SimpleNamespace(labels=(), grades=(), gives_ra=False, finds_defects=True, past=None)
    line = Layout(bundle, as_json=False).line(
        Result(source="a", status="ok", bundle="1", latency_ms=0, defects=[defect])
    )
    assert re.search(r"crack at \(3, 4\)  like old\.png \(cause: worn.+die; action: new die\)$", line)
