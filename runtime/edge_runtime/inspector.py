"""The pipeline from a frame to its result: `prepare` reads and resizes it, and `finish` takes it through each part."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.inputs.camera import Camera, CameraLostError
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inputs.images import ImageFile, check_frame, read_file
from edge_runtime.inputs.names import as_text
from edge_runtime.insight import Insight
from edge_runtime.job import Job
from edge_runtime.loaded import Loaded, PathLike
from edge_runtime.marking import NO_MASK, Mask, list_marked, marked_regions
from edge_runtime.prefetch import prefetch
from edge_runtime.results import Result
from edge_runtime.view import region_box, tile_boxes

Image = PathLike | bytes | np.ndarray


class Inspector(Loaded):
    """Inspects frames with one version of a bundle. Threads may share it.

    Raises InputError if it cannot start. After that, a frame that cannot be read gives a `not_inspected` result.
    With `explain`, results say why; with `pictures`, they are also drawn into that folder.
    """

    def inspect(self, frame: Image, source: str | None = None, *, mask: Mask | None = None) -> Result:
        """A file, its bytes, or an array as OpenCV gives it: BGR or grey, 8 or 16 bits. `mask` marks its defects."""
        return self.finish(self.prepare(frame, source, mask=mask))

    def examine(
        self, frame: np.ndarray, source: str, depth: BitDepth | None = None, number: int | None = None
    ) -> tuple[Result, Insight]:
        """As `inspect`, with what the result was made from."""
        job = self.prepare(frame, source, depth)
        job.frame = number
        return self.finish(job), job.insight

    def inspect_all(self, *paths: PathLike, mask: PathLike | None = None) -> Iterator[Result]:
        """Images, folders and tables, in order. It reads ahead, so it is faster than calling `inspect` on each."""
        listed = list_marked(paths, mask, bool(self.matcher))
        sources = [(pairs, self.new_depth(peers=[file for file, _ in pairs])) for pairs in listed]
        inputs = ((file, None, depth, masks) for pairs, depth in sources for file, masks in pairs)
        return map(self.finish, prefetch(lambda each: self.prepare(*each), inputs))

    def watch(self, camera: Camera) -> Iterator[Result]:
        """A result for each frame until the camera ends. If it fails, the last is `not_inspected`."""
        depth, number = self.new_depth(), 0
        try:
            for frame in camera:
                yield self.examine(frame, camera.name, depth, number)[0]
                number += 1
        except CameraLostError as error:
            yield self.finish(Job(camera.name, number, reason=str(error)))

    def prepare(
        self, frame: Image, source: str | None = None, depth: BitDepth | None = None, mask: Mask | None = None
    ) -> Job:
        """All that needs no engine: reading, cutting and resizing."""
        path = Path(frame) if isinstance(frame, str | os.PathLike) else None
        job, depth = Job(source or (as_text(path) if path else "frame")), depth or self._depth
        try:
            data = read_file(path) if path else frame
            image = ImageFile(data, str(path or job.source)) if isinstance(data, bytes) else data
            pixels, size = self._read(image)
            wide, pixels = pixels.dtype == np.uint16, depth.to_8_bits(pixels)
            job.bit_depth = depth.bits if wide else None
            if self.matcher:  # A JPEG that its decoder shrank is decoded again, but only if it has a defect.
                job.pixels = (lambda: pixels) if pixels.shape[:2] == size else cache(cast(ImageFile, image).decode)
            job.finished("read")
            if mask is not None:
                job.regions = marked_regions(mask, path, size, bool(self.matcher))
                job.finished("mask")
            elif not (self.surfaces or self.grader):
                raise InputError(NO_MASK)
            if self.surfaces:
                shapes = self.surfaces.network.model.shapes
                job.canvases = [Canvas.of(pixels, shapes, size, box) for box in tile_boxes(self.view, size)]
                job.finished("resize")
            if self.grader:
                job.windows = self.grader.prepare(pixels, region_box(self.view, size))
                job.finished("windows")
        except InputError as error:
            job.reason = str(error)
            job.finished("refuse")
        return job

    def _read(self, image: object) -> tuple[np.ndarray, Shape]:
        """The pixels, shrunk by the decoder where no part needs them all, and the frame's own size."""
        if not isinstance(image, ImageFile):
            pixels = check_frame(cast(np.ndarray, image))
            return pixels, (pixels.shape[0], pixels.shape[1])
        if self.grader or not self.surfaces:
            return image.decode(), image.size
        return decode_for(image, self.surfaces.network.model.shapes, tile_boxes(self.view, image.size)[0]), image.size

    def finish(self, job: Job) -> Result:
        """All that follows `prepare`."""
        blank = Result(source=job.source, frame=job.frame, status="ok", bundle=self.bundle.version, latency_ms=0)
        job.clock = time.perf_counter()
        try:
            result = self._answer(job, blank)
        except InputError as error:  # An engine's failure is one too.
            result = replace(blank, status="not_inspected", reason=str(error))
        return replace(result, latency_ms=round(sum(job.stage_ms.values()), 2), stage_ms=job.stage_ms)

    def _answer(self, job: Job, result: Result) -> Result:
        if job.reason:
            raise InputError(job.reason)
        if self.surfaces:
            result, job.insight = self.surfaces.answer(result, job.canvases, job.finished)
            job.finished("recognise")
        if self.grader:
            roughness = self.grader.grade(job.windows)
            result = replace(result, roughness=roughness)
            job.finished("grade")
            if roughness.reason and not self.surfaces and job.regions is None:  # Nothing else has an answer.
                result = replace(result, status="not_inspected", reason=roughness.reason)
        if self.matcher and self.finds_defects and job.regions is None:
            job.regions = self.matcher.find(job.insight.heats, job.pixels)
            job.finished("regions")
        if self.matcher and job.regions is not None:
            result = self.matcher.answer(result, job.regions, job.pixels)
            job.finished("match")
        return replace(result, bit_depth=job.bit_depth)
