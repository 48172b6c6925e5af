import base64
import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge_runtime import Inspector
from edge_runtime.line.contract import Request, Shot
from edge_runtime.web import history, view
from edge_runtime.web.pictures import Picture
from runtime.web.small_line import stripes
from support import ROOT


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(view, "time", clock)
    monkeypatch.setattr(history, "time", clock)
    return clock


def cameras(line):
    return line.ask("/state").json["cameras"]


def decode(url):
    return cv2.imdecode(np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), cv2.IMREAD_UNCHANGED)


def lost_frame(line):
    return Shot(replace(line.shoot().result, status="not_inspected", verdict="fail", reason="Lost.", top_k=[]), None)


def test_a_pass_ends_with_its_time_its_camera_or_the_loop(line, clock):
    assert cameras(line)[0]["state"] == "waiting"
    line.send(line.shoot(part="7", latency_ms=1))
    assert cameras(line)[0]["state"] == "pass"
    line.cameras["top"] = "Unplugged."
    assert cameras(line)[0]["state"] == "lost"
    line.cameras["top"], line.running = None, False
    assert cameras(line)[0]["state"] == "stopped"
    line.running = True
    clock.now += view.HOLD_SECONDS + 1
    (camera,) = cameras(line)
    assert (camera["state"], camera["last"]["part"], camera["last"]["age_s"]) == ("waiting", "7", 4)


def test_a_new_verdict_brings_its_own_picture_at_once(line):
    line.send(line.shoot())
    first = cameras(line)[0]["picture"]
    line.send(line.shoot(verdict="fail"))
    (camera,) = cameras(line)
    assert (camera["state"], camera["result"]["verdict"], camera["patches"]) == ("fail", "fail", [])
    assert camera["picture"] != first
    line.send(lost_frame(line))
    assert [(each["state"], each["picture"]) for each in cameras(line)] == [("not_inspected", None)]


def test_a_parts_picture_stays_with_its_verdict_and_then_the_belt_shows_without_one(serve, clock):
    line = serve(per_part=True)
    line.send(line.shoot(frame=1, latency_ms=1))
    line.shoot(frame=2)
    clock.now += 1
    assert [(each["state"], each["result"]["frame"]) for each in cameras(line)] == [("pass", 1)]
    clock.now += view.HOLD_SECONDS
    assert [(each["state"], each["result"]["frame"]) for each in cameras(line)] == [("waiting", 2)]


def test_no_camera_shows_a_pass_for_a_part_that_failed_on_another(serve):
    line = serve(("top", "side"))
    line.send(line.shoot("top"), line.shoot("side", verdict="fail"))
    assert [each["state"] for each in cameras(line)] == ["failed_elsewhere", "fail"]


def test_nothing_is_searched_or_encoded_until_somebody_looks_and_then_seldom(line, clock, monkeypatch):
    encoded, encode = [], cv2.imencode
    monkeypatch.setattr(cv2, "imencode", lambda *given: encoded.append(given[1].shape) or encode(*given))
    for verdict in ("pass", "fail") * 5:
        line.send(line.shoot(verdict=verdict))
    assert (encoded, line.searches) == ([], 0)

    shot = line.shoot(pixels=stripes(1200, 1600))
    for _ in range(64):  # Four seconds, with four viewers.
        clock.now += 1 / 16
        line.frames["top"] += 2
        line.send(replace(shot, result=replace(shot.result)))
        (camera,) = cameras(line)
    assert (encoded.count((600, 800, 3)), line.searches) == (16, 2)
    assert (camera["fps"], camera["size"], len(camera["patches"])) == (32, [1600, 1200], 3)


def test_the_view_outlives_the_bundles_photos(line, tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle")
    line.inspector = Inspector(tmp_path / "bundle", engine="onnxruntime")
    shutil.rmtree(tmp_path / "bundle/photos")
    line.send(line.shoot())
    assert [(each["state"], each["patches"]) for each in cameras(line)] == [("pass", [])]


def test_a_picture_that_the_page_has_is_not_sent_again(line):
    line.send(line.shoot(verdict="fail"))
    pictures = line.ask("/state").json["pictures"]
    assert len(pictures) == 8  # The frame, the reject and three pairs.
    assert line.ask(f"/state?have={','.join(pictures)}").json["pictures"] == {}


def test_a_run_of_like_rejects_is_one_entry_but_parts_are_each_their_own(serve, clock):
    def counts(line):
        return [each["count"] for each in line.ask("/state").json["rejects"]]

    line, parts = serve(), serve(per_part=True)
    for verdict in ["fail"] * 30 + ["pass", "fail", "fail"]:
        line.send(line.shoot(verdict=verdict))
        parts.send(parts.shoot(verdict=verdict))
    for _ in range(3):
        clock.now += 1
        line.send(lost_frame(line))
    line.send(lost_frame(line), request=Request())
    assert (counts(line), counts(parts)) == ([1, 3, 2, 30], [1] * history.MOST_REJECTS)
    assert line.ask("/state").json["totals"] == {"pass": 1, "fail": 36}


@pytest.mark.parametrize(
    ("pixels", "bits", "shape", "grey"),
    [
        (np.full((300, 400), 2048, np.uint16), 12, (75, 100), 128),
        (np.full((300, 400, 3), 2048, np.uint16), 16, (75, 100, 3), 8),
        (np.full((30, 40), 4095, np.uint16), None, (30, 40), 255),
        (np.full((16, 100_000), 9, np.uint8), None, (1, 4096), 9),
    ],
    ids=["12 bits", "16 bits", "unstated", "line scan"],
)
def test_any_frame_becomes_a_small_picture_of_its_own_brightness(pixels, bits, shape, grey):
    picture = decode(Picture(pixels, 7500, bits).url)
    assert (picture.shape, picture.mean()) == (shape, pytest.approx(grey, abs=1))
