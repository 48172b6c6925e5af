"""Reading line.yaml. A mistake is named by its key and line."""

import contextlib
import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.cameras.settings import CameraSettings
from edge_runtime.inputs.names import as_text
from edge_runtime.line.binding import Binder
from edge_runtime.line.document import read_document
from edge_runtime.line.mistakes import SettingError
from edge_runtime.line.settings import LineSettings

log = logging.getLogger(__name__)


def read_config(path: str | os.PathLike[str], only: Collection[str] | None = None) -> LineSettings:
    """With `only`, the other sections keep their defaults, so their secrets need not be in the environment."""
    with open_config(path, only) as settings:
        return settings


@contextlib.contextmanager
def open_config(path: str | os.PathLike[str], only: Collection[str] | None = None) -> Iterator[LineSettings]:
    """As `read_config`. A setting that the block refuses, say for not suiting the bundle, is given its line too."""
    root, binder = read_document(Path(path)), Binder()
    try:
        yield binder.bind(root, LineSettings, only)
    except SettingError as error:
        raise InputError(f"{as_text(Path(path))}, line {binder.line_of(error.keys)}: {error}") from None


def choose_camera(settings: LineSettings, source: str, folder: Path = Path()) -> CameraSettings:
    """What --camera means beside a file: its camera of that name or source, or else one with no settings.

    The source is to be opened from `folder`, though a path that was typed starts where it was typed.
    """
    for camera in settings.cameras:
        if source in (camera.name, str(camera.source)):
            return camera
    if settings.cameras:
        log.warning("--camera is none of the file's cameras, so their settings are not used.")
    if folder != Path() and not source.isdigit() and os.path.lexists(source):
        return CameraSettings(str(Path(source).absolute()), source)
    return CameraSettings(source)
