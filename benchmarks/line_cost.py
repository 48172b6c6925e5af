"""What capture, every output and an open live view cost, against a bare Inspector on the same frames.

Usage: python benchmarks/line_cost.py BUNDLE [FRAMES] [ROUNDS]

The two take turns. The stream is half as fast again as the bare Inspector, and its encoder and server run during both.
"""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cv2

from edge_runtime import Inspector
from line_rig import Broker, EdgeRun, RtspServer, every_output, open_capture, picture, was_inspected

WARM_UP = 50


def decoded(source):
    capture = open_capture(source)
    frames = [capture.read()[1] for _ in range(25)]
    capture.release()
    return frames


def bare_rate(inspector, frames, count):
    times = []
    for frame in itertools.islice(itertools.cycle(frames), WARM_UP + count):
        assert inspector.inspect(frame).status != "not_inspected"
        times.append(time.monotonic())
    return count / (times[-1] - times[WARM_UP - 1])


def line_rate(bundle, source, broker, count):
    with (
        tempfile.TemporaryDirectory() as folder,
        EdgeRun(bundle, folder, cameras=source, **every_output(broker)) as run,
        run.viewed(),
    ):
        run.until(lambda: len(run.results) >= WARM_UP + count)
    results = run.results[WARM_UP - 1 : WARM_UP + count]
    return sum(map(was_inspected, results[1:])) / (results[-1]["heard"] - results[0]["heard"])


def compare(name, inspector, bundle, source, broker, count, rounds):
    frames = decoded(source)
    rates = [(bare_rate(inspector, frames, count), line_rate(bundle, source, broker, count)) for _ in range(rounds)]
    bare, line = map(statistics.median, zip(*rates, strict=True))
    each = ", ".join(f"{1 - ours / theirs:.1%}" for theirs, ours in rates)
    print(
        f"{name}: bare {bare:.1f} fps, line {line:.1f} fps, cost {1 - line / bare:.1%} (by round: {each})", flush=True
    )
    return bare


def main(bundle, count=600, rounds=3):
    inspector, count, image = Inspector(bundle), int(count), picture(bundle)
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "broker") as broker:
        video = f"{folder}/line.mp4"
        writer = cv2.VideoWriter(video, cv2.VideoWriter.fourcc(*"mp4v"), 25, image.shape[1::-1])
        for number in range(2 * WARM_UP + count):
            writer.write(cv2.add(image, (number % 5,) * 4))
        writer.release()
        fps = round(1.5 * compare("640×480 video", inspector, bundle, video, broker, count, int(rounds)))
        with RtspServer(folder, image, fps) as server:
            compare(f"640×480 RTSP at {fps} fps", inspector, bundle, server.url, broker, count, int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
