import re
import threading
import time
from collections import Counter
from datetime import datetime

import numpy as np
import pytest

from edge_runtime import InputError
from edge_runtime.line.contract import Request
from mqtt_broker import wait_for
from support import ROOT, save

RECIPES = "recipes: {up: {labels: upright}, flat: {labels: level}}\ndefault_recipe: up\n"


def on_request(cameras="live", deadline_ms=30_000, more=""):
    return f"cameras: [{cameras}]\ntrigger: {{mode: request, deadline_ms: {deadline_ms}{more}}}\n{RECIPES}"


def heard(station, count):
    wait_for(lambda: len(station.heard) >= count)
    return [outcome.shots[0].result for outcome in station.heard]


def only(future):
    (shot,) = future.result(30).shots
    return shot.result


def label(result):
    return result.top_k[0].label if result.top_k else result.status


def test_every_frame_gets_a_verdict_and_its_place_and_time(line):
    with line(f"cameras: {{source: wired, name: top}}\n{RECIPES}") as station:
        before = time.time()
        station.feeds[0].show("upright", "level")
        station.feeds[0].put_lost("It fell.", time.monotonic())
        results = heard(station, 3)
        assert station.health().frames == {"top": 2}
        assert station.latest()["top"].result == results[2]
    assert [(each.camera, each.frame, each.recipe, each.verdict, each.reason) for each in results] == [
        ("top", 0, "up", "pass", None),
        ("top", 1, "up", "fail", None),
        ("top", 2, "up", "fail", "It fell."),
    ]
    assert before - 1 < datetime.fromisoformat(results[0].time.replace("Z", "+00:00")).timestamp() < time.time()


def test_each_camera_has_its_own_bit_depth(line, stripes):
    with line("cameras: [{source: wired, name: a}, {source: wired, name: b}, {source: wired, name: c}]") as station:
        for feed, shift, stated in zip(station.feeds, (8, 4, 6), (None, None, 14), strict=True):
            feed.put(stripes["level"].astype(np.uint16) << shift, time.monotonic(), bits=stated)
        results = heard(station, 3)
    assert {each.camera: (each.bit_depth, label(each)) for each in results} == {
        "a": (16, "level"),
        "b": (12, "level"),
        "c": (14, "level"),
    }


def test_a_camera_with_a_backlog_keeps_no_other_waiting(line, gate):
    with line("cameras: [{source: wired, name: a}, {source: wired, name: b}, {source: wired, name: c}]") as station:
        for feed in station.feeds:
            feed.show(*["level"] * 40)
        wait_for(lambda: gate.entered)
        gate.set()
        assert min(Counter(each.camera for each in heard(station, 120)[:60]).values()) >= 10


def test_a_live_camera_that_waited_its_turn_gives_its_newest_frame(line, gate):
    with line("cameras: [wired, live]") as station:
        busy, live = station.feeds
        busy.show("level")
        wait_for(lambda: gate.entered)
        live.show("level")
        wait_for(lambda: len(station._worker._turns) == 2)
        live.show("level", "upright")
        gate.set()
        (result,) = [each for each in heard(station, 2) if each.camera == "live"]
        assert (label(result), result.frame, result.dropped) == ("upright", 2, 2)
        assert station.health().dropped["live"] == 2


def test_an_unexpected_error_costs_one_frame(line, tiny, monkeypatch):
    examine, errors = tiny.examine, [ZeroDivisionError("oops")]

    def once(*arguments):
        if errors:
            raise errors.pop()
        return examine(*arguments)

    monkeypatch.setattr(tiny, "examine", once)
    with line("cameras: wired") as station:
        station._dispatch.receivers.insert(0, lambda _: 1 / 0)
        station.feeds[0].show("level", "level")
        first, second = heard(station, 2)
    assert (first.status, first.verdict, second.verdict) == ("not_inspected", "fail", "pass")
    assert "ZeroDivisionError: oops" in first.reason


def test_a_hung_engine_is_not_silence_and_starves_the_watchdog(line, gate, monkeypatch):
    told = []
    monkeypatch.setattr("edge_runtime.line.station.notify", told.append)
    with line("cameras: wired\nhung_s: 0.3") as station:
        waiter = threading.Thread(target=station.wait)
        waiter.start()
        wait_for(lambda: told[:2] == ["READY=1", "WATCHDOG=1"])
        station.feeds[0].show("level", "level")
        assert "no answer" in heard(station, 1)[0].reason
        pings = len(told)
        assert heard(station, 2)[1].status == "not_inspected"
        assert (len(told), station.health().running) == (pings, False)
        gate.set()
        wait_for(lambda: len(told) > pings)
        station.feeds[0].show("upright")
        assert label(heard(station, 3)[2]) == "upright"
        station.stop()
        waiter.join()


def test_parts_are_told_from_the_belt(line):
    with line("cameras: wired\ntrigger: {mode: part, empty: level, gap_frames: 2}") as station:
        station.feeds[0].show(*["level", "upright", "upright", "upright", "level", "level"] * 2, "upright")
        wait_for(lambda: station.health().frames["wired"] == 13)
    assert [(each.frame, label(each)) for each in heard(station, 3)] == [
        (2, "upright"),
        (8, "upright"),
        (None, "not_inspected"),
    ]


@pytest.mark.parametrize(("usual", "pause", "status"), [(0.1, 0.4, "ok"), (0.1, 1.4, "not_inspected"), (1, 1.4, "ok")])
def test_a_short_pause_does_not_make_one_passing_part_of_two(line, stripes, usual, pause, status):
    with line("cameras: live\ntrigger: {mode: part, empty: level, gap_frames: 1}") as station:
        taken = time.monotonic() - 100
        for number, name in enumerate(["level", *["upright"] * 5, "level"]):
            taken += pause if number == 4 else usual
            station.feeds[0].put(stripes[name], taken)
            wait_for(lambda number=number: station.health().frames["live"] > number)
    assert [each.status for each in heard(station, 1)] == [status]


def test_a_missed_deadline_names_the_camera_that_missed_it(line):
    with line(on_request("{source: wired, name: a}, {source: wired, name: b}", 1000)) as station:
        future = station.request(Request("A1"))
        station.feeds[0].show("upright")
        first, second = (each.result for each in future.result(30).shots)
    assert (first.status, first.frame, second.frame) == ("not_inspected", 0, None)
    assert "in time, but b gave no answer" in first.reason
    assert second.reason.startswith("No frame came")


def test_a_request_uses_a_frame_taken_after_it_from_every_camera(line, stripes):
    with line(on_request("one, two")) as station:
        before = time.monotonic()
        future = station.request(Request("A1", "flat"))
        for feed in station.feeds:
            feed.put(stripes["upright"], before)
            wait_for(lambda feed=feed: not feed.waiting_bytes)
        wait_for(lambda: [feed.show("level") for feed in station.feeds] and future.done())
        outcome = future.result()
        assert [(each.result.camera, each.result.part, label(each.result)) for each in outcome.shots] == [
            ("one", "A1", "level"),
            ("two", "A1", "level"),
        ]
        assert outcome.passed
    assert station.heard == [outcome]


def test_the_deadline_holds_while_the_engine_hangs_and_the_late_result_goes_nowhere(line, gate):
    with line(on_request(deadline_ms=500)) as station:
        future = station.request(Request("A1"))
        wait_for(lambda: station.feeds[0].show("upright") or future.done())
        assert (only(future).status, only(future).part, only(future).verdict) == ("not_inspected", "A1", "fail")
        assert "deadline of 500 ms" in only(future).reason
        gate.set()
    assert len(station.heard) == 1


def test_what_cannot_be_inspected_is_answered_at_once(line):
    with line(on_request(deadline_ms=600_000, more=", queue: 2")) as station:
        assert "Did you mean 'flat'?" in only(station.request(Request("a", "flatt"))).reason
        assert only(station.request(Request("b", refusal="Stale."))).reason == "Stale."
        waiting = [station.request(Request(part)) for part in "cd"]
        assert "2 requests are waiting" in only(station.request(Request("e"))).reason
        station.feeds[0].set_fault("It is unplugged.")
        assert [only(each).reason for each in waiting] == ["It is unplugged."] * 2
        assert not station.health().ready
    assert "stopping" in only(station.request(Request("f"))).reason
    assert [each.part for each in heard(station, 6)] == list("abecdf")


def test_an_unexpected_error_in_judging_costs_one_request(line, monkeypatch):
    with line(on_request("wired")) as station:
        recipes = station._versions.current.recipes
        judge = recipes.judge
        monkeypatch.setattr(recipes, "judge", lambda result, name: 1 / 0 if name else judge(result))
        futures = [station.request(Request("a", "up")), station.request(Request("b"))]
        station.feeds[0].show("upright", "upright")
        assert [(only(each).part, only(each).status) for each in futures] == [("a", "not_inspected"), ("b", "ok")]


def test_leaving_answers_what_is_pending(line, monkeypatch):
    monkeypatch.setattr("edge_runtime.line.station._GRACE_S", 0.2)
    with line(on_request(deadline_ms=600_000)) as station:
        future = station.request(Request("a"))
    assert "stopped" in only(future).reason
    assert station.heard == [future.result()]


def test_a_free_running_line_refuses_requests(line):
    with line("cameras: live") as station:
        assert "takes no requests" in only(station.request(Request("a"))).reason


def test_triggered_frames_keep_their_ids_past_a_lost_frame_and_a_refused_request(line, stripes):
    with line(on_request("wired")) as station:
        feed = station.feeds[0]
        feed.put(stripes["level"], time.monotonic() - 100)
        futures = [station.request(Request(part, "none" if part == "c" else None)) for part in "abcd"]
        feed.show("upright")
        feed.put_lost("It fell.", time.monotonic())
        feed.show("upright", "level")
        assert [(only(each).part, only(each).frame, label(only(each))) for each in futures] == [
            ("a", 1, "upright"),
            ("b", 2, "not_inspected"),
            ("c", None, "not_inspected"),
            ("d", 4, "level"),
        ]
    (unmatched,) = [each.shots[0].result for each in station.heard if not each.request]
    assert (unmatched.frame, unmatched.part, unmatched.verdict) == (0, None, "fail")


def test_an_upload_is_judged_and_reaches_no_output(line, stripes, tmp_path):
    data = save(tmp_path / "a.png", stripes["level"]).read_bytes()
    with line(on_request()) as station:
        assert [station.inspect_file(data, "a.png", recipe).verdict for recipe in (None, "flat")] == ["fail", "pass"]
        with pytest.raises(InputError, match="no recipe 'steep'"):
            station.inspect_file(data, "a.png", "steep")
    assert not station.heard


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cameras: [one, one]", "is also called 'one'"),
        ("cameras: one\ntrigger: {mode: part, empty: levle}", "Did you mean 'level'?"),
        ("trigger: request", "needs a camera"),
    ],
)
def test_a_line_that_cannot_work_is_refused(line, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        line(text)


def test_the_manuals_python_runs(line, tmp_path, monkeypatch, capsys):
    line(on_request(deadline_ms=50).replace("flat", "oak"))
    (tmp_path / "bundle").symlink_to(ROOT / "tests/stored/format-1/bundle")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/line.md").read_text(), re.DOTALL)[1], {})
    assert "'part': 'A17'" in capsys.readouterr().out
