from dataclasses import replace

import pytest

from edge_runtime import Result
from edge_runtime.insight import Insight
from edge_runtime.line.contract import Shot
from edge_runtime.line.parts import Parts
from edge_runtime.line.settings import Trigger
from edge_runtime.results import Candidate, Defect, Tile


def shot(sign, frame=None, reason=None):
    """. is the belt, o a good surface, x a wrong one, ? unknown, # black, ! a camera's fault, t a part in one tile."""
    status = {"?": "unknown", "#": "not_inspected", "!": "not_inspected"}.get(sign, "ok")
    top_k = [] if status == "not_inspected" else [Candidate("belt" if sign in ".?t" else sign, 1)]
    tiles = [Tile((0, 0, 1, 1), "ok", top_k=[Candidate("o", 1)])] if sign == "t" else []
    fields = {"top_k": top_k, "tiles": tiles, "frame": frame, "reason": reason, "bundle": "1", "latency_ms": 0}
    return Shot(Result(source=sign, status=status, verdict="pass" if sign == "o" else "fail", **fields), None)


def verdicts(*belts, **options):
    """Frames come ten a second. Each outcome is the signs of its shots, with - for one that the tracker made up."""
    names = [str(number) for number in range(len(belts))]
    parts = Parts(names, Trigger("part", "belt", **options), "belt", lambda _, reason: shot("!", reason=reason))
    outcomes = []
    for frame, signs in enumerate(zip(*belts, strict=True)):
        for name, sign in zip(names, signs, strict=True):
            outcomes += [parts.see(name, shot(sign, frame), frame / 10, fault=sign == "!"), parts.tick(frame / 10)]
    outcomes.append(parts.stop())
    return ["".join("-" if each.result.reason else each.result.source for each in shots) for shots in outcomes if shots]


@pytest.mark.parametrize(
    ("belt", "expected"),
    [
        ("......", ""),
        ("..oooo...xxxx...o...", "oxo"),
        ("..oo.oo..oo...", "o"),
        ("..?ooo?...", "o"),
        ("..ooo?oo...", "?"),
        ("..ooooooooxoo...", "x"),
        ("..ox...", "x"),
        ("..ttt...", "t"),
        ("..#ooo...ooo...", "#o"),
        ("..oo!...ooo...", "!o"),
        ("..oo!!oo...ooo...", "!!!o"),
        ("..!!!...", "!!!"),
        ("#" * 25 + "...", "##"),
        ("..ooo..", "-"),
    ],
)
def test_one_verdict_for_each_part(belt, expected):
    assert "".join(verdicts(belt)) == expected


@pytest.mark.parametrize(
    ("belt", "edge_frames", "expected", "advised"),
    [
        (".????ooo???...???oo???...", 1, "??", [4]),
        (".????ooo???...", 4, "o", []),
        (".???o???...??x??...??ox??...", 4, "oxx", []),
        (".??oo?oo??...oooo??...", 1, "??", []),
    ],
)
def test_edges_that_take_several_frames_to_cross_the_view(belt, edge_frames, expected, advised, monkeypatch):
    told = []
    monkeypatch.setattr("edge_runtime.line.parts.log.warning", lambda *words: told.append(words[-1]))
    assert ("".join(verdicts(belt, edge_frames=edge_frames)), told) == (expected, advised)


def test_a_flicker_can_be_ignored():
    assert verdicts("..x...?...oo...#...", least_frames=2) == ["o", "#"]


def test_a_part_that_never_ends_is_reported_again_and_again_and_does_not_pass():
    assert verdicts("o" * 25 + "...ooo...", longest_s=1) == ["-", "-", "-", "o"]


def test_a_frame_whose_defect_looks_like_the_belt_is_judged():
    parts = Parts(["top"], Trigger("part", "belt", gap_frames=2), "belt", None)
    flawed = replace(shot("."), insight=Insight(surfaces=["o"]))
    given = [parts.see("top", each, 0) for each in (*map(shot, "oo"), flawed, *map(shot, "oo.."))]
    assert [each.result.verdict for shots in given for each in shots] == ["fail"]


def test_cameras_share_one_verdict():
    assert verdicts(".ooo.....ooo...ooo...", "..xxx....ooo.........") == ["ox", "oo", "o-"]
    assert verdicts(".ooo....", "..!.....") == ["-!", "o!"]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([("o", 0.5), ("o", 0.9), ("o", 0.6)], (0, 0.9)),
        ([("x", 0.5), ("x", 1.2), ("x", 1.7), ("x", 1.3), ("o", 0.4)], (2, 1.7)),
        ([("o", 0.5), ("o", 1.2), ("o", 0.6)], (1, 1.2)),  # A defect that the recipe tolerates is still reported.
    ],
)
def test_a_part_keeps_its_worst_anomaly_and_that_frames_defects(frames, expected):
    parts = Parts(["top"], Trigger("part", "belt", gap_frames=1, edge_frames=0), "belt", None)
    for number, (sign, anomaly) in enumerate([*frames, (".", 5)]):
        defects = [Defect((number, 0, 1, 1), 1, [], anomaly=anomaly)] if anomaly > 1 else []
        shots = parts.see("top", Shot(replace(shot(sign, number).result, anomaly=anomaly, defects=defects), None), 0)
    result = shots[0].result
    assert (result.frame, result.anomaly, bool(result.defects)) == (*expected, expected[1] > 1)
