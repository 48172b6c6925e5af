"""edge-bench"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from edge_calibration.metrics import Accuracy
from edge_runtime.bench.accuracy import AccuracyFigures, measure_accuracy
from edge_runtime.bench.defects import RetrievalFigures, measure_retrieval
from edge_runtime.bench.latency import LatencyFigures, measure_latency
from edge_runtime.bench.recognition import RecognitionFigures
from edge_runtime.commands.console import (
    BitDepthOption,
    BundleOption,
    EngineOption,
    PrecisionOption,
    new_app,
    plain_errors,
    printable,
)
from edge_runtime.engines.choice import AUTO
from edge_runtime.gallery.effects import percent
from edge_runtime.inspector import Inspector

app = new_app()

JsonOption = Annotated[bool, typer.Option("--json", help="Write one JSON object.")]
Figures = TypeVar("Figures", AccuracyFigures, LatencyFigures)


@app.command()
def latency(
    paths: Annotated[list[Path] | None, typer.Argument(help="Images, folders or tables.", readable=False)] = None,
    bundle: BundleOption = Path("bundle"),
    mask: Annotated[Path | None, typer.Option(help="As for edge-run.")] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many to time.")] = 200,
    engine: EngineOption = AUTO,
    precision: PrecisionOption = "auto",
    bit_depth: BitDepthOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time each stage from a file to its result, and a cold start."""
    with plain_errors():
        figures = measure_latency(bundle, paths or [], frames, engine, precision, bit_depth, mask)
        _show(figures, as_json, _latency_lines)


@app.command()
def accuracy(
    photos: Annotated[Path, typer.Argument(help="A folder with a sub-folder for each class, or a table.")],
    bundle: BundleOption = Path("bundle"),
    perturb: Annotated[bool, typer.Option(help="Also try them darkened, noisy, blurred and turned.")] = True,
    engine: EngineOption = AUTO,
    precision: PrecisionOption = "auto",
    bit_depth: BitDepthOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the bundle on labelled photos that are not in its gallery."""
    with plain_errors():
        inspector = Inspector(bundle, engine=engine, precision=precision, bit_depth=bit_depth)
        _show(measure_accuracy(inspector, photos, perturb), as_json, _accuracy_lines)


@app.command()
def defects(bundle: BundleOption = Path("bundle"), as_json: JsonOption = False) -> None:
    """Score the search among the bundle's own defects, by cross-validation."""
    with plain_errors():
        figures = measure_retrieval(bundle)
        for line in [json.dumps(figures.to_dict())] if as_json else _retrieval_lines(figures):
            print(printable(line))


def _retrieval_lines(figures: RetrievalFigures) -> Iterator[str]:
    own, plain = figures.own, figures.plain
    yield f"Bundle {figures.bundle}, {own.queries} queries among {figures.defects} defect(s), by {figures.form}"
    rows = [(f"mAP@{depth}", share, plain.at[depth]) for depth, share in own.at.items()]
    rows += [("mean", own.mean, plain.mean)]
    rows += [(f"  {label}", share, plain.classes[label]) for label, share in own.classes.items()]
    width = max(len(name) for name, *_ in rows)
    yield f"{'':<{width}}{'Bundle':>9}{f'Plain, {figures.plain_distance}':>19}"
    yield from (f"{name:<{width}}{ours:>9.3f}{theirs:>19.3f}" for name, ours, theirs in rows)


def _show(figures: Figures, as_json: bool, lines: Callable[[Figures], Iterator[str]]) -> None:
    if as_json:
        print(json.dumps(figures.to_dict()))
    else:
        for line in (*lines(figures), *(f"Not inspected: {reason}" for reason in figures.not_inspected)):
            print(printable(line))
    if figures.not_inspected:
        raise typer.Exit(1)


def _latency_lines(figures: LatencyFigures) -> Iterator[str]:
    yield f"Bundle {figures.bundle}, {figures.engine}, on {figures.processor}"
    yield f"{figures.frames} frames, one at a time, from {figures.inputs}"
    yield f"Latency      p50 {figures.p50_ms:.1f} ms, p95 {figures.p95_ms:.1f} ms, p99 {figures.p99_ms:.1f} ms"
    yield f"Mean         {figures.mean_ms:.1f} ms, or {figures.fps:.1f} frames a second"
    yield from (f"  {stage:<10} {milliseconds:.2f} ms" for stage, milliseconds in figures.stages_ms.items())
    yield f"Start-up     {figures.startup_s:.2f} s from starting edge-run to its first result"
    if figures.peak_memory_mb:
        yield f"Peak memory  {figures.peak_memory_mb:.0f} MB"


def _accuracy_lines(figures: AccuracyFigures) -> Iterator[str]:
    if figures.recognition:
        yield from _recognition_lines(figures.bundle, figures.recognition)
    if odd := figures.anomaly:
        yield (
            f"Anomaly: AUROC {'-' if odd.auroc is None else f'{odd.auroc:.3f}'}, false alarms on "
            f"{percent(odd.false_alarms)} of {odd.good} good photo(s), {percent(odd.caught)} of {odd.defective} "
            "defective photo(s) caught"
        )
    if drawn := figures.defects:
        yield f"Defects: the label is right for {drawn.right:.1%} of {drawn.regions} region(s), macro {drawn.macro:.1%}"
        yield from (f"  {label:<14}{share:>7.1%}" for label, share in drawn.classes.items())
    if rough := figures.roughness:
        yield f"Bundle {figures.bundle}, {rough.engine}"
        yield from rough.lines()
        yield f"{'':<16}{'Photos':>7}{'Precision':>10}{'Recall':>8}{'F1':>8}  Answers"
        for name, grade in rough.grades.items():
            answers = ", ".join(f"{answer}: {count}" for answer, count in grade.answers.items())
            yield f"{name:<16}{grade.photos:>7}{grade.precision:>10.1%}{grade.recall:>8.1%}{grade.f1:>8.1%}  {answers}"
        for name, each in rough.perturbations.items():
            yield f"{name:<16}right {each.right:.1%}, wrong {each.wrong:.1%}, no grade {each.no_grade:.1%}"


def _recognition_lines(bundle: str, figures: RecognitionFigures) -> Iterator[str]:
    def row(name: str, each: Accuracy, more: str) -> str:
        return (
            f"{name:<16}{each.top1:>7.1%}{each.top5:>8.1%}{each.top10:>8.1%}{each.mrr:>7.3f}{each.macro:>8.1%}  {more}"
        )

    yield f"Bundle {bundle}, {figures.engine}, {figures.photos} photo(s)"
    yield f"{'':<16}{'Top-1':>7}{'Top-5':>8}{'Top-10':>8}{'MRR':>7}{'Macro':>8}"
    yield row("fused", figures, f"ECE {figures.ece:.3f}, unknown {figures.unknown_rate:.1%}")
    if figures.first_stage is not None:
        yield f"The first stage answered {figures.first_stage:.1%}. The branches are the large model's, on every photo."
    for name, each in figures.branches.items():
        yield row(name, each, f"fusion fixed {each.fixed} and broke {each.broken}, McNemar p = {each.mcnemar_p:.2g}")
    for name, disturbed in figures.perturbations.items():
        yield row(name, disturbed, f"unknown {disturbed.unknown_rate:.1%}")
    if foreign := figures.foreign:
        labels = ", ".join(foreign.labels[:10])
        yield f"Not in the bundle ({labels}): {foreign.photos} photo(s), unknown {foreign.unknown_rate:.1%}"


if __name__ == "__main__":
    app()
