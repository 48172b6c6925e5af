"""edge-run"""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from edge_galleries.errors import InputError
from edge_runtime.check import check_bundle, check_machine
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
from edge_runtime.inputs.camera import Camera
from edge_runtime.inspector import Inspector
from edge_runtime.results import Result

app = new_app()

_PICTURES = Path("explanations")
_ROW = "{:<36} {:<13} {:<18} {:>10} {:>7}  {}"


@app.command()
def run(
    paths: Annotated[list[Path] | None, typer.Argument(help="Images, folders or tables.", readable=False)] = None,
    bundle: BundleOption = Path("bundle"),
    camera: Annotated[str | None, typer.Option(help="A device number or a video file.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    top_k: Annotated[int, typer.Option(min=1, help="How many labels to give.")] = 5,
    engine: EngineOption = AUTO,
    precision: PrecisionOption = "auto",
    bit_depth: BitDepthOption = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say why, in the JSON and as pictures.")] = False,
    pictures: Annotated[
        Path | None, typer.Option(help="Explain, into this folder.", show_default=str(_PICTURES))
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON lines even to a terminal.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Test every engine on the bundle, and stop.")] = False,
) -> None:
    """Say which surface each image or frame shows.

    Exit status: 0 when every input was inspected, 1 when some were not, 2 when it could not start.
    """
    with plain_errors(), contextlib.ExitStack() as stack:
        if check:
            for line in itertools.chain(check_machine(), check_bundle(bundle, engine)):
                print(printable(line))
            Inspector(bundle, engine=engine, precision=precision)
            return
        if bool(paths) == (camera is not None):
            raise InputError("Name images, folders or tables, or else give --camera. See edge-run --help.")
        inspector = Inspector(
            bundle,
            top_k=top_k,
            engine=engine,
            precision=precision,
            bit_depth=bit_depth,
            pictures=pictures or (_PICTURES if explain else None),
        )
        results = inspector.inspect_all(*paths) if paths else inspector.watch(stack.enter_context(Camera(camera or "")))
        if not _write(itertools.islice(results, frames), as_json or not sys.stdout.isatty()):
            raise typer.Exit(1)


def _write(results: Iterable[Result], as_json: bool) -> bool:
    """Whether all were inspected."""
    whole = True
    if not as_json:
        print(_ROW.format("source", "status", "label", "confidence", "ms", "scores"))
    for result in results:
        print(json.dumps(result.to_dict()) if as_json else printable(_table_row(result)))
        whole &= result.status != "not_inspected"
    return whole


def _table_row(result: Result) -> str:
    source = result.source if result.frame is None else f"{result.source} #{result.frame}"
    source = source if len(source) <= 36 else "..." + source[-33:]
    if not result.top_k:
        return f"{source:<36} {result.status:<13} {result.reason}"
    scores = ", ".join(f"{each.label} {each.score:.2f}" for each in result.top_k)
    scores += f"  {result.explain.picture}" if result.explain else ""
    figures = f"{result.confidence:.2f}", f"{result.latency_ms:.1f}"
    return _ROW.format(source, result.status, result.top_k[0].label, *figures, scores)


if __name__ == "__main__":
    app()
