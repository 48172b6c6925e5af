"""How old edge-run's results are when the camera is faster than the inference.

Usage: python benchmarks/line_age.py BUNDLE [SECONDS] [FPS]

Each frame carries the time at which it was drawn. A recipe fails them all, so a sample is saved as rejects, and their
age is taken from the drawing to the result's line on standard output. The stream's own delay is a bare reader's.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from line_rig import EdgeRun, RtspServer, age_of, open_capture, picture, was_inspected


def stream_delay(url, fps):
    capture = open_capture(url)
    ages = [age_of(capture.read()[1]) for _ in range(5 * fps)]
    capture.release()
    return 1000 * np.median(ages[-2 * fps :])


def main(bundle, seconds=120, fps=100):
    settings = {"recipes": {"none": {"least_confidence": 1}}, "outputs": {"rejects": {"format": "png"}}}
    with tempfile.TemporaryDirectory() as folder, RtspServer(folder, picture(bundle, (320, 240)), int(fps)) as server:
        delay = stream_delay(server.url, int(fps))
        with EdgeRun(bundle, folder, cameras=server.url, **settings) as run:
            run.next_result(inspected=True)
            time.sleep(float(seconds))
        results, ages = {each["frame"]: each for each in run.results if was_inspected(each)}, []
        for path in sorted(Path(folder).glob("rejects/*.png")):
            if result := results.get(json.loads(path.with_suffix(".json").read_text())["frame"]):
                pixels = cv2.imread(str(path))
                ages.append(1000 * (age_of(pixels) - (time.monotonic() - result["heard"])))
    inference, stated = (np.array([each[key] for each in results.values()]) for key in ("latency_ms", "age_ms"))
    dropped = sum(each["dropped"] for each in results.values())
    print(f"{len(results)} results, {dropped} frames dropped, {len(run.results) - len(results)} not inspected")
    print(
        f"Inference {np.median(inference):.1f} ms, stream {delay:.1f} ms: limit {2 * np.median(inference) + delay:.1f}"
    )
    for name, values in (("From the drawing", np.array(ages)), ("age_ms", stated)):
        first, *_, last = map(np.median, np.array_split(values, 4))
        spread = "median {:.1f}, 99% {:.1f}, maximum {:.1f} ms".format(*np.percentile(values, [50, 99, 100]))
        print(f"{name}, of {len(values)}: {spread}; first quarter {first:.1f}, last quarter {last:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
