"""Times are in seconds, and a request waits for 1. A frame is named after the request that it truly belongs to."""

import math
import random

import pytest

from edge_runtime.line.pairing import Pairing


def run(asked, taken, whole=None):
    """Each request's frame, and the frames that were left over. `whole` is when a slow file can be read."""
    events = [(at, "ask", name) for name, at in asked.items()]
    events += [((whole or {}).get(name, at), "frame", name) for name, at in taken.items()]
    pairing, pairs = Pairing(1.0), []
    for at, kind, name in sorted(events):
        pairs += pairing.expire(at)
        if kind == "ask":
            pairing.ask(name, at)
        else:
            pairs += pairing.arrive(name, taken[name])
    pairs += pairing.expire(math.inf)
    assert sorted(asker for asker, _ in pairs if asker) == sorted(asked)
    assert sorted(frame for _, frame in pairs if frame) == sorted(taken)
    assert all(asker == frame for asker, frame in pairs if asker and frame)
    return "".join(sorted(asker for asker, frame in pairs if asker and frame))


@pytest.mark.parametrize(
    ("asked", "taken", "paired"),
    [
        pytest.param({"a": 0, "b": 2}, {"a": 0.1, "b": 2.1}, "ab", id="in turn"),
        pytest.param({"a": 0, "b": 0.1, "c": 0.2}, {"a": 0.3, "b": 0.4, "c": 0.5}, "abc", id="a batch"),
        pytest.param({"b": 1}, {"x": 0.5, "b": 1.1, "y": 1.2}, "b", id="frames that nobody asked for"),
        pytest.param({"a": 0, "b": 2, "c": 3, "d": 5}, {"a": 0.1, "c": 3.1, "d": 5.1}, "acd", id="lost"),
        pytest.param({"a": 0, "b": 0.4, "c": 0.8, "d": 1.2}, {"a": 0.1, "c": 0.9, "d": 1.3}, "acd", id="lost at speed"),
        pytest.param({"a": 0, "b": 5, "c": 7}, {"b": 5.1, "c": 7.1}, "bc", id="the very first is lost"),
        pytest.param(
            {"a": 0, "b": 2, "c": 3.1}, {"a": 0.1, "b": 3.2, "c": 3.3}, "ac", id="late, after the next request"
        ),
        pytest.param({"a": 0, "b": 0.01, "c": 0.02}, {"a": 0.3, "c": 0.5}, "", id="a batch with one lost"),
        pytest.param({"a": 0, "b": 1.1, "c": 2.2}, {"a": 1.5, "b": 2.6, "c": 3.7}, "", id="a camera that is too slow"),
    ],
)
def test_a_frame_goes_to_its_own_request_or_to_none(asked, taken, paired):
    assert run(asked, taken) == paired


def test_a_slow_file_that_comes_after_its_request_gave_up_settles_no_other_debt():
    asked = {"a": 0, "b": 1, "c": 2, "d": 4, "e": 5.1}
    assert run(asked, {"a": 0.1, "b": 1.1, "c": 2.1, "d": 5.2, "e": 5.3}, whole={"b": 5.05}) == "ace"


@pytest.mark.parametrize("period", [0.1, 0.5, 0.99, 1.5])
def test_frames_that_outrun_their_requests_are_never_shifted(period):
    asked = {name: period * number for number, name in enumerate("abcdefgh")}
    assert run(asked, {name: at - 0.01 for name, at in asked.items()}) == ""


def test_one_frame_that_outruns_its_request_costs_only_its_own_part():
    asked = {name: 0.4 * number for number, name in enumerate("abcdefgh")}
    assert run(asked, {name: at + (-0.01 if name == "c" else 0.01) for name, at in asked.items()}) == "abdefgh"


@pytest.mark.parametrize("seed", range(20))
def test_random_losses_cost_only_their_own_parts(seed):
    chance, asked, now = random.Random(seed), {}, 0
    for number in range(200):
        asked[chr(0x100 + number)] = now = now + chance.uniform(0.3, 1.5)
    kept = [name for number, name in enumerate(asked) if not number or chance.random() > 0.2]
    assert run(asked, {name: asked[name] + chance.uniform(0.01, 0.1) for name in kept}) == "".join(kept)


@pytest.mark.parametrize("seed", range(20))
def test_frames_that_always_follow_the_next_request_are_never_shifted(seed):
    chance = random.Random(seed)
    asked = {chr(0x100 + number): 0.2 * number for number in range(100)}
    run(asked, {name: at + chance.uniform(0.25, 0.35) for name, at in asked.items() if chance.random() > 0.1})
