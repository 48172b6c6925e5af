import base64
import itertools
import sys

import pytest

from edge_galleries.errors import InputError
from edge_galleries.sharing.release import PIECE_BYTES
from edge_galleries.sharing.stores import open_store
from galleries.fleets import LARGE, export_large, serving
from galleries.manifests import export
from mqtt_broker import free_port


@pytest.fixture(autouse=True)
def only_our_servers(monkeypatch):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "ENDPOINT_URL_S3"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def refuse(code, *headers):
    def answer(request):
        request.send_response(code)
        for header in headers:
            request.send_header(*header)
        request.end_headers()
        return True

    return answer


def test_a_broken_download_resumes_within_a_large_file(fleet):
    def answer(request, served=itertools.count()):  # noqa: B008
        size = (fleet.store / request.path.partition("?")[0][1:]).stat().st_size
        return size == PIECE_BYTES and next(served) >= 5 and refuse(200, ("Content-Length", size))(request)

    export_large(fleet.centre), fleet.publish()
    with serving(fleet.store, answer) as url, pytest.raises(InputError, match="broke off"):
        fleet.sync(url)
    with pytest.raises(InputError, match="first export or sync has not finished"):
        assert fleet.running
    with serving(fleet.store) as url:
        assert fleet.sync(url).moved.bytes // PIECE_BYTES == 3
    assert (fleet.station / fleet.running.recognition.arrays).read_bytes() == LARGE


def test_a_web_server_gets_the_password_and_no_cache_can_answer_for_the_latest(fleet, tmp_path):
    export(fleet.centre), fleet.publish(tmp_path / "line 1é")
    seen = []
    with serving(tmp_path, seen.append) as url:
        for _ in range(2):
            fleet.sync(url.replace("//", "//me:p%2F@ss@") + "/line 1é/?token=t")
    assert {each.headers["Authorization"] for each in seen} == {f"Basic {base64.b64encode(b'me:p/@ss').decode()}"}
    assert all("?token=t" in each.path for each in seen)
    assert len({each.path for each in seen if each.headers["Cache-Control"] == "no-cache"}) == 2


@pytest.mark.parametrize(("code", "cause"), [(401, "401 Unauthorized"), (302, "not followed"), (404, "no signed")])
def test_a_web_servers_refusal_is_named_without_the_password(fleet, tmp_path, code, cause):
    elsewhere = []
    with serving(tmp_path, elsewhere.append) as other, serving(tmp_path, refuse(code, ("Location", other))) as url:
        with pytest.raises(InputError, match=cause) as caught:
            fleet.sync(url.replace("//", "//me:hush@") + "?token=hush")
        with pytest.raises(InputError, match="can only be read"):
            fleet.publish(url)
    assert "hush" not in str(caught.value)
    assert not elsewhere
    assert not fleet.station.exists()


@pytest.mark.parametrize(
    "address",
    [
        "",
        "s3://",
        "s3://me:hush@bucket",
        "ftp://me:hush@host",
        "https:/me:hush@host",
        "me:hush@host/path",
        "http://me:hush/x@host",
        "http://me:1/hush@host",
        "http://me:hush#@host",
        "http://[hush",
    ],
)
def test_a_mistyped_address_is_refused_without_being_quoted(address):
    with pytest.raises(InputError) as caught:
        open_store(address)
    assert "hush" not in str(caught.value)


def test_s3_without_its_library_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "edge_galleries.sharing.s3", raising=False)
    monkeypatch.setitem(sys.modules, "obstore.exceptions", None)
    with pytest.raises(InputError, match=r'pip install "\.\[line\]"$'):
        open_store("s3://bundles")


def test_with_no_key_a_bucket_is_read_unsigned_and_nobody_is_asked_for_one(fleet, tmp_path, monkeypatch):
    export(fleet.centre), fleet.publish()
    seen = []
    with serving(tmp_path, seen.append) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", url)  # So that a lookup would come here, and fail.
        assert fleet.sync("s3://store").follows
    assert all(each.path.startswith("/store/") and "Authorization" not in each.headers for each in seen)
