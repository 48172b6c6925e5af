"""The most accurate bundle whose slowest frames fit a time budget, from a short ladder of embedders and sizes."""

import copy
import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edge_calibration.report import Report
from edge_export.cascade import SMALL_MODEL
from edge_export.graphs import Source
from edge_export.sources import load_source
from edge_export.timing import Frame, Timing, time_frames
from edge_galleries.bundle import Bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import Patches
from edge_galleries.sealing import seal
from edge_galleries.writer import Writer
from edge_runtime.inspector import Inspector

log = logging.getLogger(__name__)

LARGE_MODEL = "vit_base_patch14_dinov2.lvd142m"
_LOWER, _HIGHER = 2 / 3, 1.5
_TIMED_FRAMES, _TIMED_SECONDS = 300, 20
_HOPE = 1.15  # A forecast is rough, so a rung that is forecast to miss by less than this is still tried.


@dataclass(frozen=True)
class Rung:
    model: str | None  # A timm name, or None for the export's own embedder.
    weight: float  # Its time, as a multiple of that embedder's, each at its usual side.
    zoom: float  # Of that side.

    @property
    def work(self) -> float:
        return self.weight * self.zoom**2

    def covers(self, other: "Rung") -> bool:
        """Whether it is at least as large a model, and sees at least as finely."""
        return self.weight >= other.weight and self.zoom >= other.zoom

    def source(self, own: Source) -> Source:
        source = copy.copy(load_source(self.model) if self.model else own)
        source.pooled_sides = tuple(round(self.zoom * side) for side in source.pooled_sides[:1])
        return source


USUAL = Rung(None, 1, 1)
_SIZES = (Rung(None, 1, _HIGHER), Rung(None, 1, _LOWER))
_MODELS = (
    *(Rung(LARGE_MODEL, 3.5, zoom) for zoom in (1, _HIGHER)),
    *(Rung(SMALL_MODEL, 0.25, zoom) for zoom in (1, _LOWER)),
)


@dataclass(frozen=True)
class Attempt:
    """A whole draft, with what became of the edits."""

    report: Report
    replayed: list[str]
    timing: Timing

    def __str__(self) -> str:
        manifest, accuracy = self.report.manifest, self.report.cross_validated
        assert manifest.recognition
        model = manifest.models[manifest.recognition.model]
        has_accuracy = accuracy is not None and len(manifest.recognition.labels) > 1
        figure = f", macro accuracy {accuracy:.1%} in cross-validation" if has_accuracy else ""
        return f"{model.name} at {model.shapes[0][1]}×{model.shapes[0][0]}: {self.timing}{figure}"


def within_budget(
    budget_ms: float,
    writer: Writer,
    source: Source,
    patches: Patches,
    draft: Callable[[Source], tuple[Report, list[str]]],
    frames: Sequence[Frame],
    engine: str,
    finds_defects: bool,
) -> Attempt:
    """`draft` makes all of a bundle's parts around an embedder. InputError if none fits."""

    def attempt(rung: Rung) -> Attempt:
        report, replayed = draft(rung.source(source))
        inspector = Inspector(Bundle(writer.root, seal(report.manifest)), engine=engine)
        if not (timing := time_frames(inspector, frames, _TIMED_FRAMES, _TIMED_SECONDS)):
            raise InputError("None of the photos can be inspected as a frame, so --budget-ms has nothing to time.")
        return Attempt(report, replayed, timing)

    return climb(budget_ms, ladder(source, patches, finds_defects), attempt, finds_defects)


def ladder(source: Source, patches: Patches, finds_defects: bool) -> list[Rung]:
    """The rungs beside USUAL, the slowest first. A named embedder stays, and a trained one keeps its size too."""
    if patches == "crops" or len(source.pooled_sides) < 2:
        return []
    models = _MODELS if source.is_default and not finds_defects else ()
    return sorted((*_SIZES, *models), key=lambda rung: -rung.work)


def climb(budget_ms: float, rungs: list[Rung], attempt: Callable[[Rung], Attempt], finds_defects: bool) -> Attempt:
    """Each attempt is a whole export, so it tries only those that may fit and that no rung that fits covers."""
    tried, notes = {USUAL: attempt(USUAL)}, []
    usual = tried[USUAL].timing

    def fitting() -> list[Rung]:
        return [rung for rung, each in tried.items() if each.timing.p99_ms <= budget_ms]

    def merit(rung: Rung) -> tuple[float, float]:
        """The labels' accuracy does not show which defects are found, and a finer view finds smaller ones."""
        return rung.zoom if finds_defects else round(tried[rung].report.cross_validated or 0, 9), -rung.work

    for rung in rungs:
        hopeless = usual.p99_ms + (rung.work - 1) * usual.embed_ms > _HOPE * budget_ms
        # The last is measured whatever the forecast, so that a refusal can say what is possible.
        if any(each.covers(rung) for each in fitting()) or (hopeless and (rung != rungs[-1] or fitting())):
            continue
        log.info("Trying %s at %.2g times its usual resolution.", rung.model or "the embedder", rung.zoom)
        try:
            tried[rung] = attempt(rung)
        except InputError as error:  # As when a model cannot be downloaded.
            notes.append(f"  Not tried: {error}")
    if not fitting():
        least = min(tried.values(), key=lambda each: each.timing.p99_ms)
        advice = " ".join(["Allow more time, or use fewer tiles or smaller frames.", *map(str.strip, notes)])
        raise InputError(f"No bundle fits --budget-ms {budget_ms:g} on this machine. The fastest is {least}. {advice}")
    best = tried[max(fitting(), key=merit)]
    verdicts = {
        rung: "kept" if each is best else "fits" if rung in fitting() else "too slow" for rung, each in tried.items()
    }
    lines = [f"For a p99 of {budget_ms:g} ms, from a file to its result on this machine:"]
    lines += [f"  {tried[rung]}: {verdict}" for rung, verdict in verdicts.items()]
    return dataclasses.replace(
        best, report=dataclasses.replace(best.report, notes=[*best.report.notes, *lines, *notes])
    )
