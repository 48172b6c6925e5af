"""A running station follows its bundle's versions."""

import gc
import shutil
import weakref

import numpy as np
import pytest
from msgspec.structs import replace

import fleet
from edge_galleries.cache import cache_folder
from edge_galleries.manifest import View
from edge_galleries.versions import rollback
from edge_galleries.writer import writing
from edge_runtime import Inspector
from edge_runtime.engines.network import Network
from edge_runtime.gallery.editing import remove, teach
from edge_runtime.line import versions
from edge_runtime.line.contract import Request
from mqtt_broker import Broker, Peer, free_port, wait_for
from runtime.outputs.test_modbus import Plc
from runtime.web.small_line import SmallLine
from support import ROOT, steel

WIRED = "cameras: [wired]\n"
TWO = "cameras: [{source: wired, name: a}, {source: wired, name: b}]\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "LOOK_S", 0.005)
    monkeypatch.delenv("SURFACE_EDGE_TOKEN", raising=False)
    return shutil.copytree(ROOT / "tests/stored/format-1/bundle", tmp_path / "bundle")


@pytest.fixture
def start(line, root):
    return lambda text, **options: line(text, Inspector(root, **{"engine": "onnxruntime"} | options))


@pytest.fixture
def checks(stripes, monkeypatch):
    """A third surface, which the cameras can show."""
    frame = np.dstack([np.indices((32, 32)).sum(axis=0) // 2 % 2 * 150 + each for each in (10, 40, 90)])
    monkeypatch.setitem(stripes, "checks", frame.astype(np.uint8))
    return stripes["checks"]


def commit(root, **changes):
    with writing(root) as writer:
        return writer.commit(replace(writer.previous, **changes)).version


def with_tolerance(root, tolerance):
    """Another model, as far as a station can tell. With a tolerance below 0, it fails its self-test."""
    with writing(root) as writer:
        models = {
            name: replace(model, variants=tuple(replace(each, tolerance=tolerance) for each in model.variants))
            for name, model in writer.previous.models.items()
        }
    return commit(root, models=models)


def running(station):
    return station.inspector.bundle.version


def see(station, label="upright"):
    count = len(station.heard)
    station.feeds[0].show(label)
    return wait_for(lambda: station.heard[count:])[0].shots[0].result


def client_of(station):
    client = SmallLine(None)
    client.server = station.outputs[-1]
    return client


def test_an_edit_and_its_rollback_take_over_with_the_same_engine_and_a_plc_number(start, root, checks):
    port = free_port()
    with start(f"{WIRED}outputs: {{modbus: {{port: {port}, hold_ms: 60000, max_age_ms: 60000}}}}") as station:
        first, network = running(station), station.inspector.networks[0]
        assert see(station, "checks").bundle == first
        second = teach(root, checks, "checks", "a.png").version
        wait_for(lambda: running(station) == second)
        result = see(station, "checks")
        assert (result.bundle, result.top_k[0].label, result.verdict) == (second, "checks", "pass")
        with Plc("127.0.0.1", port=port, timeout=30) as plc:
            assert plc.look().label == 3
        rollback(root)
        wait_for(lambda: running(station) == first)
        assert {each.label for each in see(station, "checks").top_k} == {"level", "upright"}
        assert station.inspector.networks == [network]


def test_frames_are_inspected_while_a_version_loads(start, root, monkeypatch):
    with start(WIRED) as station:
        first, successor, during = running(station), Inspector.successor, []
        monkeypatch.setattr(Inspector, "successor", lambda old: [during.append(see(station)), successor(old)][1])
        second = commit(root)
        wait_for(lambda: running(station) == second)
        assert [(each.status, each.bundle) for each in (*during, see(station))] == [("ok", first), ("ok", second)]


def test_a_new_model_is_loaded_on_the_running_engine_and_nothing_is_timed(start, root, monkeypatch):
    with start(WIRED, engine="auto") as station:
        old = station.inspector.networks[0]
        shutil.rmtree(cache_folder() / "timings", ignore_errors=True)
        monkeypatch.setattr(Network, "milliseconds", lambda _: 1 / 0)
        second = with_tolerance(root, 0.01)
        wait_for(lambda: running(station) == second or station.health().bundle_fault)
        new = station.inspector.networks[0]
        assert (see(station).bundle, new is old, new.engine) == (second, False, old.engine)


def test_a_grader_is_shared_until_its_model_changes(graded, tmp_path):
    root = shutil.copytree(graded / "bundle", tmp_path / "bundle")
    first = Inspector(root)
    commit(root)
    second = first.successor()
    version, third = with_tolerance(root, 0.01), second.successor()
    assert first.grader is second.grader is not third.grader
    before, after = (each.inspect(steel(0.8)) for each in (first, third))
    assert (after.bundle, after.roughness.grade or "none") == (version, before.roughness.grade)


def test_a_part_is_judged_by_one_version(start, root):
    with start(f"{TWO}trigger: {{mode: part, empty: level, gap_frames: 2}}") as station:
        first, shown = running(station), []

        def show(*labels):
            for label in labels:
                for feed in station.feeds:
                    feed.show(label)
                shown.append(label)
                wait_for(lambda: set(station.health().frames.values()) == {len(shown)})

        show("upright", "upright")
        second = commit(root)
        wait_for(lambda: station.health().waiting == second)
        show("upright", "upright", "level", "upright", "level")
        assert running(station) == first
        show("level")
        wait_for(lambda: running(station) == second)
        show("upright", "level", "level")
        wait_for(lambda: len(station.heard) == 2)
    assert [[shot.result.bundle for shot in each.shots] for each in station.heard] == [[first] * 2, [second] * 2]


def test_a_belt_that_never_looks_empty_can_still_be_mended(start, root):
    with start(f"{WIRED}trigger: {{mode: part, empty: level, longest_s: 0.1}}") as station:
        assert see(station).status == "not_inspected"
        second = commit(root)
        wait_for(lambda: running(station) == second)


@pytest.mark.parametrize("kind", ["wired", "live"])
def test_every_camera_answers_a_request_with_the_version_that_it_met(start, root, kind):
    with start(TWO.replace("wired", kind) + "trigger: {mode: request, deadline_ms: 30000}") as station:
        first, answer = running(station), station.request(Request("a"))
        station.feeds[0].show("upright")
        wait_for(lambda: station.health().frames["a"])
        second = commit(root)
        wait_for(lambda: running(station) == second)
        station.feeds[1].show("upright")
        assert [(shot.result.status, shot.result.bundle) for shot in answer.result(30).shots] == [("ok", first)] * 2
        answer = station.request(Request("b"))
        for feed in station.feeds:
            feed.show("upright")
        assert [shot.result.bundle for shot in answer.result(30).shots] == [second] * 2


def test_a_manual_line_switches_only_when_told_by_http_a_plc_or_mqtt(start, root, tmp_path):
    port = free_port()
    with Broker(tmp_path / "broker") as broker, Peer(broker) as peer:
        outputs = f"outputs: {{modbus: {{port: {port}}}, mqtt: {{port: {broker.port}}}}}"
        with (
            start(f"{WIRED}swap: manual\nserve: {{port: 0}}\n{outputs}") as station,
            Plc("127.0.0.1", port=port) as plc,
        ):
            client = client_of(station)
            for tell in (
                lambda: client.ask("/swap", b""),
                lambda: plc.write_register(0, 2),
                lambda: peer.client.publish("surface-edge/swap", qos=1),
            ):
                station.swap()  # With nothing waiting, it promises nothing.
                old, new = running(station), commit(root)
                wait_for(lambda new=new: peer.status.get("waiting") == new)
                assert client.ask("/swap", b"", Origin="http://other.example").status == 403
                assert b"surface_edge_bundle_waiting 1.0" in client.ask("/metrics").body
                assert (see(station).bundle, plc.look().flags & 128) == (old, 128)
                tell()
                wait_for(lambda new=new: running(station) == new)
                assert (see(station).bundle, plc.look().flags & 128) == (new, 0)

            commit(root)
            wait_for(lambda: station.health().waiting)
            rollback(root)
            wait_for(lambda: not station.health().waiting)


@pytest.mark.parametrize(
    ("more", "spoil", "words", "tries"),
    [
        ("recipes: {r: {labels: upright}}", lambda root: remove(root, label="upright"), "recipes.r.labels", 1),
        ("trigger: {mode: part, empty: level}", lambda root: remove(root, label="level"), "trigger.empty", 1),
        ("", lambda root: commit(root, view=View(region=(0, 0, 16, 16))), "the region [0, 0, 16, 16]", 1),
        ("", lambda root: with_tolerance(root, -1), "failed its self-test", 3),
    ],
)
def test_a_version_that_fails_is_refused_everywhere_and_given_up(
    start, root, monkeypatch, caplog, more, spoil, words, tries
):
    monkeypatch.setattr(versions, "RETRY_S", (0, 0))
    successor, current_id, loads, looks = Inspector.successor, versions.current_id, [], []
    monkeypatch.setattr(Inspector, "successor", lambda old: loads.append(1) or successor(old))
    monkeypatch.setattr(versions, "current_id", lambda root: looks.append(len(loads)) or current_id(root))
    with start(f"{WIRED}serve: {{port: 0}}\n{more}") as station:
        first, client = running(station), client_of(station)
        spoil(root)
        wait_for(lambda: looks.count(tries) > 10)
        health = client.ask("/health")
        assert (health.status, health.json["bundle"], len(loads)) == (200, first, tries)
        assert words in health.json["bundle_fault"]
        assert client.ask("/state").json["bundle_fault"] == health.json["bundle_fault"]
        assert caplog.text.count(health.json["bundle_fault"]) == 1
        assert b"surface_edge_bundle_refused 1.0" in client.ask("/metrics").body
        station.feeds[0].show("upright")
        assert wait_for(station.latest)["wired"].result.verdict == "pass"
        rollback(root)
        wait_for(lambda: not station.health().bundle_fault)


def test_the_running_version_needs_none_of_its_files(start, root, tmp_path):
    with start(WIRED, explain=True) as station:
        before = see(station)
        shutil.copytree(root, tmp_path / "copy")
        shutil.rmtree(root)
        wait_for(lambda: "cannot be read" in (station.health().bundle_fault or ""))
        assert (see(station).top_k, see(station).verdict) == (before.top_k, "pass")
        second = commit(tmp_path / "copy")
        (tmp_path / "copy").rename(root)
        wait_for(lambda: running(station) == second)
        assert see(station).explain


def test_old_versions_leave_memory_without_the_collector(start, root):
    gc.disable()
    try:
        with start(f"{WIRED}serve: {{port: 0, teach: true}}\nrecipes: {{r: {{labels: level}}}}") as station:
            old = []
            for number in range(4):
                inspector = station.inspector
                old += map(weakref.ref, (inspector, inspector.bundle, inspector.surfaces.recogniser))
                del inspector
                new = with_tolerance(root, 0.01) if number == 1 else commit(root)
                wait_for(lambda new=new: running(station) == new)
                see(station)
                station.heard.clear()
            wait_for(lambda: not any(each() for each in old), 10)
    finally:
        gc.enable()


def test_the_real_commands_sync_and_switch_without_losing_a_frame(tmp_path):
    bundle = ROOT / "tests/stored/format-1/bundle"
    figures = fleet.run(tmp_path, bundle, fleet.stripes(), str(tmp_path / "store"), {}, count=1, rate=30)
    assert fleet.held(figures), figures
    assert figures[0]["published"][1] > figures[0]["published"][0] > 0


@pytest.mark.parametrize("ignored", [False, True])
def test_a_version_that_stops_finding_defects_is_refused_unless_no_recipe_cares(start, root, ignored):
    with start(WIRED + "recipes: {r: {no_defects: false}}" * ignored) as station:
        first, station.inspector.finds_defects = running(station), True
        second = commit(root)
        wait_for(lambda: station.health().bundle_fault or running(station) == second)
        assert running(station) == (second if ignored else first)
        assert ignored or "It finds no defects" in station.health().bundle_fault
