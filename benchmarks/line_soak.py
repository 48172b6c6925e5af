"""The memory of edge-run over many frames, with an RTSP camera, every output and an open live view.

Usage: python benchmarks/line_soak.py BUNDLE [FRAMES] [FPS]

Every frame fails its recipe, so images are saved too. The first tenth of the frames is the warm-up.
"""

import sys
import tempfile
from pathlib import Path

from line_rig import Broker, EdgeRun, RtspServer, every_output, picture, was_inspected


def main(bundle, frames=50_000, fps=60):
    recipes, totals = {"none": {"least_confidence": 1}}, []
    with (
        tempfile.TemporaryDirectory() as folder,
        RtspServer(folder, picture(bundle), int(fps)) as server,
        Broker(Path(folder) / "broker") as broker,
        EdgeRun(bundle, folder, cameras=server.url, recipes=recipes, **every_output(broker)) as run,
        run.viewed(),
    ):
        for tenth in range(1, 11):
            count = int(frames) * tenth // 10
            run.until(lambda count=count: len(run.results) >= count, 3600)
            station, cameras = run.megabytes()
            totals.append(station + cameras)
            print(f"{count:7} frames: station {station:.1f} MB, camera's process {cameras:.1f} MB", flush=True)
    missed = sum(not was_inspected(each) for each in run.results)
    print(f"Growth after warm-up: {totals[-1] / totals[0] - 1:.2%}, and {max(totals) / totals[0] - 1:.2%} at most")
    print(f"{missed} of {len(run.results)} frames were not inspected")


if __name__ == "__main__":
    main(*sys.argv[1:])
