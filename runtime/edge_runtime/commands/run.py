"""edge-run"""

import itertools
import os
import re
import sys
from functools import partial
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
from edge_runtime.inspector import Inspector
from edge_runtime.line.layout import Layout, write_all

app = new_app()

_PICTURES = Path("explanations")
_CAMERA = re.compile(r"\d$|(rtsps?|https?|genicam):|[^/]+:.*@", re.IGNORECASE)


@app.command()
def run(
    paths: Annotated[list[Path] | None, typer.Argument(help="Images, folders or tables.", readable=False)] = None,
    bundle: BundleOption = Path("bundle"),
    mask: Annotated[
        Path | None, typer.Option(help="Where the defects are: a mask image, or an annotation tool's file or folder.")
    ] = None,
    camera: Annotated[
        list[str] | None, typer.Option(help="A device, a stream, a video or a folder to watch. Repeat it for several.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="The line's cameras, recipes, trigger and outputs.")] = None,
    recipe: Annotated[str | None, typer.Option(help="Judge by this recipe of --config.")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Serve the live view and the HTTP interface.")] = False,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    top_k: Annotated[int, typer.Option(min=1, help="How many labels and similar defects to give.")] = 5,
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
    """Say which surface each image or frame shows, how rough it is, and which past defects its flaws resemble.

    Exit status: 0 when every input was inspected, 1 when some were not, 2 when it could not start.
    """
    with plain_errors():
        _check_paths(paths or [])
        if paths and (camera or serve):
            raise InputError("Name images, folders or tables, or else give --camera or --serve, but not both.")
        if not (paths or camera or config or serve or check):
            raise InputError("Name images, folders or tables, or else give --camera. See edge-run --help.")
        if mask and not paths:
            raise InputError("--mask marks the defects of images, so name those too.")
        if recipe is not None and not config:
            raise InputError("--recipe names a recipe of line.yaml, so it needs --config.")
        if check:
            for line in itertools.chain(check_machine(), check_bundle(bundle, engine)):
                print(printable(line))
        open_inspector = partial(
            Inspector,
            bundle,
            top_k=top_k,
            engine=engine,
            precision=precision,
            bit_depth=bit_depth,
            pictures=pictures or (_PICTURES if explain else None),
        )
        as_json = as_json or not sys.stdout.isatty()
        if not config and check:
            open_inspector()
            return
        if not config and paths:
            inspector = open_inspector()
            results = inspector.inspect_all(*paths, mask=mask)
            whole = write_all(itertools.islice(results, frames), Layout(inspector, as_json))
        else:
            from edge_runtime.line.launch import Launch  # Photos alone start sooner without the line's code.

            launch = Launch(open_inspector, config, camera or [], recipe, serve)
            if check:
                print(printable(launch.check()))
                return
            whole = launch.judge_files(paths, frames, as_json, mask) if paths else launch.run_line(frames, as_json)
        if not whole:
            raise typer.Exit(1)


def _check_paths(paths: list[Path]) -> None:
    """For those who left out an option's name. A missing file is named, and this one may hold a password."""
    if any(_CAMERA.match(str(path)) and not os.path.lexists(path) for path in paths):
        raise InputError("A camera's number or address needs --camera in front of it.")
    if len(paths) == 1 and paths[0].suffix.lower() in (".yaml", ".yml"):
        raise InputError("A line's settings need --config in front of them.")


if __name__ == "__main__":
    app()
