"""edge-gallery"""

import logging
import os
import shlex
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from edge_galleries.errors import InputError
from edge_galleries.manifest import Box
from edge_runtime.cameras.contract import Feed
from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.settings import CameraSettings
from edge_runtime.commands import editing, syncing
from edge_runtime.commands.console import new_app, plain_errors, printable
from edge_runtime.gallery.capture import choose_frames
from edge_runtime.gallery.capture_store import PhotoStore
from edge_runtime.gallery.capture_terminal import Viewfinder, keyboard
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.ra import parse_ra
from edge_runtime.line.config import choose_camera, read_config

log = logging.getLogger("edge_runtime.commands.gallery")

app = new_app()

_INTERVAL_S = 0.5


@app.callback()
def gallery() -> None:
    """Take photos, change a bundle's gallery, and share its versions with the stations."""


@app.command()
def capture(
    folder: Annotated[Path, typer.Argument(help="Where the photos and their table go.", file_okay=False)],
    label: Annotated[str, typer.Option(help="The class of what the camera sees.")],
    camera: Annotated[str | None, typer.Option(help="As for edge-run, or a camera's name in --config.")] = None,
    part: Annotated[str | None, typer.Option(help="The physical part, whose photos belong together.")] = None,
    ra: Annotated[str | None, typer.Option(help="The part's measured Ra, such as 0.8 or '32 µin'.")] = None,
    config: Annotated[Path | None, typer.Option(help="The line.yaml with the camera's settings.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Take this many, with no key pressed.")] = None,
    interval: Annotated[
        float | None, typer.Option(min=0, help="Seconds between a live camera's photos.", show_default=str(_INTERVAL_S))
    ] = None,
    every: Annotated[int, typer.Option(min=1, help="Keep one in this many frames of a video.")] = 1,
    preview: Annotated[Path | None, typer.Option(help="Also keep a larger preview in this .jpg or .png.")] = None,
) -> None:
    """Take lossless photos, with a preview of focus and exposure. Space takes one, and q ends.

    Exit status: 0 when all were taken, 1 when some were lost, 2 when it could not start.
    """
    with plain_errors("The photos so far are saved."):
        if preview and preview.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise InputError("--preview must end in .jpg or .png.")
        store = PhotoStore(folder, label, part, None if ra is None else parse_ra(ra))
        feed, region = _camera(camera, config, [folder, preview] if preview else [folder])
        if interval is not None and not feed.live:
            raise InputError("--interval is for a live camera. For any other, use --every.")
        if every > 1 and feed.live:
            raise InputError("--every is not for a live camera; use --interval.")
        interval = _INTERVAL_S if frames and interval is None else interval
        taken, lost, bits = 0, False, None
        with keyboard() as keys:
            if feed.live and interval is None and not keys:
                raise InputError("There is no terminal to press a key on, so give --frames or --interval.")
            with feed, Viewfinder(region, preview) as viewfinder:
                for frame, keep in choose_frames(feed, keys, interval_s=interval, every=every):
                    status = f"{taken} saved. {'Space takes a photo, and q' if feed.live else 'q'} ends."
                    meters = viewfinder.show(frame, status, must_measure=keep)
                    if frame.pixels is None and not frame.fault:
                        log.warning("%s", frame.reason)
                        lost = True
                    elif keep and frame.pixels is not None:
                        print(f"{printable(as_text(store.add(frame.pixels)))}\t{meters}")
                        taken, bits = taken + 1, frame.bits
                    if taken == frames:
                        break
        _sum_up(store, taken, config, bits)
        if lost or feed.fault:
            raise typer.Exit(1)


app.command()(editing.add)
app.command()(editing.remove)
app.command("list")(editing.show)
for command in (editing.taught, syncing.keygen, syncing.publish, syncing.sync, syncing.rollback):
    app.command()(command)


def _camera(source: str | None, config: Path | None, saved: list[Path]) -> tuple[Feed, Box | None]:
    line = read_config(config, only=("cameras", "region")) if config else None
    if source is not None:
        settings = choose_camera(line, source) if line else CameraSettings(source)
    elif line and len(line.cameras) == 1:
        settings = line.cameras[0]
    else:
        raise InputError("Say which camera with --camera. See edge-gallery capture --help.")
    folder = config.parent if config and line and settings in line.cameras else Path()
    # The files that are there already show other parts, and are the station's to inspect.
    if settings.backlog == "resume" and isinstance(settings.source, str) and os.path.isdir(folder / settings.source):  # noqa: PTH112
        settings = msgspec.structs.replace(settings, backlog="skip")
    return open_feed(settings, must_open=True, folder=folder, saved=saved), line.region if line else None


def _sum_up(store: PhotoStore, taken: int, config: Path | None, bits: int | None) -> None:
    options = (["--config", str(config)] if config else []) + (["--bit-depth", str(bits)] if bits else [])
    export = shlex.join(["edge-export", "--gallery", str(store.table), *options])
    log.info("Saved %d photo(s).%s", taken, f" When every class has its photos, run: {export}" if taken else "")


if __name__ == "__main__":
    app()
