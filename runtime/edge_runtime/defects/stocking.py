"""The steps that every export, edit and replay of defects shares: embedding the chunks, and fitting the search."""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from edge_calibration.defects.fitting import fit_defects
from edge_calibration.defects.precision import mean_average_precision
from edge_calibration.report import DefectScores
from edge_galleries.arrays import Arrays, pack
from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.defect_chunks import read_chunk, write_looks
from edge_galleries.defect_settings import Method
from edge_galleries.manifest import FORMAT, DefectChunk, DefectStore, Manifest
from edge_galleries.writer import Writer
from edge_runtime.defects.looks import looks_of
from edge_runtime.defects.stored import load_crops, load_known
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.machine import one_blas_thread
from edge_runtime.progress import track


def restocked(writer: Writer, manifest: Manifest, chunks: Sequence[DefectChunk], method: Method = "auto") -> Manifest:
    """The manifest with a store of these chunks, or with none. `method` is for one that has no store yet."""
    before, gallery = manifest.defects, manifest.recognition
    method = before.settings.method if before else method
    # An embedder in crops mode would run some fifty images for each region.
    shared = gallery.model if gallery and manifest.models[gallery.model].patches == "pooled" else None
    name = before.model if before else shared if method == "auto" else None
    if not chunks:
        used = {part.model for part in manifest.parts if part is not before}
        used |= {gallery.cascade.model} if gallery and gallery.cascade else set()
        return replace(
            manifest, defects=None, models={key: each for key, each in manifest.models.items() if key in used}
        )
    if name:
        model = manifest.models[name]
        # Engines agree in FP32. This one loads soonest, and leaves a GPU to the line that may be running on it.
        chunks = with_looks(writer, Network(writer, model, model.variants[0], OnnxRuntime), chunks)
    return replace(manifest, format=FORMAT, defects=fit_store(writer, chunks, name, method))


def with_looks(writer: Writer, network: Network, chunks: Sequence[DefectChunk]) -> list[DefectChunk]:
    """Embeds those that have no look vectors. Each is cached as it is done, so an interrupted export goes on."""

    def embed(chunk: DefectChunk) -> DefectChunk:
        def build() -> Arrays:
            crops = load_crops(writer, chunk, read_chunk(writer, chunk)[0])
            return {"looks": looks_of(network, track(crops, len(crops), "Embedding defects"))}

        entry = Entry("looks", network.variant.graphs[0], chunk.pictures)
        return write_looks(writer.put, chunk, entry.get(build)["looks"])

    return [chunk if chunk.looks else embed(chunk) for chunk in chunks]


def fit_store(writer: Writer, chunks: Sequence[DefectChunk], model: str | None, method: Method) -> DefectStore:
    defects, known = load_known(writer, chunks)
    with one_blas_thread():
        settings, arrays = fit_defects(known, method)
    # A running station holds its version by this file, so no other store may have the same, or it would stay too.
    stamp = np.frombuffer(hashlib.sha256(msgspec.json.encode(chunks)).digest(), np.uint8)
    labels = tuple(sorted({defect.label for defect in defects}))
    return DefectStore(
        model, labels, tuple(chunks), settings, writer.put("arrays", "npz", pack({**arrays, "of": stamp}))
    )


def score_store(store: Store, defects: DefectStore, method: Method | None = None) -> DefectScores | None:
    """Cross-validated, by the store's own method or another. None where all the defects are of one photo or part."""
    method = method or defects.settings.method
    known = load_known(store, defects.chunks, looks=method == "auto")[1]
    with one_blas_thread():
        if not (found := mean_average_precision(known, method)):
            return None
    by_class = {defects.labels[number]: share for number, share in found.by_class.items()}
    return DefectScores(found.mean, found.at, by_class, found.queries)
