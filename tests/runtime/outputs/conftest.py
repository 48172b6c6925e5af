import itertools
import logging
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from edge_runtime.line.contract import Health, Outcome, Shot
from edge_runtime.outputs.opening import open_outputs
from edge_runtime.outputs.settings import OutputSettings
from edge_runtime.results import Candidate, Result


class SmallLine:
    """A line whose answers, health and timing are the test's to choose. A part whose id starts with "bad" fails."""

    def __init__(self):
        self.inspector = SimpleNamespace(labels=("oak", "steel"), grades=("N6", "N7"), past=None)
        self.inspector.bundle, self.swaps_when_told = SimpleNamespace(version="3f9c01ab"), False
        self.recipes, self.takes_requests, self.per_part = ("coarse", "fine"), True, False
        self.running, self.cameras = True, {"top": None}
        self.outputs, self.requests, self.pending, self.slow = [], [], [], False
        self._frames = itertools.count()

    def health(self):
        return Health(self.running, dict(self.cameras), {output.name: output.fault for output in self.outputs})

    def result(self, **fields):
        passing = Result(
            source="0",
            camera="top",
            frame=next(self._frames),
            time="2026-03-04T05:06:07.089Z",
            status="ok",
            top_k=[Candidate("steel", 0.75)],
            confidence=0.9312,
            verdict="pass",
            bundle="3f9c01ab",
            latency_ms=1.5,
        )
        return replace(passing, **fields)

    def emit(self, pixels=None, **fields):
        self._tell(Outcome((Shot(self.result(**fields), pixels),)))

    def request(self, request):
        self.requests.append(request)
        self.pending.append((request, future := Future()))
        if not self.slow:
            self.answer()
        return future

    def answer(self, **fields):
        request, future = self.pending.pop(0)
        if request.refusal:
            fields |= {"status": "not_inspected", "reason": request.refusal, "top_k": [], "confidence": None}
        if request.refusal or (request.part or "").startswith("bad"):
            fields |= {"verdict": "fail"}
        results = [
            self.result(camera=name, part=request.part, recipe=request.recipe, **fields) for name in self.cameras
        ]
        outcome = Outcome(tuple(Shot(result, None) for result in results), request)
        future.set_result(outcome)
        self._tell(outcome)

    def _tell(self, outcome):
        for output in self.outputs:
            output.send(outcome)


@pytest.fixture
def line():
    return SmallLine()


@pytest.fixture
def output(line, tmp_path):
    """Makes one output from its section of line.yaml, not yet entered, and connects the line to it alone."""

    def make(name, **section):
        line.outputs = open_outputs(msgspec.convert({name: section}, OutputSettings), line, tmp_path)
        return line.outputs[0]

    return make


@pytest.fixture
def warnings(caplog):
    """The warnings so far."""
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
