import contextlib
import socket
import threading

import numpy as np
import pytest

from edge_galleries.errors import InputError
from edge_runtime.web import routes, server
from mqtt_broker import wait_for


def test_health_follows_the_cameras_and_the_loop_but_not_the_outputs(line):
    line.outputs["mqtt"] = "The broker is away."
    assert line.ask("/health").status == 200
    assert line.ask("/health").json["outputs"] == {"mqtt": "The broker is away."}
    line.cameras["top"] = "It is unplugged."
    assert line.ask("/health").status == 503
    assert line.ask("/health").json["cameras"] == {"top": "It is unplugged."}
    line.cameras["top"], line.running = None, False
    assert line.ask("/health").status == 503


def test_a_wrong_path_or_method_gets_a_sentence(line):
    assert "/trigger" in line.ask("/triger").json["error"]
    answer = line.ask("/trigger")
    assert (answer.status, answer.headers["Allow"], line.requests) == (405, "POST", [])


def test_a_fault_of_ours_is_answered_and_the_server_goes_on(line):
    line.latest = lambda: 1 / 0
    assert line.ask("/state").status == 500
    assert line.ask("/health").status == 200


def test_a_taken_port_and_a_host_with_a_port_are_named(line, serve):
    with pytest.raises(InputError, match=rf"port {line.address[1]}: Address already in use\.$"):
        serve(port=line.address[1])
    with pytest.raises(InputError, match="without a port"):
        serve(host="a" * 70 + ":8080")


def test_stopping_frees_the_port_and_the_threads_whatever_clients_do(serve):
    before = set(threading.enumerate())
    line = serve()
    with socket.create_connection(line.address) as idle, socket.create_connection(line.address) as halfway:
        halfway.sendall(b"POST /inspect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nabc")
        assert line.ask("/state").status == 200
        line.stack.close()
        assert idle.recv(1) == b""
    assert set(threading.enumerate()) <= before
    assert serve(port=line.address[1]).ask("/health").status == 200


def test_a_client_that_never_reads_holds_up_nobody(line):
    line.send(line.shoot(pixels=np.random.default_rng(0).integers(0, 255, (600, 800, 3), np.uint8)))
    with socket.create_connection(line.address) as deaf:
        deaf.sendall(b"GET /state HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)  # 30 MB of answers.
        for part in range(50):
            assert line.ask(f"/trigger?part={part}", b"").json["part"] == str(part)
        line.stack.close()


def test_leaked_connections_give_way_to_a_trigger(line, monkeypatch):
    monkeypatch.setattr(server, "MOST_CONNECTIONS", 5)
    with contextlib.ExitStack() as stack:
        leaked = [stack.enter_context(socket.create_connection(line.address, 30)) for _ in range(8)]
        wait_for(lambda: line.ask("/health").status == 200)
        assert line.ask("/trigger", b"").status == 200
        with contextlib.suppress(ConnectionResetError):
            assert leaked[0].recv(1) == b""


def test_small_answers_do_not_wait_for_nagle(line, monkeypatch):
    options = []

    def spy(request, token):
        options.append(request.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

    monkeypatch.setattr(routes, "admit", spy)
    line.ask("/trigger", b"")
    assert options == [1]
