import contextlib
import http.server
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.settings import CameraSettings
from rtsp_server import RtspServer, age_of, stamped
from support import ROOT, command


def drawn(frame):
    return time.monotonic() - age_of(frame.pixels)


def test_an_rtsp_server_that_is_killed_or_frozen_is_reported_and_gives_nothing_old_on_its_return(tmp_path, until):
    with RtspServer(tmp_path, password="s3@cret") as server:
        address = server.url.replace("//", "//admin:s3@cret@") + "?token=s3cret"
        with open_feed(CameraSettings(address), must_open=False) as feed:
            frame = until(feed)
            assert (frame.source, frame.pixels.shape) == (server.url, server.picture.shape)
            children = "".join(each.read_text() for each in Path("/proc/self/task").glob("*/children")).split()
            shown = b"".join(
                Path(f"/proc/{pid}/{file}").read_bytes() for pid in children for file in ("cmdline", "environ")
            )
            assert (b"cameras.worker" in shown, b"cret" in shown.replace(b"ecret", b"")) == (True, False)
            for stop, resume in ((server.kill, server.start), (server.freeze, server.thaw)):
                stop()
                assert until(feed, pixels=False).reason.startswith(f"{server.url} is lost")
                assert feed.read(0, after=time.monotonic()).fault
                assert feed.read(30).fault
                returned = time.monotonic()
                resume()
                assert drawn(until(feed)) > returned - 0.5
                assert feed.fault is None

        wrong = server.url + "?user=admin&password=wr0ng"
        done = command("edge-run", "--bundle", ROOT / "tests/stored/format-1/bundle", "--camera", wrong)
        assert done.returncode == 2
        assert done.stderr.endswith(f"Cannot open {server.url}: it refused the user name or password.\n")
        assert "wr0ng" not in done.stdout + done.stderr


@contextlib.contextmanager
def mjpeg_server(fps, flowing):
    """While `flowing` is clear it goes on filming, and afterwards it sends what piled up."""
    picture, closing = np.full((96, 256, 3), 120, np.uint8), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            moment = time.monotonic()
            with contextlib.suppress(OSError):
                while flowing.wait(30) and not closing.wait(moment - time.monotonic()):
                    data = cv2.imencode(".jpg", stamped(picture, moment))[1].tobytes()
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                    self.wfile.write(head.encode() + data + b"\r\n")
                    moment += 1 / fps

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/video"
        finally:
            closing.set()
            server.shutdown()


@pytest.fixture
def flowing():
    event = threading.Event()
    event.set()
    return event


def test_frames_that_piled_up_in_a_short_stall_of_an_mjpeg_stream_are_passed_over(flowing, until):
    with mjpeg_server(40, flowing) as url, open_feed(CameraSettings(url, timeout_s=20), must_open=True) as feed:
        until(feed)
        flowing.clear()
        time.sleep(1.2)
        returned = time.monotonic()
        flowing.set()
        frame = feed.read(30, after=returned)
        assert drawn(frame) > returned - 0.5
        assert frame.dropped > 20


def test_one_frame_a_second_is_no_fault(flowing):
    with mjpeg_server(1, flowing) as url, open_feed(CameraSettings(url), must_open=True) as feed:
        assert [(frame.number, frame.fault) for frame in (feed.read(30), feed.read(30))] == [(0, False), (1, False)]
