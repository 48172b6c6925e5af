"""Three stations sync from a real S3 server while they inspect. Do all reach the new version, and lose no frame?

python benchmarks/fleet.py                                   # the tiny bundle of the tests
python benchmarks/fleet.py --bundle bundle --photo part.png  # the photo is every frame, and its negative a new class

Each station watches a folder that gets numbered files, so every frame must have exactly one result.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.bundle import open_bundle

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

from mqtt_broker import wait_for  # noqa: E402
from s3_server import S3Server  # noqa: E402

BIN = Path(sys.executable).parent
PATIENCE_S = 300


def gallery(*arguments, cwd, env):
    done = subprocess.run([BIN / "edge-gallery", *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Station:
    """edge-run and `edge-gallery sync --watch`, in a folder and with a cache of their own."""

    def __init__(self, folder, store, env, stack):
        self.folder, self.sent = folder, 0
        (folder / "inbox").mkdir(parents=True)
        (folder / "line.yaml").write_text("cameras: [inbox]\nserve: {port: 0}\n")
        env = env | {"SURFACE_EDGE_CACHE": str(folder / "cache"), "SURFACE_EDGE_TOKEN": ""}
        sync = ["sync", store, "--trust", "../key.pub"]
        gallery(*sync, cwd=folder, env=env)
        commands = {"edge-run": ["--config", "line.yaml"], "edge-gallery": [*sync, "--watch", "--interval", "1"]}
        self._processes = []
        for name, arguments in commands.items():
            with (folder / f"{name}.out").open("w") as out, (folder / f"{name}.log").open("w") as log:
                process = subprocess.Popen([BIN / name, *arguments], cwd=folder, env=env, stdout=out, stderr=log)
            self._processes.append(stack.enter_context(process))
            stack.callback(process.terminate)

    def send(self, png):
        (self.folder / "next").write_bytes(png)
        (self.folder / "next").rename(self.folder / f"inbox/{self.sent:06}.png")
        self.sent += 1

    def results(self):
        assert all(each.poll() is None for each in self._processes), [*map(Path.read_text, self.folder.glob("*.log"))]
        return [json.loads(line) for line in (self.folder / "edge-run.out").read_text().split("\n")[:-1]]

    def published(self):
        """The metric that tells a station on an old version."""
        url = re.search(r"http://\S+", (self.folder / "edge-run.log").read_text())[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}metrics") as answer:
            return float(re.search(rb"\nsurface_edge_bundle_published_number (.+)", answer.read())[1])

    def figures(self, old, new, published):
        results = self.results()
        seen = Counter(int(Path(each["source"]).stem) for each in results if each["status"] != "not_inspected")
        versions, ages = [each["bundle"] for each in results], [each["age_ms"] for each in results[1:]]
        return {
            "frames": self.sent,
            "lost": sum(number not in seen for number in range(self.sent)),
            "repeated": len(results) - len(seen),
            "switched_once": versions == [old] * versions.count(old) + [new] * versions.count(new),
            "published": [published, self.published()],
            "median_age_ms": round(statistics.median(ages)),
            "worst_age_ms": round(max(ages)),
        }


def run(folder, bundle, frame, store, env, count=3, rate=5):
    """Each station's figures. Its seconds count from the start of the publish."""
    shutil.copytree(bundle, folder / "bundle")
    env, png = os.environ | env, cv2.imencode(".png", frame)[1].tobytes()
    gallery("keygen", "key", cwd=folder, env=env)
    gallery("publish", store, "--key", "key", cwd=folder, env=env)
    old = open_bundle(folder / "bundle").version
    cv2.imwrite(str(folder / "negative.png"), 255 - frame)
    gallery("add", "negative.png", "--label", "negative", cwd=folder, env=env)

    with contextlib.ExitStack() as stack:
        stations, done = [], threading.Event()
        for place in range(count):  # One by one, since each first times its engines.
            stations.append(station := Station(folder / f"station-{place}", store, env, stack))
            station.send(png)
            wait_for(station.results, PATIENCE_S)

        def feed():
            while not done.wait(1 / rate):
                for station in stations:
                    station.send(png)

        feeder = threading.Thread(target=feed)
        feeder.start()
        stack.callback(feeder.join)
        stack.callback(done.set)
        wait_for(lambda: all(len(each.results()) > 10 for each in stations), PATIENCE_S)
        number = stations[0].published()
        published, seconds = time.monotonic(), {}
        gallery("publish", store, "--key", "key", "--force", cwd=folder, env=env)
        while len(seconds) < count and time.monotonic() < published + PATIENCE_S:
            time.sleep(0.1)
            for station in stations:
                if station.results()[-1]["bundle"] != old:
                    seconds.setdefault(station, round(time.monotonic() - published, 1))
        sent = stations[0].sent
        wait_for(lambda: stations[0].sent > sent + 10, PATIENCE_S)
        done.set()
        feeder.join()
        with contextlib.suppress(AssertionError):  # What never comes is counted as lost.
            wait_for(lambda: all(len(each.results()) >= each.sent for each in stations))
        new = open_bundle(folder / "bundle").version
        return [each.figures(old, new, number) | {"seconds_to_switch": seconds.get(each)} for each in stations]


def held(figures):
    return all(
        each["seconds_to_switch"] and each["switched_once"] and not (each["lost"] or each["repeated"])
        for each in figures
    )


def stripes():
    return np.tile(128 + 100 * np.sin(np.arange(32) * np.pi / 4), (32, 1)).astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=ROOT / "tests/stored/format-1/bundle")
    parser.add_argument("--photo")
    parser.add_argument("--rate", type=float, default=5, help="frames a second, for each station")
    asked = parser.parse_args()
    frame = cv2.imread(asked.photo) if asked.photo else stripes()
    with tempfile.TemporaryDirectory() as folder, S3Server(Path(folder, "s3")) as s3:
        figures = run(Path(folder), asked.bundle, frame, f"{s3.url}/fleet", s3.env, rate=asked.rate)
    print(*map(json.dumps, figures), sep="\n")
    sys.exit(not held(figures))


if __name__ == "__main__":
    main()
