"""What the live view is sent of defects. test_browser.py looks at the page."""

from types import SimpleNamespace

import cv2
import numpy as np

from edge_runtime.anomaly.heat import Heat
from edge_runtime.web import defects, view
from runtime.web.small_line import CRACK, past_picture, stripes
from runtime.web.test_metrics import scrape
from runtime.web.test_view import decode


def with_past(line, monkeypatch, picture=past_picture):
    monkeypatch.setattr(line.inspector, "past", SimpleNamespace(labels=("crack", "pit"), picture=picture))
    monkeypatch.setattr(line.inspector, "finds_defects", True)


def test_heat_is_clear_on_good_surface_and_lies_where_its_tile_is():
    quiet, hot = np.full((4, 4), 0.8, np.float32), np.full((4, 4), 0.8, np.float32)
    hot[1, 2] = 1.6
    assert defects.heat_picture([Heat((0, 0, 400, 400), quiet)], (1000, 500)) is None
    heats = [Heat((500, 100, 400, 400), hot), Heat((400, 100, 400, 400), quiet)]
    opacity = cv2.resize(decode(defects.heat_picture(heats, (1000, 500)).url)[..., 3], (1000, 500))
    assert np.abs(np.argwhere(opacity > 80).mean(axis=0) - (250, 750)).max() < 6
    assert not opacity[:, :640].any()


def test_one_hot_cell_of_a_long_strip_still_shows():
    for column in range(500, 506):
        cells = np.zeros((4, 2000), np.float32)
        cells[2, column] = 1.5
        assert decode(defects.heat_picture([Heat((0, 0, 90_000, 200), cells)], (90_000, 200)).url)[..., 3].max() > 80


def test_nothing_is_drawn_until_somebody_looks_and_a_past_defect_is_read_once(line, monkeypatch):
    read, heated, heat_picture = [], [], defects.heat_picture
    with_past(line, monkeypatch, lambda key: read.append(key) or past_picture(key))
    monkeypatch.setattr(view, "heat_picture", lambda *given: heated.append(1) or heat_picture(*given))
    monkeypatch.setattr(view, "PICTURE_SECONDS", 0)
    heats = [Heat((0, 0, 300, 200), np.full((2, 3), 1.2, np.float32))]
    for look in (False, False, True, True):
        line.send(line.shoot(pixels=stripes(200, 300), heats=heats, defects=[CRACK] * 9, verdict="fail"))
        state = look and line.ask("/state").json
        assert bool(read) == bool(heated) == look
    (camera,) = state["cameras"]
    assert (read, len(heated), len(camera["defects"]), line.searches) == (["a1"], 2, defects.MOST_DEFECTS, 0)
    assert {camera["heat"], *camera["defects"][0]["matches"]} <= state["pictures"].keys()

    line.send(line.shoot(defects=[]))
    assert [(each["heat"], each["defects"]) for each in line.ask("/state").json["cameras"]] == [(None, [])]


def test_metrics_count_defects_by_label_from_zero(line, monkeypatch):
    with_past(line, monkeypatch)
    assert scrape(line)["defects_total", "crack", "top"] == 0
    line.send(line.shoot(defects=[CRACK, CRACK], more_defects=3, anomaly=1.4))
    line.send(line.shoot(defects=[], anomaly=0.7))
    found = scrape(line)
    assert [found["defects_total", label, "top"] for label in ("crack", "pit")] == [2, 0]
    assert found["defects_total", "top", "unlabelled"] == 3
    assert (found["anomaly_bucket", "1.0", "top"], found["anomaly_count", "top"]) == (1, 2)
