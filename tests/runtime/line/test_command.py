"""The real command, with real cameras, outputs and clients."""

import contextlib
import csv
import json
import re
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import cv2
import numpy as np
import pytest
from pymodbus.client import ModbusTcpClient

from mqtt_broker import Broker, Peer, free_port, wait_for
from rtsp_server import RtspServer
from support import save

RECIPES = "recipes: {up: {labels: upright}, flat: {labels: level}}\ndefault_recipe: up\n"


@pytest.fixture
def video(tmp_path, stripes):
    """Every third frame is level."""

    def write(count):
        writer = cv2.VideoWriter(str(tmp_path / "line.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (32, 32))
        for number in range(count):
            writer.write(stripes["upright" if number % 3 else "level"])
        writer.release()
        return "line.avi"

    return write


def records(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def fetch(running, path, body=None):
    url = running.until(lambda: re.search(r"http://127\.0\.0\.1:\d+", running.log))[0]
    request = urllib.request.Request(url + path, body and json.dumps(body).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return response.read().decode()


def test_files_get_verdicts_without_the_lines_secrets(edge_run, config, stripes, tmp_path):
    paths = [save(tmp_path / f"{name}.png", frame) for name, frame in stripes.items()]
    running = edge_run("--config", config(RECIPES + "serve:\n  token: ${NOT_SET}"), "--recipe", "flat", *paths)
    assert running.end(None) == 0
    assert [(each["recipe"], each["verdict"]) for each in running.results] == [("flat", "fail"), ("flat", "pass")]


def test_check_names_the_line_that_does_not_suit_the_bundle(edge_run, config):
    running = edge_run("--check", "--config", config("recipes:\n  a:\n    labels: uprihgt").name)
    assert running.end(None) == 2
    assert running.log.splitlines()[-1] == (
        "Error: line.yaml, line 3: recipes.a.labels[1] is 'uprihgt', which is not a label of this bundle. "
        "Did you mean 'upright'?"
    )


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        (None, ["rtsp://admin:hunter2@127.0.0.1/a"], "needs --camera"),
        (None, ["line.yaml"], "need --config"),
        ("cameras: {source: 0, name: top}", ["--camera", "tpo"], "tpo is neither"),
        ("cameras: in\ntrigger: request\noutputs: {modbus: {triggers: false}}", [], "line 2: trigger waits for"),
        ("cameras: .\noutputs: {rejects: }", [], "inside the folder that is watched"),
        ("cameras: 0, 1", [], "0, 1 is neither"),
    ],
)
def test_a_line_that_could_never_work_does_not_start(edge_run, config, text, arguments, cause):
    running = edge_run(*(["--config", config(text)] if text else []), *arguments)
    assert running.end(None) == 2
    assert cause in running.log
    assert "hunter2" not in running.log


def test_typed_cameras_are_all_read_from_where_they_were_typed_and_lose_no_file(edge_run, stripes, tmp_path):
    (tmp_path / "station").mkdir()
    (tmp_path / "station/line.yaml").write_text("cameras: 0")
    paths = [save(tmp_path / f"{name}/{number}.png", stripes["level"]) for name in "ab" for number in range(30)]
    arguments = ("--config", "station/line.yaml", "--camera", "a", "--camera", "b")
    first = edge_run(*arguments, "--frames", 20)
    assert first.end(None) == 0
    results, second = first.results, edge_run(*arguments)
    second.until(lambda: len(results + second.results) == 60)
    assert second.end() == 0
    found = sorted((each["camera"], each["source"]) for each in results + second.results)
    assert found == sorted((path.parent.name, str(path)) for path in paths)


def test_ids_are_right_across_a_broker_restart_and_for_a_plc(edge_run, config, video, tmp_path):
    port = free_port()
    with Broker(tmp_path / "broker") as broker, Peer(broker) as peer:
        mqtt = f"{{port: {broker.port}, max_trigger_age_ms: 60000}}"
        outputs = f"outputs: {{csv: a.csv, mqtt: {mqtt}, modbus: {{port: {port}}}}}\nserve: {{port: 0}}\n"
        trigger = "trigger: {mode: request, deadline_ms: 60000}\n"
        running = edge_run("--config", config(f"cameras: {video(100)}\n{trigger}{RECIPES}{outputs}"))
        running.until(lambda: peer.status.get("ready"))
        for number in range(60):
            if number == 30:
                broker.stop()
                assert json.loads(fetch(running, "/trigger", {"part": "30"}))["verdict"] == "fail"
                broker.start()
                continue
            peer.trigger(part=number, time=time.time())
            if number % 10 == 9:
                running.until(lambda number=number: len(peer.results) > number)
        with ModbusTcpClient("127.0.0.1", port=port) as plc:
            for number, recipe, passes in ((60, 2, True), (61, 2, False), (62, 0, True)):
                plc.write_registers(0, [1, recipe, 0, number])
                flags = wait_for(lambda: (now := plc.read_holding_registers(100).registers[0]) & 4 and now)
                assert bool(flags & 8) == passes
                plc.write_register(0, 0)
        assert running.end() == 0
        wait_for(lambda: len(peer.results) == 63)
    expected = [(str(number), number) for number in range(63)]
    rows = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(each["part"], int(each["frame"])) for each in rows] == expected
    for results in (peer.results, running.results):
        assert [(each["part"], each["frame"]) for each in results] == expected
    assert [each["verdict"] == "pass" for each in peer.results[:60]] == [bool(n % 3) for n in range(60)]


def test_a_file_that_never_comes_shifts_no_id(edge_run, config, stripes, tmp_path):
    (tmp_path / "in").mkdir()
    port = free_port()
    trigger = "trigger: {mode: request, deadline_ms: 1500}"
    running = edge_run("--config", config(f"cameras: in\n{trigger}\noutputs: {{modbus: {{port: {port}}}}}"))
    with contextlib.closing(ModbusTcpClient("127.0.0.1", port=port)) as plc:
        running.until(lambda: plc.connect() and plc.read_holding_registers(100).registers[0] & 1)
        for part in range(1, 5):
            plc.write_registers(0, [1, 0, 0, part])
            if part != 2:
                save(tmp_path / f"in/{part}.png", np.roll(stripes["upright"], part, 1))
            running.until(lambda part=part: len(running.results) == part)
            plc.write_register(0, 0)
    assert running.end() == 0
    found = [(each["part"], Path(each["source"]).name) for each in running.results]
    assert found == [("1", "1.png"), ("2", "in"), ("3", "3.png"), ("4", "4.png")]


def test_a_lost_stream_is_told_everywhere_and_its_password_nowhere(edge_run, config, stripes, tmp_path):
    picture = cv2.resize(stripes["upright"], (256, 256))
    with (
        RtspServer(tmp_path, picture, fps=10, password="hunter2@x") as server,
        Broker(tmp_path / "broker") as broker,
        Peer(broker) as peer,
    ):
        source = server.url.replace("//", "//admin:${PASSWORD}@")
        outputs = f"outputs: {{jsonl: out/a.jsonl, csv: out/a.csv, mqtt: {{port: {broker.port}}}}}"
        path = config(f"cameras: {source}\n{outputs}\nserve: {{port: 0}}")
        running = edge_run("--config", path, environment={"PASSWORD": "hunter2@x"})
        running.until(lambda: any("top_k" in each for each in running.results))
        server.kill()
        running.until(lambda: running.results[-1]["status"] == "not_inspected")
        pages = fetch(running, "/metrics") + fetch(running, "/state")
        server.start()
        running.until(lambda: "top_k" in running.results[-1])
        assert running.end() == 0
        wait_for(lambda: len(peer.results) == len(running.results))
    assert records(tmp_path / "out/a.jsonl") == running.results
    files = "".join(each.read_text() for each in (tmp_path / "out").iterdir())
    everything = f"{running.log}{running.results}{files}{pages}{peer.messages}{peer.topics}{peer.statuses}"
    assert f"127.0.0.1:{server.port}" in pages
    assert "hunter2" not in everything


def test_a_full_disk_stops_the_images_and_not_the_inspection(edge_run, config, video, tmp_path):
    outputs = "outputs: {rejects: {min_free_mb: 1e9}, jsonl: a.jsonl}"
    with Path("/dev/full").open("wb") as full:
        running = edge_run("--config", config(f"cameras: {video(30)}\n{RECIPES}{outputs}"), stdout=full)
    assert running.end(None) == 0
    assert [each["frame"] for each in records(tmp_path / "a.jsonl")] == list(range(30))
    assert not list(tmp_path.glob("rejects/**/*.jpg"))
    assert "Cannot save images" in running.log
    assert "Standard output is missing lines: No space left" in running.log


def test_sigterm_answers_what_is_pending_and_tells_systemd(edge_run, config, tmp_path):
    (tmp_path / "in").mkdir()
    port = free_port()
    outputs = f"outputs: {{jsonl: a.jsonl, modbus: {{port: {port}}}}}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0surface-edge-test-{port}")
        systemd.settimeout(60)
        path = config(f"cameras: in\ntrigger: {{mode: request, deadline_ms: 600000}}\n{outputs}")
        running = edge_run("--config", path, environment={"NOTIFY_SOCKET": f"@surface-edge-test-{port}"})
        assert [systemd.recv(99) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        with ModbusTcpClient("127.0.0.1", port=port) as plc:
            plc.write_registers(0, [1, 0, 0, 17])
        systemd.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while systemd.recv(99):
                pass
        running.process.terminate()
        systemd.settimeout(60)
        wait_for(lambda: systemd.recv(99) == b"STOPPING=1")
        assert running.end(None) == 0
    assert [(each["part"], each["status"]) for each in running.results] == [("17", "not_inspected")]
    assert records(tmp_path / "a.jsonl") == running.results


def test_a_video_waits_for_its_reader_and_loses_no_line(edge_run, config, video, tmp_path):
    running = edge_run(
        "--config", config(f"cameras: {video(900)}\noutputs: {{jsonl: a.jsonl}}"), stdout=subprocess.PIPE
    )
    counts = [0]
    while not counts[-1] or len(set(counts[-2:])) > 1:
        time.sleep(0.3)
        counts.append(len(records(tmp_path / "a.jsonl")))
        assert running.process.poll() is None
    assert counts[-1] < 900
    assert [json.loads(line)["frame"] for line in running.process.stdout] == list(range(900))
    assert running.end(None) == 0


@pytest.mark.parametrize("reader", ["stalls", "leaves"])
def test_a_reader_of_standard_output_and_the_log_cannot_stop_a_line(edge_run, config, stripes, tmp_path, reader):
    for number in range(400):
        save(tmp_path / f"in/{number}.png", np.roll(stripes["upright"], number, 1))
    path = config("cameras: in\noutputs: {jsonl: a.jsonl}")
    running = edge_run("--config", path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if reader == "leaves":
        running.process.stdout.close()
    running.until(lambda: len(records(tmp_path / "a.jsonl")) == 400)
    assert running.end(signal.SIGTERM if reader == "stalls" else signal.SIGINT) == (0 if reader == "stalls" else 130)


def test_a_line_with_no_other_output_ends_quietly_when_its_reader_leaves(edge_run, video):
    running = edge_run("--camera", video(900), stdout=subprocess.PIPE)
    first = json.loads(running.process.stdout.readline())
    running.process.stdout.close()
    assert {"camera": "line.avi", "frame": 0, "verdict": "pass", "dropped": 0}.items() <= first.items()
    assert running.end(None) == 1
    assert "Error" not in running.log
