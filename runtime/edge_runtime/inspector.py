"""The pipeline from a frame to its result."""

import copy
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from edge_galleries.bundle import Bundle, Store, open_bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import Box, Grading, Recognition, Shape, View
from edge_runtime.canvas import Canvas, decode_for
from edge_runtime.cascade import unsure
from edge_runtime.engines.choice import AUTO
from edge_runtime.engines.network import Network
from edge_runtime.engines.untimed import load_like
from edge_runtime.inputs.camera import Camera, CameraLostError
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.inputs.images import ImageFile, check_frame, read_file
from edge_runtime.inputs.names import as_text
from edge_runtime.insight import Insight
from edge_runtime.job import Job
from edge_runtime.marking import NO_MASK, Mask, list_marked, marked_regions
from edge_runtime.prefetch import prefetch
from edge_runtime.recognition import Surfaces
from edge_runtime.results import Result
from edge_runtime.roughness.grader import Grader
from edge_runtime.view import describe, region_box, tile_boxes

if TYPE_CHECKING:  # The code for defects is loaded only where a bundle needs it, so that the others start sooner.
    from edge_runtime.defects.matching import Matcher

PathLike = str | os.PathLike[str]
Image = PathLike | bytes | np.ndarray


class Inspector:
    """Inspects frames with one version of a bundle. Threads may share it.

    Raises InputError if it cannot start. After that, a frame that cannot be read gives a `not_inspected` result.
    With `explain`, results say why; with `pictures`, they are also drawn into that folder.
    """

    def __init__(
        self,
        bundle: PathLike | Bundle = "bundle",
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
        self.top_k, self._engine, self._precision, self._bit_depth = top_k, engine, precision, bit_depth
        self._explain, self._pictures = explain, pictures
        self._load(bundle if isinstance(bundle, Bundle) else open_bundle(bundle), None)

    def successor(self) -> "Inspector":
        """One with the same options for the bundle's current version, loaded and tested. This one goes on working.

        The two share the engines of a model that has not changed.
        """
        new = copy.copy(self)
        new._load(open_bundle(self.bundle.root), self)
        new.warm()
        if new.surfaces:
            new.surfaces.self_test(new.bundle)
        if new.matcher:
            new.matcher.self_test()
        return new

    def _load(self, bundle: Bundle, before: "Inspector | None") -> None:
        self.bundle, manifest = bundle, bundle.manifest
        gallery, grading, self.view = manifest.recognition, manifest.roughness, manifest.view
        self.labels = gallery.labels if gallery else ()
        self.grades = grading.settings.grades.names if grading else ()  # From smooth to rough.
        self.gives_ra = bool(grading and grading.settings.grades.limits)
        self.finds_defects = bool(gallery and gallery.good)  # Without a mask.
        self.new_depth = partial(BitDepth, self._bit_depth, at_least=self.view.bit_depth)
        self._depth = self.new_depth()
        self.surfaces: Surfaces | None = self._load_surfaces(gallery, before) if gallery else None
        self.grader: Grader | None = self._load_grader(grading, before) if grading else None
        self.matcher: Matcher | None = self._load_matcher(before) if manifest.defects or self.finds_defects else None
        self.past = self.matcher.past if self.matcher else None
        screen = self.surfaces.screen if self.surfaces else None
        networks = (part.network for part in (self.surfaces, screen, self.matcher, self.grader) if part)
        self.networks: list[Network] = list(dict.fromkeys(filter(None, networks)))
        for network in self.networks:
            network.store = Store(bundle.root)  # It may outlive this version, whose files a Bundle keeps from pruning.

    def _load_surfaces(self, gallery: Recognition, before: "Inspector | None") -> Surfaces:
        load = partial(Surfaces, self.bundle, gallery, top_k=self.top_k, explain=self._explain, pictures=self._pictures)
        if not (before and before.networks):
            return load(self._engine, self._precision)
        model, running = self.bundle.manifest.models[gallery.model], before.networks[0]
        if before.surfaces and running.model == model:
            return load(self._engine, self._precision, network=running, before=before.surfaces.screen)
        return load_like(running, model, self._engine, self._precision, load)

    def _load_grader(self, grading: Grading, before: "Inspector | None") -> Grader:
        model, precision = self.bundle.manifest.models[grading.model], self._precision
        if len(self.bundle.manifest.models) > 1 and precision not in model.precisions:
            precision = AUTO  # MTFE-Net seldom passes the gate in INT8, and that must not stop the embedder.
        if not (before and before.networks):
            return Grader(self.bundle, grading, self._engine, precision)
        old = before.grader
        if old and (old.grading, old.network.model, before.view.region) == (grading, model, self.view.region):
            return old
        return load_like(before.networks[-1], model, self._engine, precision, partial(Grader, self.bundle, grading))

    def _load_matcher(self, before: "Inspector | None") -> "Matcher":
        from edge_runtime.defects.loading import load_embedder
        from edge_runtime.defects.matching import Matcher
        from edge_runtime.defects.past import Past

        past = Past(self.bundle, defects) if (defects := self.bundle.manifest.defects) else None
        loaded = [*([self.surfaces.network] if self.surfaces else []), *(before.networks if before else [])]
        network = load_embedder(self.bundle, past, loaded, self._engine, self._precision) if past else None
        return Matcher(past, network, self.top_k, self._pictures)

    def require_view(self, region: Box | None, tiles: Shape | None) -> None:
        """Refuses a line.yaml that would see frames in another way than the bundle saw its photos."""
        tiles = tiles or (1, 1)
        if (region, tiles) != (self.view.region, self.view.tiles):
            raise InputError(
                f"The line has {describe(View(region=region, tiles=tiles))}, but the bundle was exported with "
                f"{describe(self.view)}. Export it again with the same --config."
            )

    def warm(self) -> None:
        """Loads the graph of every shape now, so that no frame waits for one."""
        for network in self.networks:
            network.load_all()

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
            if guesses := self.surfaces.guess(job.canvases):
                job.finished("first_stage")
            features = self.surfaces.embed(unsure(job.canvases, guesses))
            job.finished("embed")
            result, job.insight = self.surfaces.answer(result, job.canvases, features, guesses)
            job.finished("recognise")
        if self.grader:
            result = replace(result, roughness=(roughness := self.grader.grade(job.windows)))
            job.finished("grade")
            if roughness.reason and not self.surfaces and job.regions is None:
                result = replace(result, status="not_inspected", reason=roughness.reason)
        if self.matcher and (job.regions is not None or self.finds_defects):
            if job.regions is None:
                job.regions = self.matcher.find(job.insight.heats, job.pixels)
                job.finished("regions")
            result = self.matcher.answer(result, job.regions, job.pixels)
            job.finished("match")
        return replace(result, bit_depth=job.bit_depth)
