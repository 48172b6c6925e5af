"""One variant of a model on one engine. No graph runs a frame until it has passed its self-test."""

import threading
import time

from edge_galleries.arrays import Arrays
from edge_galleries.bundle import Store
from edge_galleries.errors import InputError, one_line
from edge_galleries.manifest import Model, Variant
from edge_runtime.engines.contract import Engine, EngineError, WrongAnswersError
from edge_runtime.engines.probes import Probes
from edge_runtime.machine import processor_key

_TIMED_RUNS, _TIMED_SECONDS = 15, 0.4


class Network:
    """A shape's graph is loaded when it is first needed. Threads may share it."""

    def __init__(self, store: Store, model: Model, variant: Variant, engine: type[Engine]) -> None:
        self.store, self.model, self.variant, self.engine = store, model, variant, engine
        self.probe_error = 0.0  # The largest among the graphs loaded so far.
        self._loaded: dict[int, Engine] = {}
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"{self.engine.name} {self.variant.precision}"

    def identity(self) -> object:
        """For cache keys: what is run, with which libraries, on which device."""
        return self.variant.graphs, self.engine.name, self.engine.describe(), processor_key()

    def run(self, shape: int, inputs: Arrays) -> Arrays:
        with self._lock:
            return self.load(shape).run(inputs)

    def load(self, shape: int) -> Engine:
        if shape not in self._loaded:
            graph, probes = self.variant.graphs[shape], self.probes(shape)
            try:
                engine = self.engine(self.store.root / graph.file, self.store.root / graph.weights)
                error = probes.error(engine.run)
            except InputError:
                raise
            except Exception as cause:  # Each library has error types of its own.
                raise EngineError(f"{self} cannot run this model: {one_line(cause, 300)}") from cause
            if error > self.variant.tolerance:
                gap = f"by {error:.2g}, where {self.variant.tolerance:.2g} is allowed" if error < 2 else "entirely"
                raise WrongAnswersError(f"{self} failed its self-test: it differs from the trained model {gap}.")
            self.probe_error = max(self.probe_error, error)
            self._loaded[shape] = engine
        return self._loaded[shape]

    def load_all(self) -> None:
        for shape in range(len(self.variant.graphs)):
            self.load(shape)

    def unload(self, keep: int | None = None) -> None:
        self._loaded = {shape: engine for shape, engine in self._loaded.items() if shape == keep}

    def milliseconds(self) -> float:
        """The shortest time of a run on the most used shape, which a busy spell on the machine moves least."""
        inputs = self.probes(0).inputs[0]
        times: list[float] = []
        self.load(0)
        while len(times) < _TIMED_RUNS and sum(times) < _TIMED_SECONDS:
            start = time.perf_counter()
            self.run(0, inputs)
            times.append(time.perf_counter() - start)
        return 1000 * min(times)

    def probes(self, shape: int) -> Probes:
        return Probes.from_bytes(self.store.read(self.model.probes[shape]))
