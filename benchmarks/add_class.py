"""Adding a class of ten photos through the real commands: its time, its accuracy, and the bytes that a sync moves.

Usage: python benchmarks/add_class.py DATA [CLASS...]

DATA holds a gallery.csv and a test.csv, as the fmd set does. Each class in turn, or each one named, is left out of an
export and then added. The result is compared with a full export of the same photos. Prints a Markdown table.
"""

import http.server
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from data_sets import write_table
from edge_runtime.inputs.listing import list_photos

PHOTOS, REPEATS = 10, 3


def run(name, *arguments, **options):
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def timed_add(exported, centre, table):
    """With an empty cache, so that no photo has been embedded and no file checked before."""
    shutil.rmtree(centre, ignore_errors=True)
    shutil.copytree(exported, centre)
    os.sync()
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        run("edge-gallery", "add", table, "--bundle", centre, env={**os.environ, "SURFACE_EDGE_CACHE": cache})
        return time.perf_counter() - start


def synced_bytes(exported, centre, scratch):
    """What an HTTP server sends to a station that has the export, once the centre has published its change."""
    sent = []

    class Counting(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, outputfile):
            sent.append(outputfile.write(source.read()))

        def log_message(self, *arguments):
            pass

    store, key = scratch / "store", scratch / "key"
    run("edge-gallery", "keygen", key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Counting, directory=store)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for bundle in (exported, centre):
            sent.clear()
            run("edge-gallery", "publish", store, "--key", key, "--bundle", bundle, "--force")
            address = f"http://127.0.0.1:{server.server_port}/"
            run("edge-gallery", "sync", address, "--trust", f"{key}.pub", "--bundle", scratch / "station")
        server.shutdown()
    return sum(sent)


def accuracy(bundle, tests, label):
    """Top-1 of the class, and of all."""
    results = run("edge-run", "--bundle", bundle, *(photo.path for photo in tests)).splitlines()
    answers = [json.loads(line)["top_k"][0]["label"] for line in results]
    right = [(photo.label, answer == photo.label) for photo, answer in zip(tests, answers, strict=True)]
    own = statistics.mean(each for name, each in right if name == label)
    return own, statistics.mean(each for _, each in right)


def trial(gallery, tests, label, scratch):
    others = [photo for photo in gallery if photo.label != label]
    new = [photo for photo in gallery if photo.label == label][:PHOTOS]
    for name, photos in (("exported", others), ("full", others + new)):
        table = write_table(scratch / f"{name}.csv", photos)
        run("edge-export", "--gallery", table, "--out", scratch / name, "--precision", "fp32")
    exported, centre, table = scratch / "exported", scratch / "centre", write_table(scratch / "new.csv", new)
    seconds = statistics.median(timed_add(exported, centre, table) for _ in range(REPEATS))
    added, full = (accuracy(bundle, tests, label) for bundle in (centre, scratch / "full"))
    return seconds, added[0], full[0], added[1], full[1], synced_bytes(exported, centre, scratch) / 1e6


def show(name, seconds, *figures):
    print(f"| {name} | {seconds:.1f} | " + "".join(f"{each:.1%} | " for each in figures[:-1]) + f"{figures[-1]:.2f} |")


def main(data, *labels):
    gallery, tests = (list_photos(Path(data) / name) for name in ("gallery.csv", "test.csv"))
    print("| Class | Seconds | Its Top-1, added | Exported | All classes, added | Exported | MB synced |")
    print("|---" * 7 + "|")
    rows = []
    for label in labels or sorted({photo.label for photo in gallery}):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(trial(gallery, tests, label, Path(scratch)))
        show(label, *rows[-1])
    show("Mean", *map(statistics.mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
