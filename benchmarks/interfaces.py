"""Milliseconds a frame through Python, files, a camera and HTTP, from 200 pixels to 20 megapixels.

Usage: python benchmarks/interfaces.py BUNDLE PHOTOS [BUNDLE PHOTOS]...

A bundle may hold any features. Its PHOTOS, an image, a folder or a table, are of its own kind but not in its gallery.
They are cut or mirrored to each size, and saved as JPEG files and as a Motion JPEG video, which is the camera.
A bundle that matches defects but cannot find them also gets a mask of three spots, which a camera cannot give.
It is an array where the frame is one, and otherwise a PNG file that is read for each frame.

Python and HTTP are timed from a call to its result. Files and the camera are timed from one result of `edge-run` to
the next, so reading ahead counts in their favour. Each figure is the mean, and p99 in brackets. Over fewer than a
hundred frames, p99 is near the slowest. interfaces_growth.py times export, add and sync.
"""

import http.client
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge_runtime import Inspector
from edge_runtime.inputs.listing import list_inputs
from edge_runtime.machine import processor_name
from edge_runtime.sampling import spread
from line_rig import EdgeRun, free_port, was_inspected
from peers_timing import frame_of, print_table, timed

SIZES = (200, 200), (1440, 1080), (5472, 3648)
PHOTOS, CELL_MS, FEWEST, MOST = 3, 1000, 3, 100
BOUNDARY = "no-image-holds-these-words"


def save_frames(folder, photos, size):
    files = [folder / f"{size[0]}-{number}.jpg" for number in range(len(photos))]
    for file, photo in zip(files, photos, strict=True):
        cv2.imwrite(str(file), frame_of(photo, *size))
    return files


def save_mask(path, size):
    mask = np.zeros(size[::-1], np.uint8)
    for quarter in (1, 2, 3):
        cv2.circle(mask, [side * quarter // 4 for side in size], size[1] // 20, 255, cv2.FILLED)
    cv2.imwrite(str(path), mask)
    return path


def save_video(path, files, size):
    """The files' own bytes are its frames, so the camera has the same pixels to decode."""
    writer = cv2.VideoWriter(
        str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"MJPG"), 25, size, [cv2.VIDEOWRITER_PROP_RAW_VIDEO, 1]
    )
    for file in files:
        writer.write(np.fromfile(file, np.uint8)[None])
    writer.release()
    return path


def by_call(answer, inputs):
    """Here and in `by_command`, the first frame is a warm-up: the results and the milliseconds of the others."""
    results, times = zip(*(timed(answer, each) for each in inputs), strict=True)
    return results[1:], times[1:]


def by_command(bundle, *arguments):
    command = [Path(sys.executable).with_name("edge-run"), "--bundle", bundle, *arguments]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
        heard = [(line, time.perf_counter()) for line in process.stdout]
        if process.wait() > 1:
            log.seek(0)
            sys.exit(log.read().decode())
    return [json.loads(line) for line, _ in heard[1:]], 1000 * np.diff([clock for _, clock in heard])


def by_http(port, files, mask):
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post(body):
        connection.request("POST", "/inspect", body, {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"})
        return json.load(connection.getresponse())

    return by_call(post, (form(image=file, mask=mask) for file in files))


def form(**files):
    head = '--{0}\r\nContent-Disposition: form-data; name="{1}"; filename="{2.name}"\r\n\r\n'.format
    parts = [head(BOUNDARY, name, file).encode() + file.read_bytes() for name, file in files.items() if file]
    return b"\r\n".join([*parts, f"--{BOUNDARY}--\r\n".encode()])


def is_serving(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cell(results, times):
    refused = sum(not was_inspected(result) for result in results)
    return f"{np.mean(times):.1f} ({np.percentile(times, 99):.1f})" + (f", {refused} not inspected" if refused else "")


def measure(bundle, source, folder):
    inspector, port = Inspector(bundle), free_port()
    inspector.warm()
    photos = [cv2.imread(str(file)) for file in spread(list_inputs([source])[0], PHOTOS)]

    def inspect_with(mask, frame):
        return {"status": inspector.inspect(frame, mask=mask).status}

    with EdgeRun(bundle, folder, serve={"port": port}) as server:
        server.until(lambda: is_serving(port))
        for size in SIZES:
            distinct = save_frames(folder, photos, size)
            mask = save_mask(folder / "mask.png", size) if inspector.past and not inspector.finds_defects else None
            inspect = partial(inspect_with, mask)
            count = int(np.clip(CELL_MS / by_call(inspect, distinct[:1] * 2)[1][0], FEWEST, MOST))
            files = list(itertools.islice(itertools.cycle(distinct), 1 + count))
            arrays = {file: cv2.imread(str(file)) for file in distinct}
            runs = [
                by_call(
                    partial(inspect_with, mask and cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE)), map(arrays.get, files)
                ),
                by_call(inspect, files),
                by_command(bundle, *files, *(["--mask", mask] if mask else [])),
                None if mask else by_command(bundle, "--camera", save_video(folder / "camera.avi", files, size)),
                by_http(port, files, mask),
            ]
            yield bundle.resolve().name, "{}×{}".format(*size), count, *(cell(*each) if each else "" for each in runs)


def main(*paths):
    rows = []
    for bundle, source in zip(paths[::2], paths[1::2], strict=True):
        with tempfile.TemporaryDirectory() as folder:
            rows += measure(bundle, source, Path(folder))
    print(processor_name())
    print_table(("Bundle", "Frame", "Frames", "Python, array", "Python, file", "Files", "Camera", "HTTP"), rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
