"""The kit for a station with no internet. A whole one takes minutes to make, so this one holds pip alone."""

import ensurepip
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from mqtt_broker import program
from support import ROOT

DEPLOY = ROOT / "deploy"


def seal(kit):
    subprocess.run("sha256sum -- wheels/* kind python >SHA256SUMS", shell=True, cwd=kit, check=True)


@pytest.fixture
def kit(tmp_path):
    kit = tmp_path / "a kit"
    (kit / "wheels").mkdir(parents=True)
    places = Path(ensurepip.__file__).with_name("_bundled"), Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or ".")
    shutil.copy(next(wheel for place in places for wheel in place.glob("pip-*.whl")), kit / "wheels")
    shutil.copy(DEPLOY / "install.sh", kit)
    (kit / "kind").write_text("jetson\n")
    (kit / "python").write_text(f"{sysconfig.get_python_version()} {sysconfig.get_platform()}\n")
    seal(kit)
    return kit


def install(kit, target):
    environment = os.environ | {"PYTHON": sys.executable}
    return subprocess.run([kit / "install.sh", target], env=environment, capture_output=True, text=True)


def test_shellcheck_finds_no_fault():
    done = subprocess.run([program("shellcheck"), *DEPLOY.glob("*.sh")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_it_replaces_an_earlier_install_with_the_listed_wheels(kit, tmp_path):
    target = tmp_path / "the station"
    target.mkdir()
    for path in (target / "installed-from-kit", target / "old.py", kit / "wheels/older-1-py3-none-any.whl"):
        path.touch()
    done = install(kit, target)
    assert done.returncode == 0, done.stderr
    assert (target / "bin/pip").exists()
    assert not (target / "old.py").exists()
    assert "include-system-site-packages = true" in (target / "pyvenv.cfg").read_text()


@pytest.mark.parametrize("cause", ["damaged", "is for Python 3.0", "holds something else"])
def test_it_deletes_nothing_unless_it_can_install(kit, tmp_path, cause):
    target = tmp_path / "station"
    target.mkdir()
    kept = target / ("photo.png" if cause == "holds something else" else "installed-from-kit")
    kept.touch()
    if cause == "damaged":
        os.truncate(next(kit.glob("wheels/*")), 1000)
    elif cause == "is for Python 3.0":
        (kit / "python").write_text("3.0 linux-aarch64\n")
        seal(kit)
    done = install(kit, target)
    assert (done.returncode, list(target.iterdir())) == (2, [kept])
    assert cause in done.stderr


def test_a_jetson_gets_the_line_extra():
    extra = re.search(r"^line = \[(.*?)\]$", (ROOT / "pyproject.toml").read_text(), re.MULTILINE | re.DOTALL)[1]
    lines = (DEPLOY / "requirements-line.txt").read_text().splitlines()
    listed = {Requirement(line) for line in lines if not line.startswith("#")}
    assert listed == {Requirement(each) for each in re.findall(r'"(.+?)"', extra)}
