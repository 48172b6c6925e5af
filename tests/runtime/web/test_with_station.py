"""The server on a real station, with a folder for a camera."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from edge_runtime import InputError, Inspector
from edge_runtime.defects.editing import add
from edge_runtime.line import versions
from edge_runtime.line.config import read_config
from edge_runtime.line.launch import Launch
from edge_runtime.line.settings import LineSettings
from edge_runtime.line.station import Station
from edge_runtime.web.settings import WebSettings
from mqtt_broker import wait_for
from runtime.web.small_line import SmallLine, stripes
from runtime.web.test_uploads import FORM, form
from support import ROOT, save


def test_a_trigger_an_upload_the_view_and_the_metrics_agree(tiny_inspector, tmp_path, monkeypatch):
    monkeypatch.delenv("SURFACE_EDGE_TOKEN", raising=False)
    seen = tiny_inspector.inspect(stripes()).top_k
    (tmp_path / "inbox").mkdir()
    (tmp_path / "line.yaml").write_text(f"""
cameras: [{{name: top, source: inbox}}]
trigger: {{mode: request, deadline_ms: 30000}}
recipes: {{right: {{labels: [{seen[0].label}]}}, wrong: {{labels: [{seen[1].label}]}}}}
serve: {{port: 0}}
""")
    with Station(tiny_inspector, read_config(tmp_path / "line.yaml"), folder=tmp_path) as station:
        client, asked, request = SmallLine(tiny_inspector), [], station.request
        (client.server,) = station.outputs
        station.request = lambda each: [request(each), asked.append(each)][0]
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(client.ask, "/trigger", b"part=A17&recipe=right")
            wait_for(lambda: asked)
            save(tmp_path / "inbox/a.png", stripes())
        assert (answer.result().json["verdict"], answer.result().json["results"][0]["part"]) == ("pass", "A17")
        wait_for(lambda: client.ask("/state").json["totals"] == {"pass": 1})
        assert client.ask("/state").json["cameras"][0]["result"] == answer.result().json["results"][0]

        (missed,) = client.ask("/trigger", b"part=A18&recipe=rihgt").json["results"]
        assert (missed["status"], missed["verdict"]) == ("not_inspected", "fail")
        png = cv2.imencode(".png", stripes())[1].tobytes()
        assert [client.ask(f"/inspect?recipe={name}", png).json["verdict"] for name in station.recipes] == [
            "pass",
            "fail",
        ]
        assert b'results_total{camera="top",status="ok",verdict="pass"} 1.0' in client.ask("/metrics").body


@pytest.fixture
def marked(tmp_path, monkeypatch):
    """A copy of the small bundle, and a flawed photo with its mask and table."""
    monkeypatch.delenv("SURFACE_EDGE_TOKEN", raising=False)
    monkeypatch.setattr(versions, "LOOK_S", 0.005)
    photo, mask = stripes(), np.zeros((32, 32), np.uint8)
    photo[4:8, 10:13], mask[4:8, 10:13] = 20, 255
    for name, image in {"a": photo, "mask": mask, "empty": 0 * mask, "small": mask[:20]}.items():
        save(tmp_path / f"{name}.png", image)
    (tmp_path / "past.csv").write_text("path,mask,label,cause\na.png,mask.png,pit,grit\n")
    return shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle")


def test_an_upload_may_bring_a_mask_once_a_version_has_past_defects(marked, tmp_path):
    def upload(*masks):
        parts = [("image", "a"), *(("mask", each) for each in masks)]
        files = [
            (f'name="{key}"; filename="x"'.encode(), (tmp_path / f"{name}.png").read_bytes()) for key, name in parts
        ]
        return client.ask("/inspect", form(*files), **FORM)

    with Station(Inspector(marked, engine="onnxruntime"), LineSettings(serve=WebSettings(port=0))) as station:
        client = SmallLine(None)
        (client.server,) = station.outputs
        assert upload("mask").status == 422
        add(marked, tmp_path / "past.csv")
        wait_for(lambda: station.inspector.past)
        result = upload("mask").json
        (defect,) = result["defects"]
        assert (defect["box"], defect["similar"][0]["notes"]) == ([10, 4, 3, 4], {"cause": "grit"})
        assert result["failed"][0] == "It has a defect: pit."
        assert (upload("empty").json["defects"], "defects" in upload().json) == ([], False)
        assert (upload("small").status, upload("mask", "mask").status) == (422, 400)


def test_no_defects_judges_files_only_where_they_have_masks(marked, tmp_path, capsys):
    add(marked, tmp_path / "past.csv")
    (tmp_path / "line.yaml").write_text("recipes: {r: {no_defects: true}}")
    (tmp_path / "new.csv").write_text("path,mask\na.png,mask.png\na.png,empty.png\na.png,\n")
    launch = Launch(lambda: Inspector(marked, engine="onnxruntime"), tmp_path / "line.yaml", [], None, False)
    launch.judge_files([tmp_path / "new.csv"], None, True)
    launch.judge_files([tmp_path / "a.png"], None, True, tmp_path / "mask.png")
    failed = [json.loads(line).get("failed", []) for line in capsys.readouterr().out.splitlines()]
    pit = ["It has a defect: pit."]
    assert [[why for why in each if "defect" in why] for each in failed] == [
        pit,
        [],
        ["Nothing looked for defects."],
        pit,
    ]
    with pytest.raises(InputError, match="no_defects cannot be judged"):
        launch.judge_files([tmp_path / "a.png"], None, True)
