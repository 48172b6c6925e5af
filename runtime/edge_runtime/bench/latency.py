"""How long a frame takes, and what a cold start costs."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edge_galleries.bundle import Bundle, open_bundle
from edge_galleries.errors import InputError
from edge_runtime.defects.intake import png
from edge_runtime.defects.past import Past
from edge_runtime.engines.choice import AUTO
from edge_runtime.inputs.images import MIN_SIDE
from edge_runtime.inspector import Inspector
from edge_runtime.machine import processor_name
from edge_runtime.marking import Mask, list_marked
from edge_runtime.results import Result
from edge_runtime.sampling import spread

_WARM_UP, _COLD_FILES, _CROPS = 5, 20, 100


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
    mask: Path | None = None,
) -> LatencyFigures:
    """One frame at a time, from its file to its result. Without `paths`, it uses the bundle's own pictures."""
    opened = open_bundle(bundle)
    if mask and not paths:
        raise InputError("--mask marks the defects of images, so name those too.")
    options = ["--bundle", str(bundle), "--engine", engine, "--precision", precision, "--frames", str(_COLD_FILES)]
    options += ["--bit-depth", str(bit_depth)] if bit_depth else []
    options += ["--mask", str(mask)] if mask else []
    with tempfile.TemporaryDirectory() as folder:
        given, inputs = (list(paths), "") if paths else _own_pictures(opened, Path(folder))
        # These come first, because a child's peak memory starts from its parent's. The first run fills the caches.
        _cold_run([*options, "--frames", "1"], given[:1])
        startup, memory = _cold_run(options, given[:_COLD_FILES])

        inspector = Inspector(bundle, engine=engine, precision=precision, bit_depth=bit_depth)
        inspector.warm()
        if not paths and inspector.screen:
            inspector.screen.pass_all_on()
            inputs += ", each through both stages"
        files = [pair for source in list_marked(given, mask, bool(inspector.matcher)) for pair in source]
        failures: list[str] = []
        timed = list(itertools.islice(_timed(inspector, files, failures), _WARM_UP, _WARM_UP + frames))
    times = np.array([milliseconds for milliseconds, _ in timed])
    p50, p95, p99 = np.percentile(times, (50, 95, 99)).tolist()
    return LatencyFigures(
        bundle=inspector.bundle.version,
        engine=" and ".join(f"{network} ({network.engine.describe()})" for network in inspector.networks) or "no model",
        processor=processor_name(),
        inputs=inputs or f"{len(files)} file(s)",
        frames=len(times),
        mean_ms=float(times.mean()),
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        fps=1000 / float(times.mean()),
        stages_ms={
            stage: float(np.mean([each.stage_ms.get(stage, 0) for _, each in timed]))
            for stage in dict.fromkeys(stage for _, each in timed for stage in each.stage_ms)
        },
        startup_s=startup,
        peak_memory_mb=memory,
        not_inspected=failures,
    )


def _own_pictures(bundle: Bundle, folder: Path) -> tuple[list[Path], str]:
    """With what they are. The crops of defects are written into `folder`, with their masks and a table."""
    gallery, defects, view = bundle.manifest.recognition, bundle.manifest.defects, bundle.manifest.view
    if bundle.manifest.roughness or (gallery and (view.region or view.tiles != (1, 1))):
        raise InputError("This bundle needs frames at the camera's own size, so name some images to time.")
    if gallery or not defects:
        copies = [bundle.root / photo.copy for photo in gallery.photos] if gallery else []
        return copies, "the gallery's copies at working resolution"
    past, rows = Past(bundle, defects), ["path,mask"]
    for row in spread(range(defects.count), _CROPS):
        crop, mask = past.crop(row)
        if min(mask.shape) >= MIN_SIDE:
            (folder / f"{row}.png").write_bytes(png(crop))
            (folder / f"{row}-mask.png").write_bytes(png(255 * mask))
            rows.append(f"{row}.png,{row}-mask.png")
    (folder / "crops.csv").write_text("\n".join(rows))
    return [folder / "crops.csv"], "the stored crops of defects, with their masks"


def _timed(
    inspector: Inspector, files: Sequence[tuple[Path, Mask | None]], failures: list[str]
) -> Iterator[tuple[float, Result]]:
    """Goes round the files for ever. One that cannot be inspected is dropped, and its reason added to `failures`."""
    while files:
        sound = []
        for file, mask in files:
            start = time.perf_counter()
            result = inspector.inspect(file, mask=mask)
            if reason := result.reason or (result.roughness and result.roughness.reason):
                failures.append(reason)
            else:
                sound.append((file, mask))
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
