import contextlib
import socket
import struct
import threading
from types import SimpleNamespace

import pytest
from pymodbus.client import ModbusTcpClient

from edge_galleries.errors import InputError
from edge_runtime.line.contract import Request
from edge_runtime.outputs.modbus import handshake, server
from edge_runtime.results import Candidate, Defect, Roughness
from mqtt_broker import free_port, wait_for

# As docs/outputs.md gives them, and on purpose not imported.
FLAGS = ("ready", "busy", "valid", "pass", "heartbeat", "fail", "trigger")
FIELDS = ("flags", "beats", "counter", "overruns", "status", "camera", "recipe", "label", "confidence", "grade")


class Plc(ModbusTcpClient):
    def look(self, block=100):
        registers = self.read_holding_registers(block, count=30).registers
        ra, number, text = struct.unpack(">II32s", struct.pack(">20H", *registers[10:]))
        seen = SimpleNamespace(**dict(zip(FIELDS, registers, strict=False)), ra=ra, number=number)
        seen.text, seen.result = text.rstrip(b"\0").decode(), registers[4:]
        seen.up = {name for bit, name in enumerate(FLAGS) if seen.flags >> bit & 1} - {"heartbeat"}
        return seen

    def pulse(self, number=0, text="", recipe=0):
        part = struct.unpack(">18H", struct.pack(">I32s", number, text.encode()))
        assert not self.write_registers(0, [1, recipe, *part]).isError()
        self.write_register(0, 0)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(handshake, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def connect(output, monkeypatch):
    monkeypatch.setattr(server, "FAREWELL_S", 0)

    @contextlib.contextmanager
    def connected(**section):
        port = free_port()
        with output("modbus", port=port, **section), Plc("127.0.0.1", port=port, timeout=30) as plc:
            yield plc

    return connected


@pytest.fixture
def plc(connect):
    with connect() as plc:
        yield plc


def test_the_handshake_and_every_register(line, plc):
    line.slow = True
    assert plc.look().up == {"ready"}
    plc.write_registers(1, [2, 1, 5])
    plc.write_coil(0, True)
    assert (plc.look().up, line.requests) == ({"busy", "trigger"}, [Request("65541", "fine")])
    line.answer(roughness=Roughness("N7", 0.8, 70.5))
    plc.write_coil(0, True)  # A PLC writes its outputs on every scan.
    seen = plc.look()
    assert seen.up == {"valid", "pass", "trigger"}  # Not ready, as it cannot have another edge.
    assert (seen.counter, seen.status, seen.camera, seen.recipe, seen.label) == (1, 1, 1, 2, 2)
    assert (seen.confidence, seen.grade, seen.ra, seen.number) == (9312, 2, 70_500, 65541)
    assert plc.read_input_registers(104, count=26, device_id=255).registers == seen.result
    assert plc.read_discrete_inputs(0, count=4).bits[:4] == [False, False, True, True]
    assert plc.read_coils(0).bits[0]
    plc.write_coil(0, False)
    assert plc.look().up == {"ready", "valid", "pass"}
    plc.pulse(text="bad-2")
    seen = plc.look()
    assert (seen.up, any(seen.result)) == ({"busy"}, False)
    line.answer(status="unknown")
    seen = plc.look()
    assert (seen.up, seen.status, seen.label, seen.text) == ({"ready", "valid", "fail"}, 2, 0, "bad-2")


def test_the_defect_registers(line, connect):
    line.takes_requests, line.inspector.past = False, SimpleNamespace(labels=("crack", "oak"))
    crack = Defect((70_000, 2, 3, 4), 65_541, [], "crack")
    with connect(hold_ms=60_000) as plc:
        for fields, expected in (
            ({"defects": [crack], "more_defects": 2, "anomaly": 99}, [1, 3, 32767, 3, 1, 5, 1, 4464, 0, 2, 0, 3, 0, 4]),
            ({"defects": [], "anomaly": 0.75}, [1, 0, 750] + [0] * 11),
            ({}, [0] * 14),
            ({"defects": [], "anomaly": 0.75, "age_ms": 9000}, [0] * 14),
        ):
            line.emit(**fields)
            assert [plc.read_holding_registers(first, count=14).registers for first in (130, 230)] == [expected] * 2


def test_a_write_and_read_in_one_request_never_sees_the_last_pass(line, plc):
    plc.pulse(1)
    line.slow = True
    assert plc.readwrite_registers(read_address=100, read_count=1, write_address=0, values=[1]).registers[0] & 14 == 2


def test_a_thousand_short_pulses_get_their_own_results_while_another_client_sees_none_torn(line, plc):
    done, seen = threading.Event(), []

    def watch():
        with Plc("127.0.0.1", port=plc.comm_params.port, timeout=30) as panel:
            while not done.wait(0.002):
                seen.append(panel.look())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for number in range(1, 1001):
            plc.pulse(number, "bad" * (number % 2))
            result = plc.look()
            assert (result.number, result.counter, "pass" in result.up) == (number, number, number % 2 == 0)
    finally:
        done.set()
        watcher.join()
    valid = [each for each in seen if "valid" in each.up]
    assert valid
    assert all(each.counter == each.number and ("pass" in each.up) != bool(each.text) for each in valid)


def test_an_answer_to_an_earlier_trigger_or_to_somebody_else_is_never_shown(line, plc):
    line.request(Request("from MQTT"))
    line.slow = True
    plc.pulse(1)
    plc.pulse(2)
    line.answer()
    line.emit()
    seen = plc.look()
    assert (seen.up, seen.overruns, seen.counter) == ({"busy"}, 1, 0)
    line.answer(verdict="fail")
    assert (plc.look().up, plc.look().number) == ({"ready", "valid", "fail"}, 2)


def test_a_wrong_recipe_number_is_not_inspected(line, plc):
    plc.pulse(7, recipe=3)
    seen = plc.look()
    assert (seen.up, seen.status, seen.number) == ({"ready", "valid", "fail"}, 3, 7)
    assert "recipe 3" in line.requests[0].refusal


def test_the_plc_cannot_write_results(line, plc):
    plc.pulse(text="bad")
    before = plc.look()
    attempts = [
        plc.write_register(100, 15),
        plc.write_registers(0, [1] * 110),
        plc.mask_write_register(address=100, or_mask=8),
        plc.write_coil(100, True),
    ]
    assert [each.exception_code for each in attempts] == [2] * 4
    plc.write_coils(1, [True] * 7)
    assert (plc.look().up, plc.look().result, len(line.requests)) == (before.up, before.result, 1)


def test_a_hung_station_stops_the_heartbeat_and_drops_pass_for_good(line, clock, connect):
    with connect() as plc:
        plc.pulse(1)
        clock.now = 1.6
        assert (plc.look().beats, plc.look().flags) == (3, 1 + 4 + 8 + 16)
        line.running, clock.now = False, 9.0
        assert (plc.look().beats, plc.look().up) == (3, set())
        line.running, line.cameras = True, {"top": "Unplugged."}
        assert (plc.look().beats, plc.look().up) == (18, set())


def test_a_plc_can_read_that_the_station_is_stopping(connect, monkeypatch):
    seen = []
    with connect() as plc:
        panel = Plc("127.0.0.1", port=plc.comm_params.port, timeout=30)
        panel.pulse(1)
        monkeypatch.setattr(server, "time", SimpleNamespace(sleep=lambda _: seen.append(panel.look().up)))
    panel.close()
    assert seen == [set()]


def test_a_free_running_result_needs_every_camera_and_runs_out(line, clock, connect):
    line.takes_requests, line.cameras = False, {"top": None, "side": None}
    with connect(hold_ms=1000) as plc:
        assert plc.write_coil(0, True).isError()
        line.emit(part="42")
        assert (plc.look().up, plc.look(200).up) == ({"ready"}, {"ready", "valid", "pass"})
        assert (plc.look(200).number, plc.look(200).text) == (42, "42")
        line.emit(camera="side", verdict="fail")
        line.emit()
        assert (plc.look().up, plc.look().camera) == ({"ready", "valid", "fail"}, 2)
        clock.now = 0.9
        line.emit(camera="side")
        assert (plc.look().up, plc.look().counter, plc.look(300).counter) == ({"ready", "valid", "pass"}, 4, 2)
        clock.now = 1.1
        assert (plc.look().up, any(plc.look().result)) == ({"ready"}, False)


def test_a_pass_from_a_backlog_is_not_shown_for_the_part_that_is_there_now(line, clock, connect):
    line.takes_requests = False
    with connect() as plc:
        line.emit(age_ms=2000)
        assert (plc.look().up, line.outputs[0].fault) == ({"ready", "valid", "pass"}, None)
        line.emit(age_ms=2001, roughness=Roughness("N7", 0.8, 70.5))
        seen = plc.look()
        assert (seen.up, seen.status, seen.label, seen.grade) == ({"ready", "valid", "fail"}, 3, 0, 0)
        assert "max_age_ms" in line.outputs[0].fault


def test_a_plc_that_only_listens_sees_the_requests_of_others(line, clock, connect):
    with connect(triggers=False) as plc:
        line.request(Request("A17"))
        assert (plc.look().text, plc.look().up) == ("A17", {"ready", "valid", "pass"})


def number_of(label, line, plc):
    line.slow = True
    plc.pulse()
    line.answer(top_k=[Candidate(label, 1.0)])
    return plc.look().label


def test_label_numbers_outlast_edits_and_are_never_reused(line, connect, tmp_path):
    with connect():
        pass
    line.inspector.labels = ("304", "no", "oak")
    with connect() as plc:
        assert [number_of(label, line, plc) for label in line.inspector.labels] == [3, 4, 1]
        (tmp_path / "plc-numbers.yaml").unlink()
        line.inspector.labels = ("ash", "steel")
        wait_for(lambda: number_of("ash", line, plc) == 5)
    with connect() as plc:
        assert [number_of(label, line, plc) for label in ("304", "steel", "ash")] == [3, 2, 5]


def test_a_file_that_was_typed_is_obeyed_and_only_read(line, connect, tmp_path):
    line.inspector.labels, line.inspector.grades = ("chêne", "304"), ()
    (tmp_path / "plc-numbers.yaml").write_text("\ufefflabels:\r\n  che\u0302ne: 10\r\n  304: 20\r\n", "utf-8")
    with connect() as plc:
        assert [number_of(label, line, plc) for label in line.inspector.labels] == [10, 20]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_number_that_is_not_fixed_or_cannot_be_saved_is_not_given(line, connect, monkeypatch):
    with connect(numbers={"labels": {"oak": 7}, "grades": {"N6": 6, "N7": 7}}) as plc:
        assert [number_of(label, line, plc) for label in ("oak", "steel")] == [7, 0]
        assert "lacks them: steel." in line.outputs[0].fault

    def read_only(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("edge_runtime.outputs.modbus.numbers.write_whole", read_only)
    with connect() as plc:
        assert number_of("oak", line, plc) == 0
        wait_for(lambda: "Permission denied" in (line.outputs[0].fault or ""))


@pytest.mark.parametrize("text", ["labels: {a: 1, b: 1}", "labels: {a: one}", "labels: [", "label: {a: 1}"])
def test_a_wrong_file_of_numbers_stops_the_start(connect, tmp_path, text):
    (tmp_path / "plc-numbers.yaml").write_text(text)
    with pytest.raises(InputError, match=r"numbers from plc-numbers\.yaml"), connect():
        pass


def test_a_taken_port_stops_the_start(output, plc):
    with pytest.raises(InputError, match=r"cannot listen on 127\.0\.0\.1"), output("modbus", port=plc.comm_params.port):
        pass


def test_a_browser_is_hung_up_on(plc):
    with socket.create_connection(("127.0.0.1", plc.comm_params.port), timeout=30) as browser:
        browser.sendall(b"POST / HTTP/1.1\r\nContent-Length: 12\r\n\r\n")
        assert browser.recv(100) == b""
    assert plc.look().up == {"ready"}
