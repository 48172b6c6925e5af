"""A centre, a store and a station, with bundles of a few bytes."""

import contextlib
import functools
import http.server
import random
import threading

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from edge_galleries.bundle import open_bundle
from edge_galleries.manifest import Addition
from edge_galleries.sharing.publish import publish
from edge_galleries.sharing.release import PIECE_BYTES
from edge_galleries.sharing.stores import open_store
from edge_galleries.sharing.sync import Follower
from edge_galleries.writer import writing
from galleries.manifests import manifest

LARGE = random.Random(0).randbytes(8 * PIECE_BYTES + 1)


class Fleet:
    def __init__(self, folder):
        self.centre, self.store, self.station = folder / "centre", folder / "store", folder / "station"
        self.key = Ed25519PrivateKey.generate()

    def publish(self, store=None, *, bundle=None, key=None, check=lambda *_: [], **options):
        return publish(bundle or self.centre, open_store(str(store or self.store)), key or self.key, check, **options)

    def follower(self, store=None, *, bundle=None, replay=None):
        return Follower(bundle or self.station, open_store(str(store or self.store)), self.key.public_key(), replay)

    def sync(self, store=None, **options):
        return self.follower(store, **options).sync()

    @property
    def running(self):
        return open_bundle(self.station).manifest


def export_large(root):
    with writing(root) as writer:
        content = manifest(writer)
        large = replace(content.recognition, arrays=writer.put("arrays", "npz", LARGE))
        return writer.commit(replace(content, recognition=large))


def teach(root, label):
    with writing(root) as writer:
        original, old = writer.put("photos", "orig", f"whole frame of {label}".encode()), writer.previous
        edits = (*old.edits, Addition(original, "1.png", label, None, None, {}, (0, 0, 1, 1), None))
        return writer.commit(replace(manifest(writer, label), base=old.base or old.id, edits=edits))


@contextlib.contextmanager
def serving(folder, answer=lambda request: False):
    """Python's own static server, which knows no ranges. `answer` may take a request over, and then returns True."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if not answer(self):
                super().do_GET()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
