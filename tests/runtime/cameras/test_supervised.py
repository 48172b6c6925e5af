import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edge_runtime.cameras import supervised
from edge_runtime.cameras.settings import CameraSettings

HERE = Path(__file__).parent


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    (tmp_path / "script").write_text("")
    return tmp_path / "script"


def scripted(script, **settings):
    return supervised.SupervisedFeed(
        CameraSettings("x", **settings), "scripted_camera:Scripted", str(script), "x", True
    )


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(("mode", "cause"), [("hang", "stopped sending"), ("crash", "process ended")])
def test_a_hung_or_crashed_camera_is_reported_and_replaced(script, until, mode, cause):
    with scripted(script, timeout_s=0.7) as feed:
        first, pid = until(feed), script.with_name("pid").read_text()
        script.write_text(mode)
        lost = until(feed, pixels=False)
        assert (lost.fault, cause in lost.reason) == (True, True)
        script.write_text("")
        back = until(feed)
        assert first.number < lost.number < back.number
        assert (feed.fault, has_ended(pid)) == (None, True)
    assert has_ended(script.with_name("pid").read_text())


def test_a_stuck_picture_is_a_fault_until_it_changes_but_a_still_or_black_scene_is_not(script, until):
    with scripted(script, frozen_s=0.3) as feed:
        for mode in ("", "black"):
            script.write_text(mode)
            assert all(feed.read(30).pixels is not None for _ in range(50))
        pid = script.with_name("pid").read_text()
        script.write_text("stuck")
        shown = []
        while (frame := feed.read(30)).pixels is not None:
            shown += [frame.pixels.tobytes()] * bool(frame.pixels.any())
        assert "frozen" in frame.reason
        assert len(shown) == len(set(shown))
        wait_for(lambda: script.with_name("pid").read_text() != pid)
        time.sleep(0.5)  # Long enough for the new process to offer the same picture.
        assert feed.read(30).pixels is None
        script.write_text("")
        until(feed)


def test_a_slow_reader_gets_new_frames_and_a_count_of_the_rest(script):
    with scripted(script) as feed:
        last = feed.read(30)
        for _ in range(3):
            time.sleep(0.2)
            frame = feed.read(30)
            assert frame.number == last.number + frame.dropped + 1 > last.number + 1
            last = frame
        moment = time.monotonic() + 0.1
        assert feed.read(30, after=moment).taken > moment


def test_triggered_frames_that_overflow_the_queue_keep_their_numbers(script, monkeypatch):
    monkeypatch.setattr(supervised, "MOST_WAITING_BYTES", 5 * 32 * 32)
    with scripted(script, trigger_line="Line1") as feed:
        wait_for(lambda: len(feed._waiting) > 6)
        frames = [feed.read(30) for _ in range(20)]
        assert feed.read(0.1) is None
    assert [frame.number for frame in frames] == list(range(20))
    assert (frames[5].pixels, frames[5].fault, "faster" in frames[5].reason) == (None, False, True)
    assert all(frame.pixels[0, 0] == frame.number for frame in frames if frame.pixels is not None)


def test_a_script_needs_no_main_guard_and_leaves_nothing_behind_when_it_is_killed(script, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import sys, time\n"
        "from edge_runtime.cameras.supervised import CameraSettings, SupervisedFeed\n"
        "with SupervisedFeed(CameraSettings('x', timeout_s=99), 'scripted_camera:Scripted', sys.argv[1], 'x', True):\n"
        "    print('open', flush=True)\n"
        "    time.sleep(99)\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(HERE)}
    with subprocess.Popen([sys.executable, program, script], stdout=subprocess.PIPE, env=environment) as parent:
        try:
            assert parent.stdout.readline() == b"open\n"
            pid = script.with_name("pid").read_text()
            assert "/memfd:frame (deleted)" in Path(f"/proc/{pid}/maps").read_text()
            script.write_text("hang")
            wait_for(lambda: script.read_text() == "hanging")
        finally:
            parent.kill()
    wait_for(lambda: has_ended(pid))
