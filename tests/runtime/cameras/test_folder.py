import os
import time

import cv2
import numpy as np
import pytest

from edge_runtime.cameras import discovery, folder, ledger
from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.settings import CameraSettings


def image(value, suffix=".png"):
    return cv2.imencode(suffix, np.full((32, 32), value, np.uint8))[1].tobytes()


def watch(path, **settings):
    return open_feed(CameraSettings(str(path), **settings), must_open=False)


def values(feed, count):
    return [int(feed.read(30).pixels[0, 0]) for _ in range(count)]


def assert_no_more(feed, path):
    """Whatever was wrongly queued would come before a new file."""
    time.sleep(0.25)
    (path / f"last-{time.monotonic_ns()}.png").write_bytes(image(255))
    assert values(feed, 1) == [255]


@pytest.fixture(params=["local", "share"])
def drop(request, tmp_path, monkeypatch):
    if request.param == "share":  # What another computer writes raises no events.
        monkeypatch.setattr(discovery.Discovery, "on_any_event", lambda *_: None)
    (tmp_path / "drop").mkdir()
    return tmp_path / "drop"


def test_slow_files_come_whole_once_and_in_order_of_appearance(drop):
    with watch(drop, timeout_s=30) as feed:
        jpeg, bitmap = image(10, ".jpg"), image(20, ".bmp")
        (drop / "b.jpg").write_bytes(jpeg[:-9])
        (drop / "c.bmp").write_bytes(bitmap[:-500] + bytes(500))  # Its size is set before its content comes.
        (drop / "day").mkdir()
        (drop / "day/d.png").write_bytes(image(30))
        for ignored in ("d.png.tmp", ".hidden.png", "notes.txt"):
            (drop / ignored).write_bytes(image(99))
        assert feed.read(0.3) is None
        completed = time.monotonic()
        (drop / "b.jpg").write_bytes(jpeg)
        first = feed.read(30)
        assert (first.source, first.taken < completed) == (str(drop / "b.jpg"), True)
        assert feed.read(0.2) is None
        (drop / "c.bmp").write_bytes(bitmap)
        assert values(feed, 2) == [20, 30]
        assert_no_more(feed, drop)


def test_an_overwritten_name_is_new_but_a_new_name_owner_or_older_date_is_not(drop):
    with watch(drop) as feed:
        path = drop / "latest.bmp"
        for value in (1, 2, 3):  # One size and one date, as from a camera with no clock.
            path.write_bytes(image(value, ".bmp"))
            os.utime(path, (1000, 1000))
            assert values(feed, 1) == [value]
        path.chmod(0o600)
        os.utime(path, (500, 500))
        assert_no_more(feed, drop)
        path.rename(drop / "renamed.bmp")
        assert_no_more(feed, drop)


def test_a_file_that_is_never_whole_has_its_own_number_and_a_reason(drop):
    (drop / "1.png").write_bytes(image(1)[:-20])
    (drop / "2.png").write_bytes(b"")
    (drop / "3.png").write_bytes(image(3))
    with watch(drop, timeout_s=0.2) as feed:
        frames = [feed.read(30) for _ in range(3)]
        assert [(frame.number, frame.fault) for frame in frames] == [(0, False), (1, False), (2, False)]
        assert ("truncated" in frames[0].reason, "empty" in frames[1].reason, frames[2].reason) == (True, True, None)
        (drop / "1.png").write_bytes(image(1))
        assert values(feed, 1) == [1]


def test_a_folder_that_vanishes_is_a_fault_and_misses_nothing(drop, until):
    (drop / "1.png").write_bytes(image(1))
    with watch(drop) as feed:
        assert values(feed, 1) == [1]
        away = drop.rename(drop.with_name("away"))
        assert feed.read(30).fault
        (away / "2.png").write_bytes(image(2))
        away.rename(drop)
        assert until(feed).pixels[0, 0] == 2
        assert_no_more(feed, drop)


def test_an_unmounted_or_hung_share_is_a_fault(tmp_path, monkeypatch, until):
    state = {"mounted": True, "hung": False}

    def is_mount(_):
        while state["hung"]:
            time.sleep(0.01)
        return state["mounted"]

    monkeypatch.setattr(os.path, "ismount", is_mount)
    with watch(tmp_path) as feed:
        state["mounted"] = False
        assert "not mounted" in feed.read(30).reason
        state["mounted"] = True
        (tmp_path / "1.png").write_bytes(image(1))
        until(feed)
        monkeypatch.setattr(folder, "_HUNG_S", 0.1)
        state["hung"] = True
        assert "does not answer" in feed.read(30).reason
        state["hung"] = False


@pytest.mark.parametrize(
    ("backlog", "first", "second"), [("resume", [1], [2, 3]), ("all", [1], [1, 2, 3]), ("skip", [], [])]
)
def test_what_a_start_and_a_restart_inspect(tmp_path, backlog, first, second):
    for value, name in ((1, "z.png"), (2, "a.png")):
        (tmp_path / name).write_bytes(image(value))
        os.utime(tmp_path / name, (value, value))
    with watch(tmp_path, backlog=backlog) as feed:
        assert values(feed, len(first)) == first
    (tmp_path / "m.png").write_bytes(image(3))
    with watch(tmp_path, backlog=backlog) as feed:
        assert values(feed, len(second)) == second
        assert_no_more(feed, tmp_path)


def test_a_backlog_larger_than_the_read_ahead_comes_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_MOST_BYTES", 10 * 32 * 32)
    for value in range(100):
        (tmp_path / f"{value}.png").write_bytes(image(value))
    with watch(tmp_path) as feed:
        time.sleep(0.2)
        assert feed.waiting_bytes <= 11 * 32 * 32
        assert values(feed, 100) == list(range(100))


def test_deleted_files_leave_the_ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_PRUNE_S", 0)
    forgotten, forget = [], ledger.Ledger.forget
    monkeypatch.setattr(ledger.Ledger, "forget", lambda self, name: (forget(self, name), forgotten.append(name)))
    for value in (1, 2):
        (tmp_path / f"{value}.png").write_bytes(image(value))
    with watch(tmp_path) as feed:
        assert values(feed, 2) == [1, 2]
        (tmp_path / "1.png").unlink()
        for _ in range(300):
            assert feed.read(0.1) is None
            if forgotten:
                break
    assert list(ledger.Ledger(str(tmp_path), "").names()) == ["2.png"]


def test_a_full_disk_loses_nothing_that_the_ledger_was_told():
    book = ledger.Ledger()
    book._database.execute("PRAGMA max_page_count = 4")
    versions = {f"{number}.png": ledger.Version(1, 2, 3, number) for number in range(2000)}
    for name, version in versions.items():
        book.done(name, version)
    book.save()
    assert (list(book.names()), book.get("7.png")) == ([], versions["7.png"])
    book._database.execute("PRAGMA max_page_count = 9999")
    book.save()
    assert set(book.names()) == set(versions)
    assert not book._unsaved
