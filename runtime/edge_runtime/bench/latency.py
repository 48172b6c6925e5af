"""How long a frame takes, and what a cold start costs."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edge_galleries.bundle import open_bundle
from edge_galleries.errors import InputError
from edge_runtime.engines.choice import AUTO
from edge_runtime.inputs.listing import list_inputs
from edge_runtime.inspector import Inspector
from edge_runtime.machine import processor_name
from edge_runtime.results import Result

_WARM_UP, _COLD_FILES = 5, 20


@dataclass(frozen=True)
class LatencyFigures:
    bundle: str
    engine: str
    processor: str
    inputs: str
    frames: int
    mean_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float
    fps: float
    stages_ms: dict[str, float]
    startup_s: float
    peak_memory_mb: float | None  # None on Windows.
    not_inspected: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def measure_latency(
    bundle: Path,
    paths: Sequence[Path],
    frames: int,
    engine: str = AUTO,
    precision: str = AUTO,
    bit_depth: int | None = None,
) -> LatencyFigures:
    """One frame at a time, from its file to its result. Without `paths`, it uses the gallery's stored copies."""
    opened = open_bundle(bundle)
    gallery, view = opened.manifest.recognition, opened.manifest.view
    if not paths and (opened.manifest.roughness or view.region or view.tiles != (1, 1)):
        raise InputError("This bundle needs frames at the camera's own size, so name some images to time.")
    copies = [opened.root / photo.copy for photo in gallery.photos] if gallery else []
    files = [file for source in list_inputs(paths) for file in source] if paths else copies
    options = ["--bundle", str(bundle), "--engine", engine, "--precision", precision]
    options += ["--bit-depth", str(bit_depth)] if bit_depth else []
    # These come first, because a child's peak memory starts from its parent's. The first run fills the caches.
    _cold_run(options, files[:1])
    startup, memory = _cold_run(options, files[:_COLD_FILES])

    inspector = Inspector(bundle, engine=engine, precision=precision, bit_depth=bit_depth)
    inspector.warm()
    failures: list[str] = []
    timed = list(itertools.islice(_timed(inspector, files, failures), _WARM_UP, _WARM_UP + frames))
    times = np.array([milliseconds for milliseconds, _ in timed])
    p50, p95, p99 = np.percentile(times, (50, 95, 99)).tolist()
    return LatencyFigures(
        bundle=inspector.bundle.version,
        engine=" and ".join(f"{network} ({network.engine.describe()})" for network in inspector.networks),
        processor=processor_name(),
        inputs=f"{len(files)} file(s)" if paths else "the gallery's copies at working resolution",
        frames=len(times),
        mean_ms=float(times.mean()),
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        fps=1000 / float(times.mean()),
        stages_ms={
            stage: float(np.mean([each.stage_ms[stage] for _, each in timed])) for stage in timed[0][1].stage_ms
        },
        startup_s=startup,
        peak_memory_mb=memory,
        not_inspected=failures,
    )


def _timed(inspector: Inspector, files: list[Path], failures: list[str]) -> Iterator[tuple[float, Result]]:
    """Goes round the files for ever. One that cannot be inspected is dropped, and its reason added to `failures`."""
    while files:
        sound = []
        for file in files:
            start = time.perf_counter()
            result = inspector.inspect(file)
            if reason := result.reason or (result.roughness and result.roughness.reason):
                failures.append(reason)
            else:
                sound.append(file)
                yield 1000 * (time.perf_counter() - start), result
        files = sound
    raise InputError(f"No image could be inspected. {failures[0]}")


def _cold_run(options: list[str], files: list[Path]) -> tuple[float, float | None]:
    """Seconds from starting edge-run to its first result, and its peak memory in MB."""
    command = [sys.executable, "-m", "edge_runtime.commands.run", *options, "--", *map(str, files)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        process.stdout.readline()
        seconds = time.perf_counter() - start
        process.stdout.read()
        if sys.platform == "win32":
            return seconds, None
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
        return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6
