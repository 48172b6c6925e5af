"""The systemd unit. No systemd runs here, so its command is started as systemd would start it."""

import configparser
import json
import os
import shlex
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from mqtt_broker import free_port, program, wait_for
from runtime.web.small_line import TOKEN, stripes
from support import ROOT, save

DEPLOY = ROOT / "deploy"
UNIT = (DEPLOY / "surface-edge.service").read_text()
BIN = str(Path(sys.executable).parent)


def verify(folder, text):
    unit = folder / "surface-edge.service"
    unit.write_text(text.replace("/opt/surface-edge/bin", BIN))
    done = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    return done.returncode, [line for line in done.stderr.splitlines() if "surface-edge" in line]


def test_systemd_finds_no_fault_in_it(tmp_path):
    assert verify(tmp_path, UNIT) == (0, [])
    assert verify(tmp_path, (DEPLOY / "surface-edge-sync.service").read_text()) == (0, [])
    assert verify(tmp_path, UNIT.replace("WatchdogSec", "WatchdogSeconds"))[1]  # It only warns, so we must look.


def test_its_command_runs_the_shipped_line_and_feeds_the_watchdog(tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(UNIT)
    port, text = free_port(), (DEPLOY / "line.yaml").read_text()
    (tmp_path / "line.yaml").write_text(text.replace("source: 0", "source: inbox").replace("8080", str(port)))
    shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle")
    save(tmp_path / "inbox/a.png", stripes())
    environment = {"HOME": str(tmp_path), "NOTIFY_SOCKET": f"@surface-edge-test-{port}", "SURFACE_EDGE_TOKEN": TOKEN}
    command = shlex.split(unit["Service"]["ExecStart"].replace("/opt/surface-edge/bin", BIN))

    def healthy(*options, **changes):
        check = [sys.executable, DEPLOY / "healthcheck.py", str(port), *options]
        return subprocess.run(check, env=environment | changes, capture_output=True).returncode == 0

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(environment["NOTIFY_SOCKET"].replace("@", "\0"))
        systemd.settimeout(60)
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL) as station:
            try:
                assert [systemd.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
                wait_for(healthy)
                assert not healthy(SURFACE_EDGE_TOKEN="")
                wait_for((tmp_path / "results.jsonl").read_text)
                shutil.rmtree(tmp_path / "inbox")
                wait_for(lambda: not healthy())
                assert healthy("--running")  # A lost camera must not make Kubernetes restart it.
            finally:
                station.terminate()
    assert station.returncode == 0
    assert json.loads((tmp_path / "results.jsonl").read_text().splitlines()[0])["camera"] == "top"
    assert not healthy()


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give files away.")
def test_installing_it_makes_its_user_and_keeps_the_settings_that_are_there(tmp_path):
    (tmp_path / "etc").mkdir()
    config, secrets = tmp_path / "var/lib/surface-edge/line.yaml", tmp_path / "etc/surface-edge.env"
    subprocess.run([DEPLOY / "install-service.sh", tmp_path], check=True, capture_output=True)
    user = (tmp_path / "etc/passwd").read_text().splitlines()[0].split(":")
    assert (user[0], int(user[2]), user[5]) == ("surface-edge", config.stat().st_uid, "/var/lib/surface-edge")
    groups = [line.split(":") for line in (tmp_path / "etc/group").read_text().splitlines()]
    assert {group[0] for group in groups if group[3] == "surface-edge"} == {"video", "render", "plugdev"}
    store = tmp_path / "etc/surface-edge-sync.env"
    assert stat.S_IMODE(secrets.stat().st_mode) == stat.S_IMODE(store.stat().st_mode) == 0o600
    assert len(list(tmp_path.glob("etc/systemd/system/surface-edge*.service"))) == 2

    for path in (config, secrets, store):
        path.write_text("mine")
    subprocess.run([DEPLOY / "install-service.sh", tmp_path], check=True, capture_output=True)
    assert config.read_text() == secrets.read_text() == store.read_text() == "mine"
