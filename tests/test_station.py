"""The station as users install it: from a wheel, outside the checkout, without torch, and with no network."""

import json
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from support import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


def install(folder, *commands):
    venv.create(folder / "env", with_pip=True)
    for arguments in commands:
        done = subprocess.run([folder / "env/bin/pip", "install", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def station(tmp_path_factory, wheel):
    folder = tmp_path_factory.mktemp("station")
    yield install(folder, ["--constraint", ROOT / "constraints.txt", wheel])
    shutil.rmtree(folder)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="numpy 1 has no wheels for it.")
def test_it_runs_on_libraries_as_old_as_a_jetsons(wheel, demo, tmp_path):
    old = ["opencv-python-headless==4.8.*", "onnxruntime==1.23.*", "typer==0.19.*", "msgspec==0.18.*"]
    install(tmp_path, ["--requirement", ROOT / "deploy/requirements-jetson.txt", *old], ["--no-deps", wheel])
    arguments = ["--bundle", demo / "bundle", "--explain", demo / "new-photos/grass-30.png"]
    environment = {"SURFACE_EDGE_CACHE": str(tmp_path)}
    done = subprocess.run(["env/bin/edge-run", *arguments], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["top_k"][0]["label"] == "grass"


def test_a_copied_bundle_runs_and_opens_no_connection(station, demo):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed.")
    assert subprocess.run([station / "env/bin/python", "-c", "import torch"], capture_output=True).returncode == 1
    shutil.copytree(demo / "bundle", station / "bundle")
    photo = shutil.copy(demo / "new-photos/grass-30.png", station)
    # A new home has no cache and no telemetry choice, so every engine is imported and tried.
    environment = {"HOME": str(station / "home"), "PATH": "/usr/bin:/bin"}
    trace = [shutil.which("strace"), "-f", "-e", "trace=network", "-o", "trace.txt"]
    done = subprocess.run([*trace, "env/bin/edge-run", photo], cwd=station, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["top_k"][0]["label"] == "grass"
    calls = (station / "trace.txt").read_text()
    assert "exited with 0" in calls
    assert not re.search(r"(connect|sendto|sendmsg|sendmmsg)\(.*AF_INET", calls)


def test_export_says_what_to_install(station):
    done = subprocess.run([station / "env/bin/edge-export", "--gallery", "."], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[export]"' in done.stderr


def test_the_jetson_requirements_follow_the_project():
    base = {Requirement(each).name for each in metadata.requires("surface-edge") if "extra ==" not in each}
    lines = (ROOT / "deploy/requirements-jetson.txt").read_text().splitlines()
    jetson = {Requirement(line).name for line in lines if not line.startswith("#")}
    assert base - jetson == {"onnxruntime-gpu", "opencv-python-headless", "openvino"}
