"""What every command shares: common options, logs on standard error, and errors without a traceback."""

import contextlib
import io
import logging
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import cv2
import typer

from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime.engines.choice import AUTO, ENGINES
from edge_runtime.inputs.names import as_text

log = logging.getLogger(__name__)

COULD_NOT_START = 2

BundleOption = Annotated[Path, typer.Option(help="The folder that edge-export made.")]
EngineOption = Annotated[str, typer.Option(help=f"{AUTO} (the fastest here), {', '.join(ENGINES)}.")]
PrecisionOption = Annotated[Literal["auto", "fp32", "fp16", "int8"], typer.Option(help="Use only this precision.")]
BitDepthOption = Annotated[int | None, typer.Option(help="How many bits of a 16-bit image the camera uses.")]
ViewOption = Annotated[Path | None, typer.Option(help="A line.yaml, whose region and tiles apply to the photos.")]


def read_view(config: Path | None, bit_depth: int | None) -> View:
    if config is None:
        return View(bit_depth)
    from edge_runtime.line.config import read_config

    settings = read_config(config, only=("region", "tiles"))
    return View(bit_depth, settings.region, settings.grid or (1, 1))


def new_app() -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, context_settings=settings)


def printable(text: str) -> str:
    """A file's name or a label must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        return level + printable(record.getMessage())


@contextlib.contextmanager
def plain_errors(if_stopped: str = "") -> Iterator[None]:
    """Runs a command's body. A user's mistake ends it with one sentence and status 2."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    for package in ("edge_galleries", "edge_calibration", "edge_runtime", "edge_export"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # We name every file that cannot be decoded ourselves.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # OpenCV moved it after 4.11.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        yield
    except InputError as error:
        log.error("%s", error)
        raise typer.Exit(COULD_NOT_START) from None
    except KeyboardInterrupt:
        log.info("Stopped. %s", if_stopped)
        raise typer.Exit(130) from None
    except ModuleNotFoundError as error:
        log.error('This needs %s. In the project\'s folder, run: pip install ".[export]"', error.name)
        raise typer.Exit(COULD_NOT_START) from None
    except BrokenPipeError:
        raise  # The reader has left, as `head` does, and typer ends quietly.
    except OSError as error:
        log.error("%s%s.", error.strerror or error, f": {as_text(error.filename)}" if error.filename else "")
        raise typer.Exit(COULD_NOT_START) from None
