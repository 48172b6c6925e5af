import csv
import errno
import json
import os
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_galleries.errors import InputError
from edge_runtime.outputs import files, rotation, worker
from edge_runtime.outputs.formats import Csv, JsonLines
from edge_runtime.outputs.rotation import RotatingFile
from edge_runtime.results import Candidate, Defect, Result, Roughness
from mqtt_broker import wait_for


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, strict=True) if path.suffix == ".csv" else map(json.loads, file))


def frames(*paths):
    return [int(row["frame"]) for path in paths for row in rows(path)]


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_rotation_keeps_every_result_in_order_across_restarts(line, output, tmp_path, kind):
    for _ in range(3):
        with output(kind, path=f"log/r.{kind}", rotate_mb=0.0007):
            for _ in range(50):
                line.emit()
    paths = sorted((tmp_path / "log").iterdir())
    assert frames(*paths) == list(range(150))
    assert len(paths) > 21
    assert all(path.stat().st_size <= 700 for path in paths)


def test_only_the_oldest_of_our_files_are_deleted(line, output, tmp_path):
    theirs = [tmp_path / name for name in ("r.20260101.jsonl", "r.1.jsonl", "other.00000001.jsonl")]
    for path in theirs:
        path.touch()
    with output("jsonl", path="r.jsonl", rotate_mb=0.0001, keep=2):
        for _ in range(10):
            line.emit()
    assert frames(*sorted(set(tmp_path.iterdir()) - set(theirs))) == [7, 8, 9]
    assert all(path.exists() for path in theirs)


@pytest.mark.parametrize("form", [JsonLines(), Csv()], ids=["jsonl", "csv"])
def test_a_file_cut_at_any_byte_takes_the_next_line_cleanly(line, tmp_path, form, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path = tmp_path / f"r.{form.name}"
    first, second, third = (form.line(line.result(part='é "x",\ny')) for _ in range(3))
    whole = form.header + first + second
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut])
        RotatingFile(path, form, 1e6, 1).append([third])
        survivors = [0] * (first.rstrip() in whole[:cut]) + [1] * (second.rstrip() in whole[:cut])
        assert frames(path) == [*survivors, 2], cut
    path.write_bytes(whole + bytes(100_000))
    RotatingFile(path, form, 1e6, 1).append([third])
    assert frames(path) == [0, 1, 2]


def test_a_table_with_other_columns_is_set_aside_whole(line, output, tmp_path):
    (tmp_path / "r.csv").write_text("a;b\n1;2")
    with output("csv", path="r.csv"):
        line.emit(roughness=Roughness("N6", 0.9, 0.74), failed=["Too rough."], verdict="fail")
    assert (tmp_path / "r.00000001.csv").read_text() == "a;b\n1;2"
    [row] = rows(tmp_path / "r.csv")
    expected = {"label": "steel", "score": "0.75", "grade": "N6", "ra_um": "0.74", "failed": "Too rough.", "part": ""}
    assert expected.items() <= row.items()
    assert (row["time"], row["bundle"]) == ("2026-03-04T05:06:07.089Z", "3f9c01ab")


def test_a_table_of_release_0_2_is_kept_whole_and_its_columns_keep_their_places(line, output, tmp_path):
    columns = "time,camera,frame,part,recipe,verdict,status,label,score,confidence,novelty,grade,ra_um,failed,reason,"
    columns += "source,latency_ms,bundle"
    (tmp_path / "r.csv").write_bytes(old := f'\ufeff{columns}\r\n{"," * 17}"3f9c01ab"\r\n'.encode())
    with output("csv", path="r.csv"):
        for defects in ([Defect((1, 2, 3, 4), 9, [], "=crack")] * 2, [], None):
            line.emit(defects=defects, anomaly=None if defects is None else 1.25)
    assert (tmp_path / "r.00000001.csv").read_bytes() == old
    new = rows(tmp_path / "r.csv")
    assert list(new[0]) == [*columns.split(","), "anomaly", "defects", "defect_area", "defect"]
    assert [list(row.values())[18:] for row in new] == [["1.25", "2", "9", "'=crack"], ["1.25", "0", "", ""], [""] * 4]


def cell(text):
    result = Result(source="", status="ok", top_k=[Candidate(text, 1.0)], bundle="b", latency_ms=1)
    written = Csv().line(result)
    assert len(written.decode().splitlines()) == 1
    return next(csv.DictReader((Csv.header + written).decode("utf-8-sig").splitlines()))["label"]


@pytest.mark.parametrize("text", ["=1+1", " =A1", "+1", "-x", "@SUM(A1)", "'x", "007", "1E5", "3-4", "1.10", "1" * 16])
def test_a_cell_that_a_spreadsheet_would_change_is_marked_as_text(text):
    assert cell(text) == "'" + text


@pytest.mark.parametrize("text", ["A;=1+1;", 'A; "=1+1";'])
def test_a_spreadsheet_that_splits_at_semicolons_finds_no_formula(line, text):
    assert len(next(csv.reader([Csv().line(line.result(part=text)).decode()], delimiter=";"))) == 2
    assert cell(text).replace("\\x3b", ";") == text


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_printable_text_comes_back(text):
    assert cell(text).removeprefix("'").replace("\\x3b", ";") == text
    assert cell(f"A{text}\r\n").replace("\\x3b", ";") == f"A{text}\\r\\n"


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
def test_a_write_that_the_system_cuts_short_leaves_no_half_line(tmp_path):
    program = """
import pathlib, resource
from edge_runtime.outputs.formats import JsonLines
from edge_runtime.outputs.rotation import RotatingFile
file = RotatingFile(pathlib.Path("r.jsonl"), JsonLines(), 1e6, 1)
file.append([b'{"frame": 0}\\n'])
resource.setrlimit(resource.RLIMIT_FSIZE, (30, 30))
file.append([b'{"frame": 1}\\n', b'{"frame": 2}\\n'])
"""
    done = subprocess.run([sys.executable, "-Bc", program], cwd=tmp_path, capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert frames(tmp_path / "r.jsonl") == [0]


def test_a_full_disk_is_reported_once_and_results_wait_within_a_bound(line, output, tmp_path, monkeypatch, warnings):
    failures = []

    def full(descriptor):
        failures.append(descriptor)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "MOST_WAITING", 5)
    monkeypatch.setattr(files, "_PERIOD_S", 0.01)
    monkeypatch.setattr(files, "LOSS_SHOWS_S", 0.5)
    with monkeypatch.context() as disk:
        disk.setattr(rotation.os, "fsync", full)
        with output("jsonl", path="r.jsonl") as file:
            for _ in range(8):
                line.emit()
            wait_for(lambda: len(failures) > 4)
            assert "Cannot write to r.jsonl: No space left on device." in file.fault
            assert sum("No space" in each for each in warnings()) == 1
            disk.undo()
            wait_for(lambda: not file.fault)
            line.emit()
    assert (frames(tmp_path / "r.jsonl"), file.given_up) == ([0, 1, 2, 3, 4, 8], 3)


def test_a_hung_disk_holds_up_neither_the_line_nor_leaving(line, output, monkeypatch, warnings):
    monkeypatch.setattr(worker, "STUCK_S", 0.01)
    monkeypatch.setattr(worker, "FLUSH_S", 0.05)
    answers = threading.Event()
    with output("csv", path="r.csv") as file:
        monkeypatch.setattr(RotatingFile, "append", lambda self, lines: answers.wait() and len(lines))
        line.emit()
        wait_for(lambda: "does not answer" in (file.fault or ""))
        line.emit()
    assert "Output csv: 2 results were not written." in warnings()
    answers.set()


def test_a_file_that_is_taken_away_is_started_again(line, output, tmp_path):
    with output("csv", path="r.csv"):
        (tmp_path / "r.csv").unlink()
        line.emit()
    assert frames(tmp_path / "r.csv") == [0]


def test_a_tilde_that_names_no_user_is_part_of_the_name(line, output, tmp_path):
    with output("csv", path="~r.csv"):
        line.emit()
    assert frames(tmp_path / "~r.csv") == [0]


def test_a_path_that_cannot_be_a_file_stops_the_start(output, tmp_path):
    (tmp_path / "results").mkdir()
    with pytest.raises(InputError, match=r"Cannot write to .*results: "), output("jsonl", path="results"):
        pass
