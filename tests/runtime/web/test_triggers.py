import json
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_runtime.line.contract import Request
from edge_runtime.web import triggers
from mqtt_broker import wait_for

seeded = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/trigger", b'{"part": "17", "recipe": "strict"}'),
        ("/trigger", b'\xef\xbb\xbf{"part": 17, "recipe": "strict"}\r\n'),
        ("/trigger", b"part=17&recipe=strict"),
        ("/trigger?part=17&recipe=strict", b""),
        ("/trigger?recipe=strict", b'{"part": "17"}'),
    ],
)
def test_every_way_of_asking_is_the_same_request(serve, path, body):
    line = serve(("top", "side"))
    answer = line.ask(path, body, Content_Type="application/x-www-form-urlencoded").json
    assert line.requests == [Request("17", "strict")]
    assert (answer["part"], answer["verdict"]) == ("17", "fail")
    assert [(each["camera"], each["part"]) for each in answer["results"]] == [("top", "17"), ("side", "17")]


def test_an_empty_request_takes_the_defaults(line):
    assert line.ask("/trigger", b"").json["verdict"] == "pass"
    assert line.requests == [Request()]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"part": "1", "recipie": "strict"}', 400, "recipie"),
        (b'{"part": ["1"]}', 400, "part"),
        (b'{"part": "1"', 400, "truncated"),
        (b"\xff\xfe", 400, "utf-8"),
        (b'{"part":' + b"[" * 4000, 400, "not like"),
        (b"part=" + b"x" * 300, 400, "characters"),
        (b"x" * 5000, 413, "4096 bytes"),
    ],
)
def test_a_mistake_is_named_and_triggers_nothing(line, body, status, cause):
    answer = line.ask("/trigger", body)
    assert (answer.status, line.requests) == (status, [])
    assert cause in answer.json["error"]


def test_a_part_id_in_the_query_is_read_exactly_or_refused(line):
    assert line.ask("/trigger?part=%E9", b"").status == 400
    line.ask("/trigger?part=%C3%A9+%2B%2541%26", b"")
    assert line.requests == [Request("é +%41&")]


@seeded
@given(part=st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=30))
def test_a_part_id_comes_back_as_it_was_sent(line, part):
    for body in (json.dumps({"part": part}), urlencode({"part": part})):
        assert line.ask("/trigger", body).json["results"][0]["part"] == part


@seeded
@given(body=st.binary(max_size=60) | st.text('{}[]":,part=&%1\\ud', max_size=20).map(str.encode))
def test_no_body_is_a_fault_of_the_server(line, body):
    assert line.ask("/trigger", body).status in (200, 400)


def test_a_free_running_line_says_that_it_takes_none(line):
    line.takes_requests = False
    assert (line.ask("/trigger", b"").status, line.requests) == (409, [])


def test_a_body_that_comes_late_triggers_nothing(line, monkeypatch):
    monkeypatch.setattr(triggers, "ARRIVAL_SECONDS", 0.05)
    with socket.create_connection(line.address, 30) as client:
        client.sendall(b"POST /trigger HTTP/1.1\r\nHost: localhost\r\nContent-Length: 6\r\n\r\npart")
        assert b" 408 " in client.recv(100)
    assert line.requests == []


def test_answers_that_come_out_of_order_reach_their_own_callers(line):
    waiting, inspect = [], line.request

    def later(request):
        waiting.append((request, future := Future()))
        return future

    line.request = later
    with ThreadPoolExecutor(10) as pool:
        answers = pool.map(lambda part: line.ask("/trigger", f"part={part}").json, range(10))
        wait_for(lambda: len(waiting) == 10)
        for request, future in reversed(waiting):
            future.set_result(inspect(request).result())
        assert [each["results"][0]["part"] for each in answers] == list("0123456789")
