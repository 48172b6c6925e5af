import json
import shutil
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge_runtime.outputs import rejects
from edge_runtime.results import Candidate
from mqtt_broker import wait_for

NOISE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)


@pytest.fixture
def saver(output):
    return lambda **section: output("rejects", **{"min_free_mb": 1, **section})


def saved(folder):
    return [json.loads(path.read_text())["frame"] for path in sorted(folder.glob("0*.json"))]


def test_failed_and_unknown_frames_are_saved_with_their_results(line, saver, tmp_path):
    with saver():
        line.emit(NOISE)
        line.emit(NOISE, verdict="fail", part="A-17")
        line.emit(NOISE, verdict=None, status="unknown")
        line.emit(None, verdict="fail", status="not_inspected")
    assert saved(tmp_path / "rejects") == [1, 2]
    first, second = sorted((tmp_path / "rejects").glob("*.jpg"))
    assert first.name.startswith("000000001_20260304T050607_top_A-17_steel_")
    assert "_top_unknown_" in second.name
    assert cv2.imread(str(first)).shape == NOISE.shape


@pytest.mark.parametrize(("pixels", "form"), [(NOISE, "png"), (NOISE[..., 0].astype(np.uint16) * 16, "jpg")])
def test_png_and_deep_frames_keep_every_value(line, saver, tmp_path, pixels, form):
    with saver(format=form):
        line.emit(pixels, verdict="fail")
    [path] = (tmp_path / "rejects").glob("*.png")
    assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), pixels)


def test_names_stay_inside_the_folder(line, saver, tmp_path):
    texts = ["../../x", "C:\\con", "a\0b\n", "木" * 300, "\udcff", "."]
    with saver():
        for text in texts:
            line.emit(NOISE, verdict="fail", part=text, camera=text, top_k=[Candidate(text, 1.0)])
    assert [path.name for path in tmp_path.iterdir()] == ["rejects"]
    assert [json.loads(path.read_text())["part"] for path in sorted(tmp_path.glob("*/*.json"))] == texts


def test_the_quota_takes_our_oldest_across_restarts_and_nothing_else(line, saver, tmp_path):
    folder = tmp_path / "rejects"
    with saver():
        for _ in range(5):
            line.emit(NOISE, verdict="fail")
    oldest = min(folder.glob("*.jpg"))
    theirs = [folder / "notes.jpg", oldest.with_stem(oldest.stem.replace("steel", "keep")), oldest.with_suffix(".txt")]
    for path in theirs:
        shutil.copy(oldest, path)
    assert 4096 < oldest.stat().st_size <= 8192  # So a reject takes three blocks.
    with saver(quota_mb=4.5 * 3 * 4096 / 1e6):
        assert saved(folder) == [1, 2, 3, 4]
        line.emit(NOISE, verdict="fail", time="1970-01-01T00:00:00.000Z")
        line.emit(NOISE, verdict="fail")
    assert saved(folder) == [3, 4, 5, 6]
    assert len(list(folder.iterdir())) == 8 + len(theirs)
    assert all(path.exists() for path in theirs)


def test_an_image_beyond_the_quota_deletes_nothing(line, saver, tmp_path):
    with saver(quota_mb=0.02) as output:
        line.emit(NOISE, verdict="fail")
        line.emit(np.tile(NOISE, (4, 4, 1)), verdict="fail")
    assert saved(tmp_path / "rejects") == [0]
    assert "larger than quota_mb" in output.fault


def test_a_disk_that_is_nearly_full_stops_the_saving_until_there_is_room(line, saver, tmp_path, monkeypatch, warnings):
    disk = SimpleNamespace(free=499e6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    with saver(min_free_mb=500) as output:
        for _ in range(3):
            line.emit(NOISE, verdict="fail")
        wait_for(lambda: output.given_up == 3)
        assert "min_free_mb" in output.fault
        assert len(warnings()) == 1
        disk.free = 501e6
        line.emit(NOISE, verdict="fail")
        wait_for(lambda: not output.fault)
    assert saved(tmp_path / "rejects") == [3]


def test_frames_that_wait_for_a_slow_disk_are_bounded(line, saver, tmp_path, monkeypatch):
    monkeypatch.setattr(rejects, "MOST_WAITING_BYTES", 3 * NOISE.nbytes)
    answers = threading.Event()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: answers.wait() and SimpleNamespace(free=1e12))
    with saver() as output:
        for _ in range(10):
            line.emit(NOISE, verdict="fail")
        assert "some are skipped" in output.fault
        answers.set()
    assert (saved(tmp_path / "rejects"), output.given_up) == ([0, 1, 2], 7)


def test_saving_rests_once_its_share_of_the_processor_is_spent_but_not_when_leaving(line, saver, tmp_path, monkeypatch):
    clock = iter(range(0, 10**6, 100))  # Each image seems to take 100 s.
    monkeypatch.setattr(rejects, "time", SimpleNamespace(thread_time=lambda: next(clock), monotonic=lambda: 0))
    with saver() as output:
        rests = []
        rest = output._rest
        monkeypatch.setattr(output, "_rest", lambda: rests.append(rest()) or rests[-1])
        for _ in range(3):
            line.emit(NOISE, verdict="fail")
        wait_for(lambda: len(rests) > 1)
        assert (saved(tmp_path / "rejects"), rests[1]) == ([0], pytest.approx(99 / 0.05))
    assert saved(tmp_path / "rejects") == [0, 1, 2]
