import gzip
import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_runtime.web import uploads
from mqtt_broker import wait_for
from runtime.web.small_line import stripes

PNG = cv2.imencode(".png", stripes())[1].tobytes()
FORM = {"Content_Type": "multipart/form-data; boundary=edge"}


def form(*parts):
    heads = (b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts)
    return b"".join(heads) + b"--edge--\r\n"


def curl(line, folder, *arguments, path="/inspect"):
    command = ["curl", "--silent", "--noproxy", "*", "-w", "%{http_code} %{size_upload}", *arguments]
    text = subprocess.run([*command, line.server.url + path], cwd=folder, capture_output=True, text=True).stdout
    body, figures = text.split("\n")
    return json.loads(body), *map(int, figures.split())


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed.")
class TestWithCurl:
    @pytest.mark.parametrize(
        ("arguments", "query"),
        [
            (["--data-binary", "@é.png"], "?name=%C3%A9.png&recipe=strict"),
            (["--data-binary", "@é.png", "-H", "Transfer-Encoding: chunked"], "?name=%C3%A9.png&recipe=strict"),
            (["-F", "image=@é.png", "-F", "recipe=strict"], ""),
            (["-F", "recipe=strict", "-F", "file=@é.png;filename=../up/é.png"], ""),
            (["-F", "image=<é.png", "-F", "name=é.png"], "?recipe=strict"),
        ],
    )
    def test_an_upload_gives_the_result_of_its_file(self, line, tmp_path, arguments, query):
        noise = np.random.default_rng(0).integers(0, 255, (640, 640, 3), np.uint8)
        cv2.imencode(".png", noise)[1].tofile(tmp_path / "é.png")  # Over 1 MiB, so that curl asks before it sends.
        result, status, _ = curl(line, tmp_path, *arguments, path=f"/inspect{query}")
        assert (status, result["source"], result["recipe"]) == (200, "é.png", "strict")
        assert line.files == [(tmp_path / "é.png").read_bytes()]
        assert result["top_k"] == json.loads(json.dumps(line.inspector.inspect(noise).to_dict()))["top_k"]

    def test_too_large_a_file_is_refused_before_it_is_sent(self, serve, tmp_path):
        (tmp_path / "big").write_bytes(bytes(3_000_000))
        answer, status, sent = curl(serve(upload_mb=1), tmp_path, "--expect100-timeout", "30", "-F", "image=@big")
        assert (status, sent) == (413, 0)
        assert "1 MB" in answer["error"]


@pytest.mark.parametrize("as_form", [False, True])
def test_the_limit_is_on_the_image_with_or_without_a_length(serve, as_form):
    line = serve(upload_mb=0.1)
    for size, status in ((100_000, 422), (100_001, 413)):
        body = form((b'name="a"; filename="a"', bytes(size))) if as_form else bytes(size)
        for sent in (body, iter([body])):
            assert line.ask("/inspect", sent, **FORM if as_form else {}).status == status


@pytest.mark.parametrize(
    ("query", "body", "headers", "status", "cause"),
    [
        ("", b"", {}, 400, "no image"),
        ("?recipe=lax", PNG, {}, 400, "lax"),
        ("?recipie=strict", PNG, {}, 400, "recipie"),
        ("", gzip.compress(PNG), {"Content_Encoding": "gzip"}, 415, "Content-Encoding"),
        ("", form((b'name="a"; filename="a"', PNG), (b'name="recipie"', b"strict")), FORM, 400, "recipie"),
        ("", form((b'name="image"', b"part.png")), FORM, 400, "@"),
        ("", form(*[(b'name="a"; filename="a"', PNG)] * 2), FORM, 400, "several"),
        ("", form(*[(b'name="name"', b"a")] * 50), FORM, 400, "too many"),
        ("", form((b'name="a"; filename="a"', PNG))[:-30], FORM, 400, "cut short"),
        ("", PNG, {"Content_Type": "multipart/form-data"}, 400, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(line, query, body, headers, status, cause):
    answer = line.ask(f"/inspect{query}", body, **headers)
    assert (answer.status, line.files) == (status, [])
    assert cause in answer.json["error"]


def test_a_damaged_image_is_not_inspected(line):
    answer = line.ask("/inspect?name=a.png", PNG[:-40])
    assert (answer.status, answer.json["status"]) == (422, "not_inspected")
    assert "a.png" in answer.json["reason"]


@settings(derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck))
@given(at=st.integers(0, 140), cut=st.integers(0, 20), junk=st.binary(max_size=5))
def test_no_damage_to_a_form_is_a_fault_of_the_server(line, at, cut, junk):
    body = form((b'name="recipe"', b"strict"), (b'name="a"; filename="a.png"', PNG))
    assert line.ask("/inspect", body[:at] + junk + body[at + cut :], **FORM).status in (200, 400, 422)


def test_uploads_take_turns_and_the_rest_are_refused_while_triggers_go_on(line):
    line.may_inspect.clear()
    with ThreadPoolExecutor(10) as pool:
        asked = [pool.submit(line.ask, "/inspect", PNG) for _ in range(10)]
        wait_for(lambda: sum(each.done() for each in asked) == 10 - uploads.MOST_AT_ONCE and line.files)
        assert line.ask("/trigger", b"").status == line.ask("/state").status == 200
        assert len(line.files) == 1
        line.may_inspect.set()
    assert sorted(each.result().status for each in asked) == [200] * 4 + [503] * 6


@pytest.mark.parametrize("leaves", [False, True])
def test_an_upload_that_stalls_or_breaks_off_gives_up_its_place(line, monkeypatch, leaves):
    monkeypatch.setattr(uploads, "MOST_AT_ONCE", 1)
    monkeypatch.setattr(uploads, "ARRIVAL_SECONDS", 60 if leaves else 0.2)
    with socket.create_connection(line.address, 30) as client:
        client.sendall(b"POST /inspect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n" + PNG)
        assert leaves or b" 408 " in client.recv(100)
    wait_for(lambda: line.ask("/inspect", b"whole").status == 422)
    assert line.files == [b"whole"]
