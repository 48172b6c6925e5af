import json
import os
import shutil
import subprocess
import time

import pytest

from edge_galleries.errors import InputError
from edge_runtime.outputs.mqtt import output as mqtt_output
from edge_runtime.results import Candidate
from mqtt_broker import Broker, Peer, free_port, wait_for

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the broker is stopped with signals")


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker") as broker:
        yield broker


@pytest.fixture
def peer(broker):
    with Peer(broker) as peer:
        yield peer


@pytest.fixture
def station(output, broker):
    """A slow test machine must not make a trigger stale."""
    return lambda **section: output("mqtt", **{"port": broker.port, "max_trigger_age_ms": 60_000, **section})


def ready(peer):
    wait_for(lambda: peer.status.get("ready"))


def results(peer, count):
    wait_for(lambda: len(peer.results) >= count)
    return peer.results


def answers(peer, count):
    return [(each.get("part"), each["status"]) for each in results(peer, count)]


@pytest.mark.parametrize("version", [3, 5])
def test_a_trigger_gets_its_result_and_the_status_follows_the_station(line, station, peer, version):
    with station(version=version) as mqtt:
        ready(peer)
        peer.trigger(part="bad 1", recipe="fine")
        [result] = results(peer, 1)
        assert {"part": "bad 1", "recipe": "fine", "status": "ok", "passed": False}.items() <= result.items()
        assert (peer.topics, mqtt.fault) == (["surface-edge/result/top"], None)
        line.cameras["top"] = "Unplugged."
        wait_for(lambda: not peer.status["ready"] and peer.status["cameras"] == {"top": "Unplugged."})
        for _ in range(100):
            line.emit()
    wait_for(lambda: peer.status == {"online": False, "ready": False})
    assert len(peer.results) == 101


def test_a_connection_that_breaks_leaves_the_will_and_comes_back(line, station, peer, broker):
    with station(settle_s=0):
        ready(peer)
        healthy, line.health = line.health, None  # The link ends without a goodbye, as a crash would end it.
        wait_for(lambda: peer.status["online"] is False)
        line.health = healthy
        ready(peer)
        with Peer(broker) as latecomer:
            ready(latecomer)


@pytest.mark.parametrize("version", [3, 5])
def test_a_thousand_triggers_get_one_answer_each_with_the_broker_restarted_midway(line, station, peer, broker, version):
    parts = [f"P{number}" for number in range(1000)]
    with station(version=version):
        ready(peer)
        for part in parts[:600]:
            peer.trigger(part=part)
        results(peer, 450)
        broker.stop()
        for part in parts[600:800]:
            peer.trigger(part=part)
        broker.start()
        results(peer, 800)
        for part in parts[800:]:
            peer.trigger(part=part, time=time.time())
        results(peer, 1000)
    assert sorted(request.part for request in line.requests) == sorted(parts)
    assert [each["part"] for each in peer.results] == [request.part for request in line.requests]
    status = {each["part"]: each["status"] for each in peer.results}
    assert {status[part] for part in parts[:450] + parts[800:]} == {"ok"}


def test_triggers_that_waited_for_the_station_are_answered_but_only_fresh_ones_inspected(station, peer):
    with station():
        ready(peer)
    wait_for(lambda: not peer.status["online"])
    peer.trigger(part="untimed")
    peer.trigger(part="old", time=time.time() - 61)
    peer.trigger(part="fresh", time=time.time()).wait_for_publish(30)
    with station():
        assert answers(peer, 3) == [("untimed", "not_inspected"), ("old", "not_inspected"), ("fresh", "ok")]


def test_a_trigger_that_its_sender_held_through_an_outage_is_not_inspected(station, peer, broker):
    with station(settle_s=600) as mqtt:
        ready(peer)
        broker.restart()
        wait_for(lambda: peer.status == {**peer.status, "online": True, "ready": False} and not mqtt.fault)
        peer.trigger(part="held")
        assert answers(peer, 1) == [("held", "not_inspected")]


def test_a_trigger_that_sat_in_a_frozen_broker_is_not_inspected(line, station, peer, broker, monkeypatch):
    monkeypatch.setattr(mqtt_output, "_SLOW_S", 0.6)
    with station(max_trigger_age_ms=500) as mqtt:
        ready(peer)
        broker.freeze()
        peer.trigger(part="stuck")
        wait_for(lambda: "not acknowledging" in (mqtt.fault or ""))
        broker.thaw()
        assert answers(peer, 1) == [("stuck", "not_inspected")]
        wait_for(lambda: not mqtt.fault)


def test_a_retained_trigger_is_ignored_and_a_malformed_one_answered(station, peer):
    peer.trigger(part="yesterday", retain=True).wait_for_publish(30)
    with station():
        ready(peer)
        peer.trigger(part="typo", recipie="fine")
        peer.trigger(b"\xff{")
        peer.trigger(part="good")
        assert answers(peer, 3) == [("typo", "not_inspected"), (None, "not_inspected"), ("good", "ok")]
    assert "recipie" in peer.results[0]["reason"]


def test_results_outlast_an_outage_and_two_restarts_in_order(line, station, peer, broker, warnings):
    broker.stop()
    for _ in range(2):
        with station() as mqtt:
            for _ in range(300):
                line.emit()
            wait_for(lambda: "refused" in (mqtt.fault or ""))
    assert sum("No connection" in each for each in warnings()) == 2
    with station() as mqtt:
        line.emit()
        broker.start()
        assert [each["frame"] for each in results(peer, 601)] == list(range(601))
        wait_for(lambda: not mqtt.fault)
    with station():
        line.emit()
        results(peer, 602)
    assert len(peer.messages) == 602  # Nothing was sent again.


def test_the_backlog_is_on_disk_before_the_station_stops(line, output, peer, broker, tmp_path):
    with output("mqtt", port=free_port()):
        line.emit(part="survivor")
        wait_for(lambda: b"survivor" in (tmp_path / "mqtt-backlog.sqlite").read_bytes())
        wait_for(lambda: not (tmp_path / "mqtt-backlog.sqlite-journal").stat().st_size)
        shutil.copy(tmp_path / "mqtt-backlog.sqlite", tmp_path / "after-crash")
    with output("mqtt", port=broker.port, backlog_file="after-crash"):
        assert answers(peer, 1) == [("survivor", "ok")]


def test_a_full_backlog_gives_up_the_oldest_and_counts_them(line, station, peer, broker):
    broker.stop()
    with station(backlog_mb=0.01) as mqtt:
        for _ in range(100):
            line.emit()
        assert "given up" in mqtt.fault
    lost = mqtt.given_up
    broker.start()
    with station():
        assert [each["frame"] for each in results(peer, 100 - lost)] == list(range(lost, 100))
        wait_for(lambda: peer.status.get("given_up") == lost)
    assert 60 < lost < 80


@pytest.mark.parametrize("backlog", ["damaged", "damaged/folder"])
def test_a_backlog_that_cannot_be_read_or_written_does_not_stop_results(line, station, peer, tmp_path, backlog):
    (tmp_path / "damaged").write_bytes(b"not a database" * 100)
    with station(backlog_file=backlog) as mqtt:
        line.emit()
        results(peer, 1)
        if backlog == "damaged":
            assert (tmp_path / "damaged.damaged").exists()
        else:
            wait_for(lambda: "Cannot keep the backlog" in (mqtt.fault or ""))


def test_names_stay_one_level_of_a_topic(line, station, peer):
    with station(results="result/{camera}/{label}/{part}"):
        line.emit(camera="a/+", top_k=[Candidate("chêne #1", 1.0)], part="{x}\0\uffff\udcff%")
        line.emit(status="unknown", part="x" * 70_000)
        results(peer, 2)
    assert peer.topics == [
        "surface-edge/result/a%2F%2B/chêne %231/{x}%00%EF%BF%BF%ED%B3%BF%25",
        "surface-edge/result/top/-/" + "x" * 200,
    ]


def test_a_password_is_used_and_never_shown(line, output, tmp_path, warnings):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with Broker(tmp_path / "broker", users={"line": "sesame"}) as broker:
        with output("mqtt", port=broker.port, username="line", password="wrong-sesame") as mqtt:
            line.emit()
            wait_for(lambda: "Not authorized" in (mqtt.fault or ""))
        assert "sesame" not in json.dumps([warnings(), repr(mqtt._settings)])
        peer = Peer(broker)
        peer.client.username_pw_set("line", "sesame")
        with peer, output("mqtt", port=broker.port, username="line", password_file="secret"):
            results(peer, 1)


def test_a_broker_that_refuses_results_shows_as_a_fault(line, output, tmp_path):
    (tmp_path / "rights").write_text("topic readwrite surface-edge/status\n")
    with Broker(tmp_path / "broker", f"acl_file {tmp_path}/rights") as broker, output("mqtt", port=broker.port) as mqtt:
        line.emit()
        wait_for(lambda: mqtt.given_up == 1 and "Not authorized" in (mqtt.fault or ""))


def test_a_result_that_is_too_large_for_the_broker_holds_up_no_other(line, output, tmp_path):
    with (
        Broker(tmp_path / "broker", "max_packet_size 2000") as broker,
        Peer(broker) as peer,
        output("mqtt", port=broker.port) as mqtt,
    ):
        for length in (1, 3000, 3000, 1):
            line.emit(reason="x" * length)
        assert [each["sequence"] for each in results(peer, 2)] == [1, 4]
        wait_for(lambda: mqtt.given_up == 2 and "too large" in (mqtt.fault or ""))


def test_tls_checks_the_broker_and_proves_the_station(line, output, tmp_path):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=broker"
    extension = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([shutil.which("openssl"), *make.split(), *extension], cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    files = [f"cafile {tmp_path}/cert", f"certfile {tmp_path}/cert", f"keyfile {tmp_path}/key"]
    with (
        Broker(tmp_path / "broker", f"listener {port} 127.0.0.1", *files, "require_certificate true") as broker,
        Peer(broker) as peer,
    ):
        with output("mqtt", port=port, tls=True) as mqtt:
            line.emit()
            wait_for(lambda: "certificate verify failed" in (mqtt.fault or ""))
        with output("mqtt", port=port) as mqtt:
            wait_for(lambda: mqtt.fault)
        assert not peer.results
        with output("mqtt", port=port, ca_file="cert", cert_file="cert", key_file="key"):
            results(peer, 1)
    with pytest.raises(InputError, match="cannot read absent: No such file"):
        output("mqtt", ca_file="absent")
    with pytest.raises(InputError, match="cannot use key: it needs PEM"):
        output("mqtt", ca_file="key")
