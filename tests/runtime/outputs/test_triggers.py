import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.line.contract import Request
from edge_runtime.outputs.mqtt.triggers import Echo, Triggers

NOW = 1_800_000_000.0  # 2027-01-15T08:00:00Z


def ask(payload, triggers=None, vouched=True):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return (triggers or Triggers(0.5)).request(payload, vouched=vouched, now=NOW)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({}, Request()),
        ({"part": 0, "recipe": "fine"}, Request("0", "fine")),
        (b'\xef\xbb\xbf{"part": "\xc3\xa9", "recipe": ""}\r\n', Request("é")),
    ],
)
def test_a_trigger_is_read(payload, expected):
    assert ask(payload) == expected


@pytest.mark.parametrize("time", [NOW - 0.4, int(NOW), 1000 * (NOW + 0.4), "2027-01-15T09:00:00.1+01:00"])
def test_a_fresh_time_needs_no_echo(time):
    assert ask({"part": "A", "time": time}, vouched=False) == Request("A")


@pytest.mark.parametrize(
    ("payload", "part", "reason"),
    [
        ({"part": "A", "time": NOW - 0.6}, "A", "0.60 s old"),
        ({"part": "A", "time": NOW + 2}, "A", "ahead of the station's clock"),
        ({"part": "A", "time": "2027-01-15T08:00:00"}, "A", "timezone"),
        ({"part": "A", "recipe": []}, "A", "recipe"),
        ({"part": "A" * 201}, None, "200"),
        (b"A17", None, "JSON such as"),
        (b"", None, "JSON such as"),
        (b'{"x":' + b"[" * 1015, None, "JSON such as"),
        (b" " * 1025, None, "1024 bytes"),
    ],
)
def test_a_bad_trigger_is_refused_with_its_cause(payload, part, reason):
    request = ask(payload)
    assert request.part == part
    assert reason in request.refusal


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.binary() | st.dictionaries(st.sampled_from(["part", "recipe", "time"]), st.text() | st.floats() | st.integers())
)
def test_anything_gets_an_answer(payload):
    assert isinstance(ask(payload), Request)


def test_a_repeat_is_not_answered_twice_but_a_second_look_and_a_batch_id_are():
    triggers = Triggers(0.5)
    for payload, vouched in (({"part": "A"}, False), ({"part": "B", "time": NOW}, True)):
        assert ask(payload, triggers)
        assert ask(payload, triggers, vouched) is None
    assert triggers.repeats == 2
    assert ask({"part": "A"}, triggers) == Request("A")
    assert ask({"part": "A"}, triggers, vouched=False).refusal
    assert ask({}, triggers) == Request()
    assert ask({}, triggers, vouched=False).refusal


def test_an_echo_vouches_from_when_it_was_sent():
    echo = Echo(max_age=0.5, settle=3)
    token = echo.due(10.0)
    echo.receive(b"another station's", 10.1)
    assert not echo.vouches(10.1)
    assert echo.due(10.2) is None
    echo.receive(token, 10.3)
    assert (echo.vouches(10.49), echo.vouches(10.51)) == (True, False)


@pytest.mark.parametrize(("after_outage", "round_trip", "settled"), [(True, 0.0, 3.0), (False, 1.0, 2.0)])
def test_senders_get_time_to_empty_their_queues(after_outage, round_trip, settled):
    echo = Echo(max_age=0.5, settle=3)
    echo.restart(after_outage=after_outage)
    echo.receive(echo.due(0.0), round_trip)
    echo.receive(echo.due(settled - 0.1), settled - 0.1)
    assert (echo.vouches(settled - 0.05), echo.vouches(settled + 0.05)) == (False, True)
