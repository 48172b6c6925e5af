"""How soon edge-run reports an RTSP server that is killed or frozen, and how soon it has results again.

Usage: python benchmarks/line_outages.py BUNDLE [ROUNDS]

The time back counts from the server's start or thaw, so it includes the camera's own wait for a key frame.
"""

import sys
import tempfile
import time

from line_rig import EdgeRun, RtspServer, picture


def main(bundle, rounds=5):
    with (
        tempfile.TemporaryDirectory() as folder,
        RtspServer(folder, picture(bundle)) as server,
        EdgeRun(bundle, folder, cameras=server.url) as run,
    ):
        run.next_result(inspected=True)
        for name, harm, mend in (("Killed", server.kill, server.start), ("Frozen", server.freeze, server.thaw)):
            told, back = [], []
            for number in range(int(rounds)):
                time.sleep(2)
                for times, change, inspected in ((told, harm, False), (back, mend, True)):
                    began = time.monotonic()
                    change()
                    times.append(run.next_result(inspected)["heard"] - began)
                    time.sleep(0 if inspected else 1.3 * number)  # So that it returns at each phase of the retries.
            print(f"{name}: not_inspected within {max(told):.2f} s; results within {max(back):.2f} s of its return")


if __name__ == "__main__":
    main(*sys.argv[1:])
