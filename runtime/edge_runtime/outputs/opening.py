"""From the `outputs` section of line.yaml to its outputs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from edge_galleries.errors import InputError
from edge_runtime.line.contract import Line, Output
from edge_runtime.outputs.files import ResultFile
from edge_runtime.outputs.formats import Csv, JsonLines
from edge_runtime.outputs.rejects import Rejects
from edge_runtime.outputs.settings import OutputSettings, locate


def open_outputs(settings: OutputSettings, line: Line, folder: Path) -> list[Output]:
    """Not yet entered. Relative paths are from `folder`. Those that take requests come last."""
    if settings.jsonl and settings.csv and locate(folder, settings.jsonl.path) == locate(folder, settings.csv.path):
        raise InputError(f"The jsonl and csv outputs cannot share the file {settings.csv.path}.")
    outputs: list[Output] = []
    if settings.jsonl:
        outputs.append(ResultFile(settings.jsonl, JsonLines(), folder))
    if settings.csv:
        outputs.append(ResultFile(settings.csv, Csv(), folder))
    if settings.rejects:
        outputs.append(Rejects(settings.rejects, folder))
    if settings.mqtt:
        with needing_line_extra("MQTT"):
            from edge_runtime.outputs.mqtt.output import Mqtt
        outputs.append(Mqtt(settings.mqtt, line, folder))
    if settings.modbus:
        with needing_line_extra("Modbus"):
            from edge_runtime.outputs.modbus.server import Modbus
        outputs.append(Modbus(settings.modbus, line, folder))
    return outputs


@contextlib.contextmanager
def needing_line_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:  # Too old a library lacks a name, not a module.
        library = str(error.name).partition(".")[0]
        raise InputError(f'{what} needs {library}. In the project\'s folder, run: pip install ".[line]"') from None
