"""The report of an export: a few lines for the terminal, and one self-contained HTML page."""

import base64
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from edge_calibration.findings import SlipThrough, Suspect
from edge_calibration.metrics import Accuracy
from edge_calibration.roughness.scorecard import NO_GRADE, GradeCard
from edge_calibration.scorecard import Scorecard
from edge_galleries.defect_settings import DefectSettings
from edge_galleries.manifest import Manifest

REPORT = "report.html"
_LEFT_OUT_SHOWN = 10


@dataclass(frozen=True)
class VariantRow:
    """One precision that was tried. A figure that was not measured is None."""

    name: str
    engine: str
    outcome: str
    agreement: float | None = None  # Cosine to the trained model on the probes.
    accuracy: Accuracy | None = None  # On the held-out photos.
    megabytes: float | None = None
    milliseconds: float | None = None


@dataclass(frozen=True)
class SuspectPhoto:
    name: str
    finding: Suspect
    jpeg: bytes


@dataclass(frozen=True)
class RoughnessReport:
    card: GradeCard  # From training, in FP32.
    variants: list[VariantRow]
    notes: list[str]


@dataclass(frozen=True)
class DefectScores:
    """Mean average precision, with each query's own photo and group left out, and nothing fitted on its fold."""

    mean: float
    at: dict[int, float]  # By the number of matches.
    classes: dict[str, float]
    queries: int


@dataclass(frozen=True)
class DefectReport:
    counts: dict[str, int]
    scores: DefectScores | None
    plain: DefectScores | None  # The paper's form with Manhattan distance, where the store has another.
    variants: list[VariantRow]  # Of an embedder that no gallery shares.


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    processor: str
    held_out: Scorecard | None = None  # From photos that chose no setting, in FP32.
    cross_validated: float | None = None  # The macro accuracy on the photos that chose the settings.
    variants: list[VariantRow] = field(default_factory=list)
    slips: list[SlipThrough] = field(default_factory=list)
    suspects: list[SuspectPhoto] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    roughness: RoughnessReport | None = None
    defects: DefectReport | None = None


def _recognition_lines(report: Report) -> Iterator[str]:
    if not (recognition := report.manifest.recognition):
        return
    model = report.manifest.models[recognition.model]
    shapes = ", ".join(f"{width}×{height}" for height, width in model.shapes)
    kind = "photo" if report.manifest.view.tiles == (1, 1) else "tile"
    counts = f"{len(recognition.photos)} {kind}(s) in {len(recognition.labels)} class(es)"
    yield f"Bundle {report.manifest.id[:8]}: {counts}. {model.name}, {model.patches}, at {shapes}."
    if card := report.held_out:
        low, high = card.top1_interval
        top5 = f"Top-5 {card.top5:.1%}, " if len(recognition.labels) > 5 else ""
        yield (
            f"On {card.photos} held-out {kind}(s), which chose no setting: Top-1 accuracy {card.top1:.1%} "
            f"({low:.0%} to {high:.0%} with 95% confidence), macro {card.macro:.1%}, {top5}"
            f"ECE {card.ece:.3f}, unknown {card.unknown_rate:.1%}."
        )
    else:
        yield "The accuracy could not be validated. It takes two classes, one of them with photos of three parts."


def _roughness_lines(report: Report) -> Iterator[str]:
    if (grading := report.manifest.roughness) and report.roughness:
        names = ", ".join(grading.settings.grades.names[grade] for grade in grading.settings.calibration.taught)
        side = grading.settings.window
        yield f"Bundle {report.manifest.id[:8]}: MTFE-Net, trained on {names}, in windows of {side}×{side}."
        yield from report.roughness.card.lines()


def describe_search(settings: DefectSettings) -> str:
    if not settings.learned:
        return f"the paper's plain form with {settings.distance} distance"
    return "a learned metric on the features" + (" and the embedder's view" if settings.looks else " alone")


def _defect_lines(report: Report) -> Iterator[str]:
    if not ((store := report.manifest.defects) and (own := report.defects)):
        return
    counts = f"{store.count} defect(s) in {len(store.labels)} class(es)"
    yield f"Bundle {report.manifest.id[:8]}: {counts}, searched by {describe_search(store.settings)}."
    if own.scores and len(store.labels) > 1:
        plain = f" The plain form has {own.plain.mean:.3f}." if own.plain and store.settings.learned else ""
        yield f"Cross-validated mAP {own.scores.mean:.3f}, the mean of @1, 5, 10, 15 and 20.{plain}"
    else:
        yield "The search could not be validated. It takes two classes, and defects of several photos or parts."


def _variant_lines(rows: list[VariantRow], with_accuracy: bool) -> Iterator[str]:
    for row in rows:
        speed = f", {row.milliseconds:.1f} ms" if row.milliseconds else ""
        accuracy = f", Top-1 {row.accuracy.top1:.1%}" if row.accuracy and with_accuracy else ""
        yield f"  {row.name} on {row.engine}{speed}{accuracy}: {row.outcome}"


def summary_lines(report: Report) -> Iterator[str]:
    yield from _recognition_lines(report)
    yield from _variant_lines(report.variants, bool(report.held_out))
    if report.roughness:
        yield from _roughness_lines(report)
        yield from _variant_lines(report.roughness.variants, False)
        yield from report.roughness.notes
    if report.defects:
        yield from _defect_lines(report)
        yield from _variant_lines(report.defects.variants, False)
    yield from report.notes
    yield from (f"Left out: {reason}" for reason in report.left_out[:_LEFT_OUT_SHOWN])
    if len(report.left_out) > _LEFT_OUT_SHOWN:
        yield f"The report lists {len(report.left_out) - _LEFT_OUT_SHOWN} more that were left out."


def render_report(report: Report) -> str:
    import jinja2

    loader = jinja2.PackageLoader("edge_calibration", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = lambda share: f"{share:.1%}"
    pages.filters["figure"] = lambda value, form: "–" if value is None else format(value, form)
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    recognition = report.manifest.recognition
    return pages.get_template("report.html.jinja").render(
        report=report,
        headline=[*_recognition_lines(report), *_roughness_lines(report), *_defect_lines(report)],
        search=report.manifest.defects and describe_search(report.manifest.defects.settings),
        notes=[*report.notes, *(report.roughness.notes if report.roughness else ())],
        recognition=recognition,
        counts=Counter(photo.label for photo in recognition.photos) if recognition else {},
        slips={slip.label: slip for slip in report.slips},
        no_grade=NO_GRADE,
    )
