"""The images and compose.yaml, as far as they can be checked without a Docker engine."""

import getpass
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from paho.mqtt import MQTTException, publish

from edge_runtime.line.config import read_config
from mqtt_broker import free_port, listens, program, wait_for
from runtime.web.small_line import TOKEN
from support import ROOT

DEPLOY = ROOT / "deploy"
KINDS = ("cpu", "rtx", "jetson")
SETTINGS = {"CAMERA": "inbox", "MQTT_PASSWORD": "a: #b", "SURFACE_EDGE_TOKEN": TOKEN, "JETPACK_IMAGE": "jetpack:1"}


def compose(kind="cpu", **changes):
    files = ["-f", "compose.yaml", *(["-f", f"compose.{kind}.yaml"] if kind != "cpu" else [])]
    command = [program("docker-compose"), "--env-file", os.devnull, *files, "config", "--format", "json"]
    return subprocess.run(command, cwd=DEPLOY, env=SETTINGS | changes, capture_output=True, text=True)


def test_hadolint_finds_no_fault():
    files = [f"Dockerfile.{kind}" for kind in KINDS]
    done = subprocess.run([program("hadolint"), *files], cwd=DEPLOY, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("kind", KINDS)
def test_compose_accepts_each_kind_and_opens_nothing_to_the_network(kind):
    done = compose(kind)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert {port["host_ip"] for each in services.values() for port in each["ports"]} == {"127.0.0.1"}
    assert all(int(each["user"].split(":")[0]) for each in services.values())
    build = services["station"]["build"]
    assert f"make-kit.sh {kind} " in Path(build["context"], build["dockerfile"]).read_text()


def test_the_sync_service_writes_the_stations_bundle_as_its_user():
    done = compose("sync", SURFACE_EDGE_STORE="s3://bundles", AWS_ACCESS_KEY_ID="station")
    assert (done.returncode, done.stderr) == (0, "")
    station, sync = (json.loads(done.stdout)["services"][name] for name in ("station", "sync"))
    assert (sync["user"], sync["image"], sync["volumes"][0]) == (station["user"], station["image"], *station["volumes"])
    assert not sync["volumes"][0].get("read_only")
    assert {name for name, value in sync["environment"].items() if value} == {"SURFACE_EDGE_STORE", "AWS_ACCESS_KEY_ID"}


@pytest.mark.parametrize("secret", ["SURFACE_EDGE_TOKEN", "MQTT_PASSWORD"])
def test_compose_has_no_default_secret(secret):
    done = compose(**{secret: ""})
    assert done.returncode != 0
    assert secret in done.stderr


def test_the_stations_settings_get_into_the_broker_and_nobody_elses_do(tmp_path, monkeypatch):
    """The broker's own start-up script and configuration, moved to a folder and a loopback port of the test's."""
    services, port = json.loads(compose().stdout)["services"], free_port()
    for name, value in services["station"]["environment"].items():
        monkeypatch.setenv(name, value)
    line = read_config(DEPLOY / "station/line.yaml")
    mqtt, broker = line.outputs.mqtt, services[line.outputs.mqtt.host]
    assert line.serve.port == services["station"]["ports"][0]["target"]

    def moved(text):
        text = re.sub("/tmp/|/mosquitto/(data|config)/", f"{tmp_path}/", text)
        return text.replace(f"listener {mqtt.address[1]}", f"user {getpass.getuser()}\nlistener {port} 127.0.0.1")

    (tmp_path / "mosquitto.conf").write_text(moved((DEPLOY / "mosquitto.conf").read_text()))
    script = moved(broker["command"][0].replace("$$", "$"))
    path = os.pathsep.join([str(Path(program("mosquitto")).parent), os.environ["PATH"]])
    with subprocess.Popen([*broker["entrypoint"], script], env=broker["environment"] | {"PATH": path}) as process:
        try:
            wait_for(lambda: listens(port))
            address = {"hostname": "127.0.0.1", "port": port, "qos": 1}
            publish.single("a", auth={"username": mqtt.username, "password": mqtt.password}, **address)
            with pytest.raises(MQTTException, match="authorized"):
                publish.single("a", **address)
        finally:
            process.terminate()
