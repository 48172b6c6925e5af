"""The server on a real station, with a folder for a camera."""

from concurrent.futures import ThreadPoolExecutor

import cv2

from edge_runtime.line.config import read_config
from edge_runtime.line.station import Station
from mqtt_broker import wait_for
from runtime.web.small_line import SmallLine, stripes
from support import save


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
