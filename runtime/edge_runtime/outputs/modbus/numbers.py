"""The numbers that a PLC reads in place of labels and grades. Once given, a number never changes or returns."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml
from filelock import FileLock

from edge_galleries.atomic import write_whole
from edge_galleries.errors import InputError
from edge_runtime.inputs.names import as_text
from edge_runtime.outputs.faults import cause
from edge_runtime.outputs.settings import Numbers

_HEADING = (
    "# The numbers that the PLC reads. Keep the lines of names that have gone, so that no number is used twice.\n"
)


def missing(numbers: Numbers, labels: Sequence[str], grades: Sequence[str]) -> list[str]:
    return [name for name in labels if name not in numbers.labels] + [
        name for name in grades if name not in numbers.grades
    ]


def normalised(numbers: Numbers) -> Numbers:
    """Spelt as a bundle spells its labels."""
    labels, grades = (
        {as_text(name): number for name, number in each.items()} for each in (numbers.labels, numbers.grades)
    )
    return Numbers(labels, grades)


def read_numbers(path: Path) -> Numbers:
    try:
        # This loader leaves everything as text, so a label such as 304 or no stays a label.
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
        return normalised(msgspec.convert(content or {}, Numbers, strict=False))
    except FileNotFoundError:
        return Numbers()
    except (OSError, ValueError, RecursionError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"Cannot read the PLC's numbers from {path.name}: {cause(error)}.") from None


def extend_numbers(path: Path, known: Numbers, labels: Sequence[str], grades: Sequence[str]) -> Numbers:
    """A file that already has every name is only read. Stations may share one. A lost one is made from `known`."""
    numbers = read_numbers(path)
    if not missing(numbers, labels, grades):
        return numbers
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(path.name + ".lock"), timeout=2):
        numbers = read_numbers(path) if path.exists() else known
        numbers = Numbers(_extended(numbers.labels, labels), _extended(numbers.grades, grades))
        text = yaml.safe_dump(msgspec.to_builtins(numbers), allow_unicode=True, sort_keys=False)
        write_whole(path, (_HEADING + text).encode(), durable=True)
    return numbers


def _extended(numbers: dict[str, int], names: Sequence[str]) -> dict[str, int]:
    new = [name for name in names if name not in numbers]
    first = max(numbers.values(), default=0) + 1
    if first + len(new) > 32768:
        raise InputError("The PLC's numbers would pass 32767.")
    return numbers | {name: number for number, name in enumerate(new, first)}
