"""The register map. docs/outputs.md shows it, and PLC programs depend on it: add to it, and move nothing."""

import struct
from collections.abc import Sequence
from enum import IntFlag

from edge_runtime.line.contract import Request
from edge_runtime.line.defect_words import count_defects
from edge_runtime.outputs.settings import Numbers
from edge_runtime.results import Result, Roughness

BLOCK = 100  # The PLC writes the first block. The second has the line's result, and each later one a camera's.
CONTROL, RECIPE, PART_NUMBER, PART_TEXT, INPUTS = 0, 1, 2, 4, 20
SWAP = 2  # A bit of CONTROL, beside the trigger's.
TEXT_BYTES = 2 * (INPUTS - PART_TEXT)
STATUSES = {"ok": 1, "unknown": 2, "not_inspected": 3}
_MOST = 2**15 - 1  # It fits a signed register too.


class Flag(IntFlag):
    READY = 1
    BUSY = 2
    VALID = 4
    PASS = 8
    HEARTBEAT = 16
    FAIL = 32
    TRIGGER = 64
    NEW_VERSION = 128


def read_request(inputs: Sequence[int], recipes: Sequence[str]) -> Request:
    number = inputs[PART_NUMBER] << 16 | inputs[PART_NUMBER + 1]
    text = struct.pack(f">{INPUTS - PART_TEXT}H", *inputs[PART_TEXT:INPUTS]).partition(b"\0")[0].strip()
    part = text.decode(errors="backslashreplace") or (str(number) if number else None)
    if inputs[RECIPE] > len(recipes):
        return Request(part, refusal=f"The PLC asked for recipe {inputs[RECIPE]}, and the line has {len(recipes)}.")
    return Request(part, recipes[inputs[RECIPE] - 1] if inputs[RECIPE] else None)


def part_registers(part: str | None) -> list[int]:
    """A part id that did not come from the PLC, laid out as the PLC would have written it."""
    text = (part or "").encode(errors="backslashreplace")
    number = int(text) if text.isdigit() and len(text) <= 10 and int(text) < 2**32 else 0
    return list(struct.unpack(f">{INPUTS - PART_NUMBER}H", struct.pack(f">I{TEXT_BYTES}s", number, text)))


def result_registers(result: Result, numbers: Numbers, recipes: Sequence[str], cameras: Sequence[str]) -> list[int]:
    """From `status` to `Ra`. An unknown surface has no label number, so that it cannot be sorted as its lookalike."""
    roughness = result.roughness or Roughness()
    label = numbers.labels.get(result.top_k[0].label, 0) if result.top_k and result.status == "ok" else 0
    return [
        STATUSES[result.status],
        _position(result.camera, cameras),
        _position(result.recipe, recipes),
        label,
        _scaled(result.confidence, 10_000, 10_000),
        numbers.grades.get(roughness.grade or "", 0),
        *divmod(_scaled(roughness.ra_um, 1000, 2**31 - 1), 2**16),
    ]


def defect_registers(result: Result, numbers: Numbers) -> list[int]:
    """The details are the first defect's, which is one that failed the part if any did."""
    count = count_defects(result)
    registers = [int(count is not None), min(count or 0, _MOST), _scaled(result.anomaly, 1000, _MOST)]
    if result.defects:
        first = result.defects[0]
        registers.append(numbers.labels.get(first.label or "", 0))
        registers += [word for value in (first.area, *first.box) for word in divmod(value, 2**16)]
    return registers


def _position(name: str | None, names: Sequence[str]) -> int:
    return names.index(name) + 1 if name in names else 0


def _scaled(value: float | None, factor: int, most: int) -> int:
    return round(min(value * factor, most)) if value and value > 0 else 0
