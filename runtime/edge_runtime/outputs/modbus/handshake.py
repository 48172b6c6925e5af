"""What the PLC reads and writes, without the network. Each step is whole: no read sees half of one."""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from edge_runtime.line.contract import Line, Outcome
from edge_runtime.outputs.modbus.registers import (
    BLOCK,
    CONTROL,
    INPUTS,
    PART_NUMBER,
    SWAP,
    Flag,
    defect_registers,
    part_registers,
    read_request,
    result_registers,
)
from edge_runtime.outputs.settings import ModbusSettings, Numbers
from edge_runtime.results import Result

BEAT_S = 0.5


@dataclass(frozen=True)
class _Held:
    result: Result
    part: Sequence[int]  # Its registers.
    until: float


class Handshake:
    def __init__(self, settings: ModbusSettings, line: Line) -> None:
        self._settings, self._line, self.numbers = settings, line, Numbers()
        self._triggers = settings.triggers and line.takes_requests
        self._lock = threading.Lock()
        self._inputs = [0] * INPUTS
        self._held: dict[str | None, _Held] = {}  # Each camera's result.
        self._counts: Counter[str | None] = Counter()
        self._awaited: object | None = None  # The request that the PLC is waiting for.
        self._outcomes = self._overruns = self._beats = 0
        self._started, self._stopped = time.monotonic(), False

    @property
    def inputs(self) -> list[int]:
        with self._lock:
            return list(self._inputs)

    def write(self, address: int, values: Sequence[int]) -> bool:
        """The trigger's edge is found here, in the write itself, so no pulse is too short. False refuses the write."""
        with self._lock:
            inputs = list(self._inputs)
            inputs[address : address + len(values)] = values
            rising = inputs[CONTROL] & ~self._inputs[CONTROL] & 1
            if rising and (self._stopped or not self._triggers):
                return False
            if inputs[CONTROL] & ~self._inputs[CONTROL] & SWAP:  # First, so that one write can do both.
                self._line.swap()
            self._inputs = inputs
            if not rising:
                return True
            self._held.clear()
            self._overruns += self._awaited is not None
            request = self._awaited = read_request(inputs, self._line.recipes)
        self._line.request(request).add_done_callback(partial(self._answer, request, inputs[PART_NUMBER:]))
        return True

    def show(self, outcome: Outcome) -> None:
        """A PLC that triggers sees only its own answers, so that nobody else's request can pass its part."""
        if self._triggers:
            return
        until = time.monotonic() + self._settings.hold_ms / 1000
        with self._lock:
            self._hold(outcome, None, until)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True

    def read(self, blocks: range) -> list[int]:
        """Worked out for each read, so that no thread of ours can keep a hung station looking alive."""
        health, now = self._line.health(), time.monotonic()
        with self._lock:
            if alive := health.running and not self._stopped:
                self._beats = int((now - self._started) / BEAT_S)
            self._held = {name: each for name, each in self._held.items() if alive and now < each.until}
            ready, cameras = alive and health.ready, list(health.cameras)
            news = health.waiting is not None
            contents = [self._results(block, ready, news, cameras) if block else self._inputs for block in blocks]
        return [register for content in contents for register in content + [0] * (BLOCK - len(content))]

    def _results(self, block: int, ready: bool, news: bool, cameras: list[str]) -> list[int]:
        """Block 1 is the line's, and 2 is the first camera's."""
        names = cameras if block == 1 else cameras[block - 2 : block - 1]
        held = [self._held[name] for name in names if name in self._held]
        failed = [each for each in held if each.result.verdict != "pass"]
        valid = bool(failed) or 0 < len(held) == len(names)  # A pass needs every camera's word.
        triggered = self._inputs[CONTROL] & 1
        flags = {
            # A trigger that is still set can have no edge, and would leave the last part's pass for the next.
            Flag.READY: ready and self._awaited is None and not triggered,
            Flag.BUSY: self._awaited is not None,
            Flag.VALID: valid,
            Flag.PASS: valid and not failed,
            Flag.HEARTBEAT: self._beats % 2,
            Flag.FAIL: bool(failed),
            Flag.TRIGGER: triggered,
            Flag.NEW_VERSION: news,
        }
        count = self._outcomes if block == 1 else sum(self._counts[name] for name in names)
        counters = (each % 2**16 for each in (self._beats, count, self._overruns))
        registers = [sum(int(flag) for flag, up in flags.items() if up), *counters]
        if valid:
            shown = (failed or held)[0]
            registers += [*result_registers(shown.result, self.numbers, self._line.recipes, cameras), *shown.part]
            registers += defect_registers(shown.result, self.numbers)
        return registers

    def _answer(self, request: object, part: Sequence[int], future: Future[Outcome]) -> None:
        with self._lock:
            if request is self._awaited:  # Otherwise the PLC has moved on to the next part.
                self._awaited = None
                self._hold(future.result(), part, math.inf)

    def _hold(self, outcome: Outcome, part: Sequence[int] | None, until: float) -> None:
        self._outcomes += 1
        for result in (shot.result for shot in outcome.shots):
            self._held[result.camera] = _Held(result, part or part_registers(result.part), until)
            self._counts[result.camera] += 1
