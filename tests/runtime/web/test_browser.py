"""The live view in Chromium."""

import http.server
import re
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from edge_galleries.manifest import View
from edge_runtime import Inspector
from edge_runtime.anomaly.heat import Heat
from edge_runtime.line.config import read_config
from edge_runtime.line.contract import Request
from edge_runtime.line.station import Station
from edge_runtime.results import Candidate, RoughestWindow, Roughness, Tile
from edge_runtime.web import view
from mqtt_broker import program
from runtime.web.small_line import CRACK, MATCH, TOKEN, past_picture, stripes
from support import ROOT, save

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser, monkeypatch):
    monkeypatch.setattr(view, "HOLD_SECONDS", 1000)
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


def test_it_shows_the_whole_result_as_text_and_asks_nobody_else(line, page):
    markup, asked = '<img src=x onerror="document.title=1"><b>', []
    page.on("request", lambda request: asked.append(request.url))
    line.send(
        line.shoot(
            pixels=stripes(200, 300),
            part=markup,
            top_k=[Candidate(markup, 0.75), Candidate("ash", 0.25)],
            roughness=Roughness("N6", 0.9, 0.7412, (0.6, 0.9), RoughestWindow((10, 20, 50, 50), "N7", 1.3)),
            tiles=[Tile((0, 0, 150, 200), "ok", top_k=[Candidate(markup, 1)]), Tile((150, 0, 150, 200), "unknown")],
            verdict="fail",
            failed=[f"It is {markup}."],
        )
    )
    line.outputs["mqtt"] = markup
    manifest = SimpleNamespace(view=View(region=(5, 5, 290, 190)))
    line.inspector = SimpleNamespace(bundle=SimpleNamespace(version="1", manifest=manifest))
    page.goto(line.server.url)
    for selector, text in {
        ".word": "FAIL",
        ".verdict .why": f"It is {markup}.",
        ".part": f"Part {markup}",
        ".top-k .label": [markup, "ash"],
        ".grade": "N6",
        ".ra": "Ra 0.741 µm",
        ".marks text": [markup, "unknown", "roughest: N7"],
        "#rejects .what": markup,
        "#outputs": "mqtt is down",
    }.items():
        expect(page.locator(selector)).to_have_text(text)
    expect(page.locator(".rate")).to_contain_text("frames/s")
    expect(page.locator(".nearest img[src]")).to_have_count(6)
    expect(page.locator(".stage img")).to_have_js_property("naturalWidth", 300)
    expect(page.locator("rect.region").last).to_have_attribute("width", "290")
    assert page.title() == "surface-edge"

    # The mark lies on the picture, which is centred in its box.
    stage, mark = page.locator(".stage").bounding_box(), page.locator("rect.roughest").last
    zoom, box = stage["width"] / 300, mark.evaluate("mark => mark.getBoundingClientRect().toJSON()")
    top = stage["y"] + (stage["height"] - 200 * zoom) / 2
    assert (box["x"], box["y"]) == pytest.approx((stage["x"] + 10 * zoom, top + 20 * zoom), abs=3)
    assert all(url.startswith((line.server.url, "data:")) for url in asked)


def test_defects_are_outlined_on_their_heat_and_shown_beside_their_matches(line, page, monkeypatch):
    monkeypatch.setattr(line.inspector, "past", SimpleNamespace(picture=past_picture))
    markup, cells = '<img src=x onerror="document.title=1">', np.zeros((4, 6), np.float32)
    cells[1, 1] = 2
    odd = replace(CRACK, label=markup, similar=[replace(MATCH, notes={markup: markup}, alike=[])])
    fields = {"defects": [CRACK, odd, replace(CRACK, label=None, similar=[])], "anomaly": 1.4, "verdict": "fail"}
    line.send(line.shoot(pixels=np.full((200, 300), 128, np.uint8), heats=[Heat((0, 0, 300, 200), cells)], **fields))
    page.goto(line.server.url)
    for selector, text in {
        ".anomaly.over": "anomaly 1.40",
        ".marks text": ["1 crack", f"2 {markup}", "3 defect"],
        ".notes": ["cause: worn die shift: B", f"{markup}: {markup}"],
        ".alike": ["dark, thin", ""],
    }.items():
        expect(page.locator(selector)).to_have_text(text)
    expect(page.locator(".defects img[src]")).to_have_count(5)
    expect(page.locator("polygon").last).to_have_attribute("points", "40,60 69,60 69,79")

    def redness(x, y):
        seen = cv2.imdecode(np.frombuffer(page.locator(".stage").screenshot(), np.uint8), cv2.IMREAD_COLOR)
        zoom = seen.shape[1] / 300
        blue, _, red = seen[round(seen.shape[0] / 2 + (y - 100) * zoom), round(x * zoom)].tolist()
        return red - blue

    assert (redness(78, 78) > 50, redness(200, 150)) == (True, 0)
    page.get_by_label("Heat map").uncheck()
    page.reload()
    expect(page.locator(".heat image[href]")).to_have_count(1)
    assert redness(78, 78) == 0

    line.send(line.shoot(defects=[], anomaly=0.6))
    expect(page.locator(".anomaly:not(.over)")).to_have_text("anomaly 0.60")
    assert (page.locator("polygon").count(), page.locator(".defects").is_visible()) == (0, False)
    assert page.title() == "surface-edge"


def test_a_pass_never_outlives_its_camera_or_its_station(serve, page):
    line, word, body = serve(), page.locator(".word"), page.locator("body")
    line.send(line.shoot())
    page.goto(line.server.url)
    expect(word).to_have_text("PASS")

    line.cameras["top"] = "It is unplugged."
    expect(word).to_have_text("CAMERA LOST")
    expect(page.locator(".note")).to_contain_text("Old picture")
    line.cameras["top"] = None
    expect(word).to_have_text("PASS")

    thawed, health = threading.Event(), line.health
    line.health = lambda: thawed.wait(60) and health()  # The connection stays open, and nothing comes.
    try:
        expect(page.get_by_text("NO CONNECTION")).to_be_visible()
        assert "PASS" not in body.inner_text()
    finally:
        thawed.set()
    expect(word).to_have_text("PASS")

    line.stack.close()
    expect(page.get_by_text("NO CONNECTION")).to_be_visible()
    assert "PASS" not in body.inner_text()
    serve(port=line.address[1])
    expect(word).to_have_text("WAITING")


def test_roughness_alone_is_shown_and_then_only_remembered(line, page, monkeypatch):
    line.send(line.shoot(part="7", top_k=[], confidence=None, roughness=Roughness(reason="It is too dark.")))
    page.goto(line.server.url)
    expect(page.locator("section.roughness")).to_contain_text("It is too dark.")
    expect(page.locator(".surface")).to_be_hidden()
    monkeypatch.setattr(view, "HOLD_SECONDS", 0)
    expect(page.locator(".verdict")).to_contain_text(re.compile(r"WAITING\s+Part 7 passed \d+ s ago"))


def test_a_hidden_page_forgets_its_verdict(line, page):
    line.send(line.shoot())
    page.goto(line.server.url)
    expect(page.locator(".word")).to_have_text("PASS")
    page.evaluate("""Object.defineProperty(document, "hidden", {value: true});
                     document.dispatchEvent(new Event("visibilitychange"))""")
    assert page.locator(".word").count() == 0


@pytest.mark.parametrize("count", [1, 2, 6])
def test_every_cameras_verdict_is_large_and_on_screen(serve, page, count):
    line = serve([f"camera {number}" for number in range(count)])
    line.send(*(line.shoot(name, part="W" * 200, top_k=[Candidate("W" * 200, 0.2)] * 5) for name in line.cameras))
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.goto(line.server.url)
    expect(page.locator(".word")).to_have_text(["PASS"] * count)
    for element in page.locator(".word, .stage").all():
        box = element.bounding_box()
        assert box["height"] >= 55  # 15 mm on a 24-inch monitor.
        assert box["x"] + box["width"] <= 1920
        assert box["y"] + box["height"] <= 1080


def test_the_token_is_typed_once_or_given_in_the_address(serve, page):
    line = serve(token=f"{TOKEN}+&=")
    page.goto(line.server.url)
    for token, shown in (("wröng€", "That token was refused."), (f" {TOKEN}+&= ", "WAITING")):
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
    page.reload()
    expect(page.get_by_text("WAITING")).to_be_visible()

    page.goto(f"{serve(token=TOKEN + '+&=').server.url}/#token={TOKEN}+&=")
    expect(page.get_by_text("WAITING")).to_be_visible()
    assert TOKEN not in page.url


class _OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<form method=post enctype=multipart/form-data><input type=file name=image></form>")

    def log_message(self, *given):
        pass


def test_another_sites_page_can_neither_trigger_nor_read_nor_frame(line, page):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _OtherSite) as other:
        threading.Thread(target=other.serve_forever, args=[0.05], daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        other.shutdown()
    read = page.evaluate(
        """async (station) => {
            for (const path of ["/trigger", "/inspect"])
                await fetch(station + path, {method: "POST", mode: "no-cors", body: "part=1"}).catch(() => {});
            const frame = Object.assign(document.createElement("iframe"), {src: station});
            await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
            return fetch(station + "/state").then((answer) => answer.text(), () => null);
        }""",
        line.server.url,
    )
    assert read is None
    assert page.frames[1].locator("#cameras").count() == 0
    page.evaluate("(url) => Object.assign(document.forms[0], {action: url}).submit()", f"{line.server.url}/inspect")
    expect(page.locator("body")).to_contain_text("another site")
    assert line.requests == line.files == []


def test_the_stations_own_page_may_upload_and_trigger(line, page):
    png = cv2.imencode(".png", stripes())[1].tobytes()
    page.goto(line.server.url)
    source = page.evaluate(
        """async (bytes) => {
            await fetch("trigger", {method: "POST", body: new URLSearchParams({part: "é 1"})});
            const body = new FormData();
            body.append("image", new File([new Uint8Array(bytes)], "é; 1.png"));
            return (await (await fetch("inspect", {method: "POST", body})).json()).source;
        }""",
        list(png),
    )
    assert (source, line.files, line.requests) == ("é; 1.png", [png], [Request("é 1")])


def test_an_operator_teaches_a_reject_and_the_line_then_knows_it(page, tmp_path):
    root = shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle")
    recipes, serve = "recipes: {r: {labels: upright}}", f"serve: {{port: 0, teach: true, token: {TOKEN}}}"
    (tmp_path / "line.yaml").write_text(f"cameras: [inbox]\n{recipes}\n{serve}")
    markup = '<img src=x onerror="document.title=1">'
    checks = (np.indices((32, 32, 3)).sum(axis=0) // 2 % 2 * (200, 60, 20) + 30).astype(np.uint8)
    save(tmp_path / "inbox/1.png", checks)
    with Station(
        Inspector(root, engine="onnxruntime"), read_config(tmp_path / "line.yaml"), folder=tmp_path
    ) as station:
        page.goto(f"{station.outputs[0].url}/#token={TOKEN}")
        page.get_by_role("button", name="Teach").click()
        page.locator("#teach-label").fill("level")
        expect(page.locator("#teach-go")).to_have_text("Add to this class")
        page.locator("#teach-label").fill(markup)
        page.get_by_role("button", name="Make a new class").click()
        save(tmp_path / "inbox/2.png", checks)
        expect(page.locator("#totals")).to_have_text("0 passed · 2 failed")
        expect(page.locator("#teach-note")).to_contain_text("is running")
        expect(page.locator("#teach-effect")).to_contain_text(markup)
        page.get_by_role("button", name="Close").click()
        save(tmp_path / "inbox/3.png", checks)
        expect(page.locator(".top-k .label").first).to_have_text(markup)
        (root / "manifest.json").unlink()
        expect(page.locator("#bundle-fault")).to_contain_text(f"the station keeps {station.inspector.bundle.version}")
    assert page.title() == "surface-edge"
