"""The pipeline from a frame to its result."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from edge_calibration.features import Features
from edge_calibration.recogniser import Answers
from edge_galleries.bundle import open_bundle
from edge_galleries.errors import InputError
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.embedding import canvas_features
from edge_runtime.engines.choice import AUTO, announce, choose
from edge_runtime.engines.contract import EngineError
from edge_runtime.explain import Explainer, NearPatch
from edge_runtime.gallery.gating import DeviceGate
from edge_runtime.gallery.loading import load_recogniser
from edge_runtime.inputs.camera import Camera, CameraLostError
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inputs.images import ImageFile, check_frame, read_file
from edge_runtime.inputs.listing import list_inputs
from edge_runtime.inputs.names import as_text
from edge_runtime.machine import one_blas_thread
from edge_runtime.prefetch import prefetch
from edge_runtime.results import Result, top_candidates

PathLike = str | os.PathLike[str]
Image = PathLike | bytes | np.ndarray
Nearest = Callable[[], list[NearPatch]]


@dataclass
class Job:
    """A frame on its way through the pipeline. Without a canvas, `reason` says what went wrong."""

    source: str
    frame: int | None = None
    canvas: Canvas | None = None
    reason: str | None = None
    bit_depth: int | None = None
    nearest: Nearest = list
    stage_ms: dict[str, float] = field(default_factory=dict)
    clock: float = field(default_factory=time.perf_counter)

    def finished(self, stage: str) -> None:
        started, self.clock = self.clock, time.perf_counter()
        self.stage_ms[stage] = 1000 * (self.clock - started)


class Inspector:
    """Inspects frames with one version of a bundle. Threads may share it.

    Raises InputError if it cannot start. After that, a frame that cannot be read gives a `not_inspected` result.
    With `explain`, results say why; with `pictures`, they are also drawn into that folder.
    """

    def __init__(
        self,
        bundle: PathLike = "bundle",
        *,
        top_k: int = 5,
        engine: str = AUTO,
        precision: str = AUTO,
        bit_depth: int | None = None,
        explain: bool = False,
        pictures: PathLike | None = None,
    ) -> None:
        if top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        self.bundle, self.top_k = open_bundle(bundle), top_k
        manifest = self.bundle.manifest
        self.labels = manifest.recognition.labels
        self.grades: tuple[str, ...] = ()
        self.gives_ra = False
        self.new_depth = partial(BitDepth, bit_depth, at_least=manifest.view.bit_depth)
        self._depth = self.new_depth()
        model = manifest.models[manifest.recognition.model]
        self.network = choose(self.bundle, model, engine, precision, DeviceGate(self.bundle))
        announce(self.network, engine)
        self.recogniser = load_recogniser(self.bundle)
        self._searching = threading.Lock()
        self._explainer = Explainer(self.bundle, self.recogniser, top_k, pictures)
        self._explains = bool(explain or pictures)

    def inspect(self, frame: Image, source: str | None = None) -> Result:
        """A file, its bytes, or an array as OpenCV gives it: BGR or grey, 8 or 16 bits."""
        return self._finish(self.prepare(frame, source))

    def examine(self, frame: np.ndarray, source: str, depth: BitDepth | None = None) -> tuple[Result, Nearest]:
        """As `inspect`, with a function that finds the nearest gallery patches, should anybody want to see them."""
        job = self.prepare(frame, source, depth)
        return self._finish(job), job.nearest

    def inspect_all(self, *paths: PathLike) -> Iterator[Result]:
        """Images, folders and tables, in order. It reads ahead, so it is faster than calling `inspect` on each."""
        sources = [(files, self.new_depth(peers=files)) for files in list_inputs([Path(path) for path in paths])]
        inputs = ((file, depth) for files, depth in sources for file in files)
        return map(self._finish, prefetch(lambda each: self.prepare(each[0], depth=each[1]), inputs))

    def watch(self, camera: Camera) -> Iterator[Result]:
        """A result for each frame until the camera ends. If it fails, the last is `not_inspected`."""
        depth, number = self.new_depth(), 0
        try:
            for frame in camera:
                yield self._finish(replace(self.prepare(frame, camera.name, depth), frame=number))
                number += 1
        except CameraLostError as error:
            yield self._finish(Job(camera.name, number, reason=str(error)))

    def prepare(self, frame: Image, source: str | None = None, depth: BitDepth | None = None) -> Job:
        """Reads a frame and brings it to working resolution."""
        path = Path(frame) if isinstance(frame, str | os.PathLike) else None
        job, depth = Job(source or (as_text(path) if path else "frame")), depth or self._depth
        shapes = self.network.model.shapes
        try:
            data = read_file(path) if path else frame
            file = ImageFile(data, str(path or job.source)) if isinstance(data, bytes) else None
            pixels = decode_for(file, shapes) if file else check_frame(cast(np.ndarray, frame))
            job.finished("read")
            job.canvas = Canvas.of(depth.to_8_bits(pixels), shapes, file.size if file else None)
            job.bit_depth = depth.bits if pixels.dtype == np.uint16 else None
        except InputError as error:
            job.reason = str(error)
        job.finished("resize")
        return job

    def recognise(self, features: list[Features]) -> Answers:
        with self._searching, one_blas_thread():  # Two threads could otherwise restore each other's limit.
            return self.recogniser.recognise(features)

    def _finish(self, job: Job) -> Result:
        result = partial(Result, source=job.source, frame=job.frame, bundle=self.bundle.version, stage_ms=job.stage_ms)
        if job.canvas is None:
            return result(status="not_inspected", reason=job.reason, latency_ms=round(sum(job.stage_ms.values()), 2))
        job.clock = time.perf_counter()
        try:
            features = canvas_features(self.network, job.canvas)
        except EngineError as error:
            return self._finish(replace(job, canvas=None, reason=str(error)))
        job.finished("embed")
        answers = self.recognise([features])
        top_k = top_candidates(answers.scores[0], self.labels, self.top_k)
        job.finished("recognise")
        job.nearest = partial(self._explainer.nearest, job.canvas, features)
        answer = result(
            status="unknown" if answers.unknown[0] else "ok",
            top_k=top_k,
            confidence=round(float(answers.confidence[0]), 6),
            novelty=round(float(answers.novelty[0]), 4),
            bit_depth=job.bit_depth,
            latency_ms=round(sum(job.stage_ms.values()), 2),
        )
        return self._explainer.explain(answer, job.canvas, features, answers) if self._explains else answer
