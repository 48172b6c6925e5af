"""From a folder of photos and a trained embedder to a bundle."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from edge_calibration.report import REPORT, Report, render_report
from edge_export.graphs import Source
from edge_export.models import store_model
from edge_export.precisions import Precisions
from edge_export.working_size import choose_working_size, working_sizes
from edge_galleries.atomic import write_whole
from edge_galleries.bundle import Bundle
from edge_galleries.cache import forget_unused
from edge_galleries.errors import InputError
from edge_galleries.manifest import Manifest, Patches, Precision, StoredPhoto, View
from edge_galleries.settings import Settings
from edge_galleries.writer import writing
from edge_runtime.embedding import EMBEDDER
from edge_runtime.engines.choice import AUTO, choose, usable_engines
from edge_runtime.gallery.fitting import divide, fit_gallery
from edge_runtime.gallery.intake import Intake
from edge_runtime.gallery.jitter import add_jitter
from edge_runtime.gallery.reporting import build_report
from edge_runtime.gallery.vectors import add_vectors
from edge_runtime.inputs.depth import gallery_depth
from edge_runtime.inputs.listing import list_photos
from edge_runtime.inspector import Inspector
from edge_runtime.machine import one_blas_thread


def export_bundle(
    source: Source,
    gallery: str | os.PathLike[str],
    out: str | os.PathLike[str] = "bundle",
    *,
    patches: Patches | None = None,
    precision: Precision | None = None,
    engine: str = AUTO,
    unknown_rate: float = Settings().unknown_rate,
    bit_depth: int | None = None,
) -> Report:
    """Writes a new version of the bundle `out`, and its report. If this fails, the old version stays whole."""
    if not 0 <= unknown_rate <= 0.5:
        raise InputError(f"--unknown-rate is a share from 0 to 0.5, such as 0.02 for 2%, and not {unknown_rate:g}.")
    usable_engines(engine)
    listed = list_photos(Path(gallery))
    with writing(Path(out)) as writer, one_blas_thread():
        intake = Intake(listed)
        bits = gallery_depth([original.photo.path for original in intake.originals], bit_depth)
        options = working_sizes(source, [original.size for original in intake.originals], patches)
        photos = intake.store(writer, options[0].shapes, bits)
        division = divide(writer, _marked(photos, source))
        size = choose_working_size(writer, source, options, intake.originals, photos, division, bits)
        if size != options[0]:
            photos = intake.store(writer, size.shapes, bits, all_or_none=True)

        fp32 = choose(writer, store_model(writer, source, size.patches, size.shapes))
        photos = add_jitter(fp32, add_vectors(writer, fp32, _marked(photos, source)), division)
        recognition, validation = fit_gallery(writer, photos, division, unknown_rate)
        model, variants = Precisions(writer, fp32, photos, division, validation).add(precision)
        if engine != AUTO:
            choose(writer, model, engine).load_all()  # If it cannot be built, the old version stays current.

        draft = Bundle(writer.root, Manifest(view=View(bits), models={EMBEDDER: model}, recognition=recognition))
        report = build_report(draft, division, validation, variants, intake, list(_notes(photos, source)))
        report = dataclasses.replace(report, manifest=writer.commit(draft.manifest).manifest)
        write_whole(writer.root / REPORT, render_report(report).encode())
    Inspector(out, engine=engine)  # Builds the indexes and the engine now, so that the first run starts at once.
    forget_unused()
    return report


def _marked(photos: list[StoredPhoto], source: Source) -> list[StoredPhoto]:
    """Marks those that the embedder learned. Where its checkpoint does not say, that is all but the val split."""
    if source.trained_on is not None:
        return [
            replace(photo, learned=photo.sha256 in source.trained_on, tuned=photo.sha256 in source.tuned_on)
            for photo in photos
        ]
    is_split = any(photo.split == "val" for photo in photos)
    return [replace(photo, learned=is_split and photo.split != "val") for photo in photos]


def _notes(photos: list[StoredPhoto], source: Source) -> Iterator[str]:
    yield from source.assumptions
    if source.trained_on is None and not any(photo.split == "val" for photo in photos):
        yield (
            "If the checkpoint was trained on these photos, the accuracy and the confidence are optimistic, and more "
            "known frames will be unknown. Put photos that it has not seen in a val split."
        )
