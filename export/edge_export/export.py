"""From photos and trained models to a bundle."""

import dataclasses
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edge_calibration.report import REPORT, Report, render_report
from edge_export.budget import within_budget
from edge_export.defects import export_defects, read_annotated
from edge_export.gallery import export_gallery
from edge_export.graphs import Source
from edge_export.roughness.checkpoint import TrainedGrader, load_grader
from edge_export.roughness.export import export_grader
from edge_export.sources import load_source
from edge_export.timing import Frame, time_frames
from edge_galleries.atomic import write_whole
from edge_galleries.cache import forget_unused
from edge_galleries.defect_settings import Distance
from edge_galleries.errors import InputError
from edge_galleries.manifest import Manifest, Patches, Precision, View
from edge_galleries.settings import AnomalySetting, Settings
from edge_galleries.writer import Writer, writing
from edge_runtime.defects.replay import plan_defects
from edge_runtime.engines.choice import AUTO, choose, usable_engines
from edge_runtime.gallery.replay import plan_replay
from edge_runtime.inputs.annotations import Annotated, list_annotated
from edge_runtime.inputs.listing import Photo, list_photos
from edge_runtime.inspector import Inspector
from edge_runtime.machine import one_blas_thread, processor_name
from edge_runtime.view import describe

PathLike = str | os.PathLike[str]
_TIMED_FRAMES, _TIMED_SECONDS = 100, 1.5


def export_bundle(
    source: Source | None = None,
    gallery: PathLike | None = None,
    out: PathLike = "bundle",
    *,
    roughness: PathLike | None = None,
    defects: PathLike | None = None,
    plain: Distance | None = None,
    good: Sequence[str] = (),
    false_alarms: float = AnomalySetting().false_alarms,
    view: View = View(),
    patches: Patches | None = None,
    precision: Precision | None = None,
    engine: str = AUTO,
    unknown_rate: float = Settings().unknown_rate,
    bit_depth: int | None = None,
    edits: bool = True,
    cascade: bool | None = None,
    budget_ms: float | None = None,
) -> Report:
    """Writes a new version of the bundle `out`, and its report. If this fails, the old version stays whole.

    With `edits`, what edge-gallery added to and removed from `out` is replayed, and the report's notes say what.
    """
    if gallery is None and roughness is None and defects is None:
        raise InputError("Give --gallery, --roughness, --defects or several. See edge-export --help.")
    if plain and defects is None:
        raise InputError("--plain says how defects are matched, so it needs --defects.")
    if good and gallery is None:
        raise InputError("--good names a label of the gallery, so it needs --gallery.")
    if not 0 < false_alarms <= 0.5:
        raise InputError(
            f"--false-alarms is a share over 0 and up to 0.5, such as 0.02 for 2%, and not {false_alarms:g}."
        )
    if not 0 <= unknown_rate <= 0.5:
        raise InputError(f"--unknown-rate is a share from 0 to 0.5, such as 0.02 for 2%, and not {unknown_rate:g}.")
    if gallery is None and (cascade or budget_ms is not None):
        raise InputError(
            f"{'--cascade' if cascade else '--budget-ms'} chooses how to recognise, so it needs --gallery."
        )
    if budget_ms is not None and not 0 < budget_ms < math.inf:
        raise InputError(f"--budget-ms is a time over 0, in milliseconds, and not {budget_ms:g}.")
    if budget_ms:
        cascade = bool(cascade)  # A first stage makes the slowest frames slower, and none more accurate.
    usable_engines(engine)
    listed = [] if gallery is None else list_photos(Path(gallery))
    annotated = None if defects is None else list_annotated(Path(defects))
    trained = None if roughness is None else load_grader(roughness)
    view = replace(view, bit_depth=view.bit_depth if bit_depth is None else bit_depth)
    if trained:
        view = _shared_view(view, trained)

    def drafted(writer: Writer, source: Source | None, view: View) -> tuple[Report, list[str]]:
        """A report whose manifest is the whole draft, and what became of the edits."""
        logged = edited.edits if (edited := writer.edited()) else ()
        wanted = logged if edits else ()
        marked = read_annotated(writer, annotated, listed, view)  # First, since a wrong mask stops the export.
        view = replace(view, bit_depth=marked.bits or view.bit_depth)
        if listed:
            source = source or load_source()
            report, replayed = export_gallery(
                writer, source, listed, view, patches, precision, unknown_rate, wanted, good, false_alarms, cascade
            )
        else:
            waiting = plan_replay(writer, wanted, {}, view)
            report = Report(Manifest(view=view, models={}, edits=tuple(waiting.edits)), processor_name())
            replayed = waiting.warnings
        plan = plan_defects(writer, wanted, marked.chunks, alone=not (listed or trained))
        draft = report.manifest
        view = plan.view(replace(draft.view, bit_depth=draft.view.bit_depth or marked.bits))
        report = dataclasses.replace(
            report,
            manifest=replace(draft, view=view, edits=(*draft.edits, *plan.edits)),
            notes=[*report.notes, *marked.notes],
            left_out=[*report.left_out, *marked.left_out],
        )
        if plan.chunks:
            own = (source or load_source()) if annotated and not (listed or plain) else None
            report = export_defects(writer, report, plan.chunks, plain or "auto", own, patches, precision)
        replayed = [*replayed, *plan.done, *plan.warnings]
        if logged and not edits:
            replayed = [
                f"{len(logged)} edit(s) were discarded. edge-gallery rollback returns to the version with them."
            ]
        draft = report.manifest
        if trained:
            model, grading, graded = export_grader(writer, trained, precision, insist=not draft.models)
            models, view = {**draft.models, grading.model: model}, _shared_view(draft.view, trained)
            draft = replace(draft, view=view, models=models, roughness=grading)
            report = dataclasses.replace(report, roughness=graded)
        return dataclasses.replace(report, manifest=draft), replayed

    frames = _frames(listed, annotated or ())
    with writing(Path(out)) as writer, one_blas_thread():
        if budget_ms:
            own = source or load_source()
            patches = patches or own.modes[0]
            around = partial(drafted, writer, view=view)
            best = within_budget(budget_ms, writer, own, patches, around, frames, engine, finds_defects=bool(good))
            report, replayed = best.report, best.replayed
        else:
            report, replayed = drafted(writer, source, view)
        draft = report.manifest
        if engine != AUTO:
            for model in draft.models.values():
                choose(writer, model, engine).load_all()  # If it cannot be built, the old version stays current.
        notes = [*report.notes, *_dropped(writer.previous, draft)]
        report = dataclasses.replace(report, manifest=writer.commit(draft).manifest, notes=notes)
        write_whole(writer.root / REPORT, render_report(report).encode())
    inspector = Inspector(out, engine=engine)  # Builds the indexes and the engines now, so that a run starts at once.
    if listed and not budget_ms and (timing := time_frames(inspector, frames, _TIMED_FRAMES, _TIMED_SECONDS)):
        replayed = [*replayed, f"From a file to its result on this machine: {timing}, over {timing.frames} frames."]
    forget_unused()
    # These name what was removed, so they stay out of the report's file.
    return dataclasses.replace(report, notes=[*report.notes, *replayed])


def _frames(listed: Sequence[Photo], annotated: Sequence[Annotated]) -> list[Frame]:
    """What to time a bundle on. Annotated photos go with their masks, so that matching their defects counts."""

    def with_mask(each: Annotated) -> Frame:
        return each.photo.path, lambda _, size: each.regions(size)

    return [*((photo.path, None) for photo in listed), *map(with_mask, annotated)]


def _shared_view(view: View, trained: TrainedGrader) -> View:
    """One frame serves both parts, so both must have seen their photos in the same way."""
    own, side = trained.view, trained.settings.window
    if own.region and own.region != view.region:
        raise InputError(
            f"The roughness model was trained with {describe(own)}, and this export has {describe(view)}. Give both "
            "the same --config."
        )
    if view.region and min(view.region[2:]) < side:
        raise InputError(f"The region is smaller than the roughness model's windows, which are {side} pixels a side.")
    for name, fact in (("bit_depth", "bit depth"), ("frame", "size")):
        if None not in (pair := (getattr(own, name), getattr(view, name))) and pair[0] != pair[1]:
            raise InputError(f"The roughness photos had the {fact} {pair[0]}, and this export has {pair[1]}.")
    return replace(view, bit_depth=view.bit_depth or own.bit_depth, frame=view.frame or own.frame)


def _dropped(previous: Manifest | None, draft: Manifest) -> list[str]:
    options = {"recognition": "--gallery", "roughness": "--roughness", "defects": "--defects"}
    notes = [
        f"The version before had {part}, and this one has none. To keep both, export with {option} too."
        for part, option in options.items()
        if previous and getattr(previous, part) and not getattr(draft, part)
    ]
    if (
        previous
        and previous.recognition
        and previous.recognition.good
        and draft.recognition
        and not draft.recognition.good
    ):
        notes.append("The version before found defects without a mask, and this one does not. To do so, give --good.")
    # What is left of a store is then only what was taught.
    if previous and previous.defects and draft.defects and draft.defects.count < previous.defects.count:
        notes.append(
            f"The version before had {previous.defects.count} defects, and this one has {draft.defects.count}."
        )
    return notes
