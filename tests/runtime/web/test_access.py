import logging
import socket

import pytest

from edge_galleries.errors import InputError
from edge_runtime.web.settings import TOKEN_VARIABLE, WebSettings
from runtime.web.small_line import TOKEN

PATHS = {"/": None, "/state": None, "/health": None, "/metrics": None, "/trigger": b"", "/inspect": b"x"}


def statuses(line, **headers):
    return {line.ask(path, body, **headers).status for path, body in PATHS.items()}


def test_it_listens_on_loopback_by_default(line):
    assert line.server.url.startswith("http://127.0.0.1:")
    assert statuses(line) == {200, 422}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_any_other_address_is_refused_without_a_token(serve, host):
    with pytest.raises(InputError, match=f"needs a token.*{TOKEN_VARIABLE}"):
        serve(host=host)


@pytest.mark.parametrize("token", ["short", "sixteen letters or more", "ü" * 20])
def test_a_weak_token_is_refused_and_not_quoted(serve, token):
    with pytest.raises(InputError, match="16 to 256") as error:
        serve(token=token)
    assert token not in str(error.value) + repr(WebSettings(token=token))


@pytest.mark.parametrize(
    "given", ["", TOKEN, f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer \xff"]
)
def test_every_path_needs_the_token(serve, given):
    line = serve(token=TOKEN)
    assert statuses(line, Authorization=given) == {401}
    assert line.requests == line.files == []


def test_the_token_may_come_from_the_environment_and_then_any_name_will_do(serve, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, f"{TOKEN}\r\n")
    line = serve()
    assert statuses(line) == {401}
    assert statuses(line, Authorization=f"bearer {TOKEN}", Host="station.example") == {200, 422}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "localhost.rebound.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "iframe"},
    ],
)
def test_another_site_is_refused(line, headers):
    assert statuses(line, **headers) == {403}
    assert line.requests == line.files == []


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "[::1]:8080", "127.0.0.1:8080"])
def test_this_computer_may_go_by_any_of_its_names(line, host):
    assert statuses(line, Host=host, Origin=f"http://{host}") == {200, 422}


def test_a_link_from_another_site_opens_the_page_and_nothing_else(line):
    link = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    assert [path for path, body in PATHS.items() if line.ask(path, body, **link).status != 403] == ["/"]


def test_the_token_reaches_no_log_even_from_a_malformed_request(serve, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    line = serve(token=TOKEN)
    line.ask(f"/health?token={TOKEN}")
    for request in (
        f"GET /{TOKEN} NONSENSE\r\n\r\n",
        f"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization : Bearer {TOKEN}\r\n\r\n",
    ):
        with socket.create_connection(line.address, 30) as client:
            client.sendall(request.encode())
            assert b" 400 " in client.recv(100)
    line.stack.close()
    assert "needs the token" in caplog.text
    assert TOKEN not in caplog.text + "".join(capfd.readouterr())
