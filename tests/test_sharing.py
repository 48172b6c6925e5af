"""keygen, publish, sync and rollback as users run them, then under SIGKILL, and then through a real S3 server."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_galleries.bundle import current_id
from edge_galleries.errors import InputError
from edge_galleries.sharing.keys import read_private_key, write_keys
from edge_galleries.sharing.stores import open_store
from edge_runtime import Inspector
from edge_runtime.gallery.editing import teach as teach_frame
from galleries.fleets import LARGE, Fleet, export_large, serving, teach
from galleries.manifests import export
from mqtt_broker import wait_for
from s3_server import SECRET_KEY, S3Server
from support import ROOT, command

NOISE = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    """It warms up while the tests that do not need it run."""
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.launch()
    yield server
    server.stop()


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    server.start()
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    for name, value in server.env.items():
        monkeypatch.setenv(name, f"{value}\n")
    return f"{server.url}/line 1/{tmp_path.name}"


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


def test_a_format_1_bundle_reaches_a_station_and_is_rolled_back_under_its_edits(tmp_path):
    def gallery(line, status=0):
        done = command("edge-gallery", *line.split(), cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    centre, station = shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle"), tmp_path / "station"
    first, publish, sync = current_id(centre), "publish store --key key", "sync store --trust key.pub --bundle station"
    gallery("keygen key")
    assert "is inside the store" in gallery("publish . --key key", 2)
    gallery(publish)
    added = teach_frame(centre, NOISE[0], "central", "a.png").version
    assert f"Published bundle {added} as version 2 to store. Sent 3 file(s)" in gallery(publish)
    assert f"Bundle {added} is version 2 of the store. Fetched" in gallery(sync)
    assert Inspector(station).inspect(NOISE[0]).bundle == added

    teach_frame(station, NOISE[1], "local", "b.png")
    assert f"Rolled back to bundle {first[:8]}" in gallery("rollback")
    gallery(publish)
    assert "is version 3 of the store, with local edits" in gallery(sync)
    assert {"central", "local"} & set(Inspector(station).labels) == {"local"}


def test_a_watch_outlives_an_outage_and_ends_on_sigterm_while_the_server_hangs(fleet, tmp_path):
    def answer(request):
        asked.append(state)
        if state == "down":
            request.send_error(503)
        elif state == "hung":
            request.rfile.read(1)
        return state != "up"

    state, asked, public = "down", [], write_keys(tmp_path / "key")
    fleet.key = read_private_key(tmp_path / "key")
    with serving(fleet.store, answer) as url:
        program, store = Path(sys.executable).with_name("edge-gallery"), url.replace("//", "//me:hush@")
        line = [program, "sync", store, "--trust", public, "--bundle", fleet.station, "--watch", "--interval", "0.02"]
        watch = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        try:
            wait_for(lambda: len(asked) > 2)
            for label in ("oak", "ash"):
                made = export(fleet.centre, label).manifest.id
                fleet.publish()
                state = "up"
                wait_for(lambda made=made: current_id(fleet.station) == made)
            state = "hung"
            wait_for(lambda: "hung" in asked)
            watch.terminate()
            said = watch.communicate(timeout=20)[0]
        finally:
            watch.kill()
    assert (watch.returncode, said.count("503 Service"), said.count("Fetched"), "hush" in said) == (0, 1, 2, False)


def test_a_bundle_stays_whole_under_kills():
    line = [sys.executable, ROOT / "benchmarks/crashes.py", "--kills", "2", "--fills", "0"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.stdout.count("always whole") == 3, done.stderr


def test_versions_go_through_s3_which_does_not_grow(fleet, bucket):
    export_large(fleet.centre), fleet.publish(bucket), fleet.sync(bucket)
    assert (fleet.station / fleet.running.recognition.arrays).read_bytes() == LARGE
    for label in ("ash", "elm", "fir"):
        made = export(fleet.centre, label).manifest
        assert fleet.publish(bucket).moved.files == fleet.sync(bucket).moved.files == 3
    assert fleet.running == made
    assert len(open_store(bucket).pieces()) == 3 + 3 * 4


def test_a_publisher_that_is_overtaken_on_s3_is_refused(fleet, bucket, tmp_path):
    def meanwhile(*_):
        fleet.publish(bucket, bundle=other.root)
        return []

    export(fleet.centre), fleet.publish(bucket)
    other = teach(shutil.copytree(fleet.centre, tmp_path / "other"), "elm")
    teach(fleet.centre, "ash")
    with pytest.raises(InputError, match="Another program is publishing"):
        fleet.publish(bucket, check=meanwhile)
    assert fleet.sync(bucket).current == other.manifest.id


@pytest.mark.parametrize("old", [None, b"old"])
def test_s3_itself_refuses_a_write_over_a_file_that_has_just_changed(bucket, monkeypatch, old):
    store, other = open_store(bucket), open_store(bucket)
    if old:
        store.put("latest.json", old)
    stale = iter([store._get("latest.json", 9)])
    other.put("latest.json", b"theirs")
    monkeypatch.setattr(store, "_get", lambda *arguments: next(stale, None) or other._get(*arguments))
    assert not store.swap("latest.json", old, b"ours")
    assert other.get("latest.json", 9) == b"theirs"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": f"{SECRET_KEY}!"}, "SignatureDoesNotMatch"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "Set both"),
        ({"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""}, "AccessDenied. Is AWS_ACCESS_KEY_ID set"),
        ({"AWS_ENDPOINT_URL": f"http://me:{SECRET_KEY}@127.0.0.1"}, "must be like"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:99999"}, "must be like"),
    ],
)
def test_wrong_s3_settings_are_named_without_the_secret(fleet, bucket, monkeypatch, changes, cause):
    for name, value in changes.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=cause) as caught:
        fleet.sync(bucket)
    assert SECRET_KEY not in str(caught.value)
