"""Putting past defects into a bundle, with an embedder of their own where no gallery brings one."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edge_calibration.report import DefectReport, Report, VariantRow
from edge_export.graphs import Source
from edge_export.models import store_model
from edge_export.precisions import Precisions
from edge_export.working_size import working_sizes
from edge_galleries.arrays import Arrays
from edge_galleries.defect_settings import Method
from edge_galleries.errors import InputError
from edge_galleries.manifest import DefectChunk, Manifest, Patches, Precision, View
from edge_galleries.writer import Writer
from edge_runtime.canvas import Canvas
from edge_runtime.defects.gating import LooksExam
from edge_runtime.defects.intake import DefectIntake
from edge_runtime.defects.looks import MOST_SIDE
from edge_runtime.defects.past import Past
from edge_runtime.defects.stocking import fit_store, restocked, score_store, with_looks
from edge_runtime.embedding import EMBEDDER
from edge_runtime.engines.choice import choose
from edge_runtime.engines.network import Network
from edge_runtime.inputs.annotations import Annotated
from edge_runtime.inputs.depth import gallery_depth
from edge_runtime.inputs.images import is_16_bit
from edge_runtime.inputs.listing import Photo
from edge_runtime.inputs.names import natural_key
from edge_runtime.sampling import spread
from edge_runtime.shapes import shape_with_area

_CALIBRATION_INPUTS = {"pooled": 48, "crops": 3}
_LEAST_SIDE, _LEAST_CELLS = 196, 8


@dataclass(frozen=True)
class Marked:
    """What was read from annotated photos."""

    chunks: Sequence[DefectChunk] = ()
    bits: int | None = None
    notes: Sequence[str] = ()
    left_out: Sequence[str] = ()


def read_annotated(writer: Writer, listed: Sequence[Annotated] | None, gallery: Sequence[Photo], view: View) -> Marked:
    """One frame serves every part, so the depth of 16-bit photos is settled with the gallery's."""
    if listed is None:
        return Marked()
    wide = [each.photo.path for each in listed if is_16_bit(each.photo.path)]
    bits = gallery_depth([*wide, *(photo.path for photo in gallery)], view.bit_depth) if wide else None
    intake = DefectIntake(writer, bits)
    if not (chunks := intake.store(listed)):
        raise InputError(
            " ".join(["No region is marked in --defects, so there is no defect to store.", *intake.left_out[:1]])
        )
    return Marked(chunks, bits, intake.notes, intake.left_out)


def export_defects(
    writer: Writer,
    report: Report,
    chunks: Sequence[DefectChunk],
    method: Method,
    source: Source | None,
    patches: Patches | None,
    precision: Precision | None,
) -> Report:
    """The report, with a store of these chunks in its draft. `source` is for a store that no gallery has embedded."""
    if source:
        draft, variants = _with_embedder(writer, report.manifest, chunks, source, patches, precision)
    else:
        draft, variants = restocked(writer, report.manifest, chunks, method), []
    if not (store := draft.defects):
        return report
    counts = dict(zip(store.labels, np.bincount(Past(writer, store).classes).tolist(), strict=True))
    counts = {label: counts[label] for label in sorted(counts, key=natural_key)}
    plain = score_store(writer, store, "manhattan") if store.settings.method == "auto" else None
    own = DefectReport(counts, score_store(writer, store), plain, variants)
    notes = ["Validation gave the embedder no part in matching defects, so it was left out."] * bool(
        source and not variants
    )
    return dataclasses.replace(report, manifest=draft, defects=own, notes=[*report.notes, *notes])


def _with_embedder(
    writer: Writer,
    draft: Manifest,
    chunks: Sequence[DefectChunk],
    source: Source,
    patches: Patches | None,
    precision: Precision | None,
) -> tuple[Manifest, list[VariantRow]]:
    # A region is one image to the embedder, so the windows of crops mode would be work for nothing.
    mode = patches or ("pooled" if "pooled" in source.modes else "crops")
    shapes = working_sizes(source, [(MOST_SIDE, MOST_SIDE)], mode)[0].shapes
    if mode == "pooled":
        shapes = (shape_with_area(1, max(_LEAST_SIDE, _LEAST_CELLS * source.stride), source.stride),)
    fp32 = choose(writer, store_model(writer, source, mode, shapes))
    store = fit_store(writer, with_looks(writer, fp32, chunks), EMBEDDER, "auto")
    if not store.settings.looks:
        return replace(draft, defects=fit_store(writer, chunks, None, "auto")), []
    past = Past(writer, store)
    model, variants = Precisions(writer, fp32, LooksExam(writer, past), [_calibration_inputs(fp32, past)]).add(
        precision
    )
    return replace(draft, models={**draft.models, EMBEDDER: model}, defects=store), variants


def _calibration_inputs(fp32: Network, past: Past) -> list[Arrays]:
    """The probes are among them, or the ranges of grey defects would clip their colours."""
    rows = spread(np.argsort(past.classes, kind="stable").tolist(), _CALIBRATION_INPUTS[fp32.model.patches])
    canvases = (Canvas.of(past.crop(row)[0], fp32.model.shapes) for row in rows)
    return [*({"image": canvas.tiles()[0]} for canvas in canvases), *fp32.probes(0).inputs]
