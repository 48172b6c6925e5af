"""Kills add, publish and sync at random moments, and fills the disk under them. The bundle must stay whole.

    python benchmarks/crashes.py [--bundle BUNDLE] [--kills 50] [--fills 10] [--disk FOLDER]

Each run is the real command, in a process forked after the imports, so that no kill is wasted on them. Half of the
kills come after a random time, and half just before a random file operation, which reaches the briefest steps too.
A full disk is simulated, unless --disk names a small empty file system, such as a tmpfs, to fill. Not for Windows.
"""

import argparse
import errno
import importlib
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_galleries.bundle import Store, open_bundle
from edge_galleries.versions import versions
from edge_runtime.commands.gallery import app

TINY = Path(__file__).parent.parent / "tests/stored/format-1/bundle"
MOST_DISK_BYTES = 2 << 30
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")

ADD = ["add", "../photos/central", "--label", "central", "--bundle", "centre"]
PUBLISH = ["publish", "store", "--key", "../key", "--bundle", "centre", "--force"]
SYNC = ["sync", "store", "--trust", "../key.pub", "--bundle", "station"]
TEACH = ["add", "../photos/local", "--label", "local", "--bundle", "station"]
FOLLOW = ["sync", "store", "--trust", "../key.pub", "--bundle", "new-station"]

Fault = Callable[[int, bool], None]  # Called before each file operation, with its number and whether it needs room.


@dataclass
class Run:
    status: int
    seconds: float
    operations: int
    output: str


def run(folder: Path, arguments: list[str], fault: Fault = lambda *_: None, kill_after: float | None = None) -> Run:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as tally:
        started = time.perf_counter()
        if not (child := os.fork()):
            os._exit(_command(folder, arguments, fault, output.fileno(), tally.fileno()))
        if kill_after is not None:
            time.sleep(kill_after)
            os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        return Run(status, time.perf_counter() - started, os.fstat(tally.fileno()).st_size, output.read().decode())


def _command(folder: Path, arguments: list[str], fault: Fault, output: int, tally: int) -> int:
    def audit(event: str, details: tuple) -> None:
        creates = event == "open" and bool(details[2] & os.O_CREAT)
        if (creates or event in CHANGES) and not str(details[0]).startswith(os.environ["SURFACE_EDGE_CACHE"]):
            os.write(tally, b".")
            fault(next(numbers), creates)

    numbers = itertools.count()
    os.chdir(folder), os.dup2(output, 1), os.dup2(output, 2), sys.addaudithook(audit)
    try:
        app(arguments)
    except SystemExit as end:
        return int(end.code or 0)
    except BaseException:
        traceback.print_exc()
    return 1


def must(folder: Path, arguments: list[str]) -> Run:
    done = run(folder, arguments)
    assert done.status == 0, f"{arguments}: {done.output}"
    return done


def gallery(folder: Path, arguments: list[str]) -> list[tuple[str, str]]:
    """The photos of the bundle that a command changes, or of a new station that follows its store."""
    if arguments is PUBLISH:
        must(folder, FOLLOW)
    root = folder / (FOLLOW if arguments is PUBLISH else arguments)[-1]
    for version in versions(root):  # The way back must be whole too.
        for name in version.manifest.files():
            Store(root).read(name)
    photos = sorted((photo.label, photo.sha256) for photo in open_bundle(root).manifest.recognition.photos)
    if arguments is PUBLISH:
        shutil.rmtree(root)
    return photos


def kill_at(operation: int) -> Fault:
    return lambda number, _: os.kill(os.getpid(), signal.SIGKILL) if number == operation else None


def full_from(operation: int) -> Fault:
    def fault(number: int, needs_room: bool) -> None:
        if needs_room and number >= operation:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return fault


def trials(start: Path, arguments: list[str], options: argparse.Namespace, rng: random.Random) -> Counter[str]:
    """Leaves `start` as the command leaves it."""
    trial, ballast, counts = start.with_name("trial"), start.with_name("ballast"), Counter[str]()
    old, free = gallery(start, arguments), shutil.disk_usage(shutil.copytree(start, trial)).free
    clean = must(trial, arguments)
    growth, new = free - shutil.disk_usage(trial).free, gallery(trial, arguments)
    assert new != old
    while (number := counts.total()) < options.kills + options.fills:
        shutil.rmtree(trial), shutil.copytree(start, trial)
        killing, operation = number < options.kills, rng.randrange(clean.operations)
        if killing and number % 2:
            done = run(trial, arguments, kill_after=rng.uniform(0, clean.seconds))
        elif killing or not options.disk:
            done = run(trial, arguments, (kill_at if killing else full_from)(operation))
        else:
            ballast.write_bytes(bytes(shutil.disk_usage(trial).free - rng.randrange(growth)))
            done = run(trial, arguments)
            ballast.unlink()
        if killing and done.status == 0:
            continue  # The kill came too late to count.
        said = killing or done.status == 0 or (done.status == 2 and "space" in done.output)
        assert said, f"{arguments[0]}, trial {number}: {done.output}"
        found = gallery(trial, arguments)
        assert found in (old, new), f"{arguments[0]}, trial {number}: neither version"
        assert found == new or done.status, f"{arguments[0]}, trial {number}: it claimed a change that it did not make"
        must(trial, arguments)
        assert gallery(trial, arguments) == new, f"{arguments[0]}, trial {number}: a second try did not finish it"
        what = "killed" if killing else "full disk"
        counts[f"{what}, {'fitted' if done.status == 0 else 'old' if found == old else 'new'}"] += 1
    shutil.rmtree(start), trial.rename(start)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=TINY)
    parser.add_argument("--kills", type=int, default=50, help="for each command")
    parser.add_argument("--fills", type=int, default=10, help="for each command")
    parser.add_argument("--disk", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.disk and shutil.disk_usage(options.disk).total > MOST_DISK_BYTES:
        parser.error("--disk will be filled, so it must be a file system of its own, of at most 2 GiB.")
    for name in ("galleries.sharing.publish", "galleries.sharing.sync", "runtime.gallery.editing"):
        importlib.import_module(f"edge_{name}")
    rng, pixels = random.Random(options.seed), np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory(dir=options.disk) as work, tempfile.TemporaryDirectory() as cache:
        os.environ["SURFACE_EDGE_CACHE"] = cache
        for label, number in itertools.product(("central", "local"), range(3)):
            (folder := Path(work, "photos", label)).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"{number}.png"), pixels.integers(0, 256, (32, 32, 3), np.uint8))
        start = shutil.copytree(options.bundle, Path(work, "start/centre")).parent
        for arguments in (["keygen", "../key"], PUBLISH, SYNC, TEACH):  # So the sync that is killed has a replay.
            must(start, arguments)
        for arguments in (ADD, PUBLISH, SYNC):
            counts = trials(start, arguments, options, rng)
            print(f"{arguments[0]}: always whole.", *(f"{what}: {count}." for what, count in sorted(counts.items())))
            sys.stdout.flush()  # Or the next child would print it too.


if __name__ == "__main__":
    main()
