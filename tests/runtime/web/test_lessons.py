"""Teaching a rejected frame. test_browser.py does it from the page."""

import json
import shutil

import cv2
import numpy as np
import pytest

from edge_galleries.bundle import open_bundle
from edge_runtime import Inspector
from edge_runtime.line.contract import Request
from edge_runtime.web import shelf
from runtime.web.small_line import TOKEN, stripes
from support import ROOT


def reject(line, pixels=None, **fields):
    line.send(line.shoot(pixels=pixels, verdict="fail", **fields), request=Request())
    return line.ask("/state", Authorization=f"Bearer {TOKEN}").json["rejects"][0]["frame"]


def teach(line, frame, label="oak", **headers):
    return line.ask("/teach", json.dumps({"frame": frame, "label": label}).encode(), **headers)


def test_it_is_off_unless_the_line_allows_it(line):
    assert reject(line) is None
    assert (teach(line, "a").status, line.ask("/teach?frame=a").status) == (403, 403)


def test_it_needs_the_token_and_the_stations_own_page(serve):
    line, token = serve(teach=True, token=TOKEN), {"Authorization": f"Bearer {TOKEN}"}
    frame = reject(line)
    assert (teach(line, frame).status, line.ask(f"/teach?frame={frame}").status) == (401, 401)
    assert teach(line, frame, Origin="http://other.example", **token).status == 403
    assert teach(line, frame, Sec_Fetch_Site="cross-site", **token).status == 403
    assert [teach(line, *each, **token).status for each in ((frame, ""), (frame, "x" * 201), ("a",))] == [400, 400, 410]


def test_the_whole_frame_is_stored_without_loss_and_a_mistake_gets_a_sentence(serve, tmp_path):
    root = shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle")
    line = serve(["/srv/plant/top"], teach=True)
    line.inspector = Inspector(root, engine="onnxruntime")
    pixels = stripes(700, 900) + np.random.default_rng(1).integers(0, 20, (700, 900, 3), np.uint8)
    frame = reject(line, pixels, camera="/srv/plant/top")
    refused = teach(line, frame, "LEVEL")
    assert (refused.status, "'level'" in refused.json["error"]) == (400, True)
    taught, bundle = teach(line, frame, "level").json, open_bundle(root)
    (addition,) = bundle.manifest.additions
    assert (taught["version"], addition.label) == (bundle.version, "level")
    assert addition.name.startswith("top-20")
    assert any("level" in each for each in taught["effect"])
    assert np.array_equal(cv2.imread(str(root / addition.original)), pixels)


@pytest.mark.parametrize("limit", [{"MOST_BYTES": 3 * stripes().nbytes}, {"MOST_FRAMES": 3}])
def test_frames_are_kept_within_a_bound_and_the_opened_one_stays(serve, monkeypatch, limit):
    monkeypatch.setattr(shelf, *next(iter(limit.items())))
    line = serve(teach=True)
    frames = [reject(line)]
    assert line.ask(f"/teach?frame={frames[0]}").json["labels"] == ["level", "upright"]
    frames += [reject(line) for _ in range(5)]
    assert [each["frame"] for each in line.ask("/state").json["rejects"]] == [frames[5], frames[4], None, None]
    assert [line.ask(f"/teach?frame={each}").status for each in frames] == [200, 410, 410, 410, 200, 200]


def test_a_frame_that_is_too_large_or_was_not_inspected_is_not_offered(serve, monkeypatch):
    monkeypatch.setattr(shelf, "MOST_BYTES", stripes().nbytes)
    line = serve(teach=True)
    kept = reject(line)
    assert reject(line, stripes(64, 64)) is None
    assert reject(line, status="not_inspected") is None
    assert line.ask(f"/teach?frame={kept}").status == 200
