import numpy as np
import pytest

from edge_runtime.cameras.pace import MOST_LAG_S, Pace
from edge_runtime.cameras.repeats import Repeats


def new_frames(taken, reached, *, timed=True, decoding=0.002, clock_rate=1):
    """Plays frames through a buffer and a decoder. Gives the numbers and true ages of those that pass as new."""
    pace, now, passed = Pace(reached[0]), reached[0] - 1e-9, {}
    for number, (moment, there) in enumerate(zip(taken, reached, strict=True)):
        waited, now = there > now, max(there, now) + decoding
        if pace.arrival(now, waited, 777 + moment * clock_rate if timed else None) is not None:
            passed[number] = now - moment
    return passed


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("fps", [0.2, 1, 30, 200])
def test_a_steady_camera_loses_only_its_first_frames(fps, timed):
    taken = np.arange(500) / fps
    jitter = np.random.default_rng(0).uniform(0, 0.05, 500)
    passed = new_frames(taken, np.maximum.accumulate(taken + jitter), timed=timed)
    assert set(passed) >= set(range(int(0.4 * fps) + 1, 500))


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("stall", [(0, 4), (3, 4.5)])
def test_a_backlog_never_passes_as_new(stall, timed):
    taken = np.arange(300) / 30
    reached = np.where((taken >= stall[0]) & (taken < stall[1]), stall[1], taken)
    passed = new_frames(taken, reached, timed=timed, decoding=0.01)
    assert max(passed.values()) <= MOST_LAG_S + 0.05
    assert 299 in passed


def test_a_backlog_that_drains_slowly_through_the_network_is_told_by_its_times():
    taken = np.arange(600) / 30
    passed = new_frames(taken, np.maximum(taken, 5 + taken / 2))
    assert max(passed.values()) <= MOST_LAG_S + 0.05
    assert 599 in passed


@pytest.mark.parametrize("timed", [True, False])
def test_a_decoder_that_cannot_keep_up_gives_nothing_old(timed):
    taken = np.arange(600) / 30
    assert all(age <= MOST_LAG_S + 0.05 for age in new_frames(taken, taken, timed=timed, decoding=0.04).values())


@pytest.mark.parametrize("rate", [0.999, 1.001])
def test_clocks_may_drift_for_hours(rate):
    taken = np.arange(20_000.0)
    assert len(new_frames(taken, taken, clock_rate=rate)) == len(taken) - 1


@pytest.mark.parametrize(("noise_in_key_frames", "frozen"), [(True, False), (False, True)])
def test_an_encoded_still_scene_repeats_only_up_to_its_next_key_frame(noise_in_key_frames, frozen):
    repeats, found = Repeats(None), []
    for second in range(100):
        if second % 30 == 0:
            repeats.see_key_frame()
        repeats.see(second // 30 if noise_in_key_frames else 1, second)
        found.append(repeats.frozen(second) or repeats.stale)
    assert any(found) == frozen
