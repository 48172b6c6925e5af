"""Timing that the comparisons share, and frames of any size."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

_REST_S = 0.1  # A library's threads spin for a while after its last call, which would slow the next one's.


@dataclass
class Contender:
    """`answer` takes a file to a result. One that is `slow` gets a single file in each round."""

    name: str
    answer: Callable[[Path], object]
    slow: bool = False
    answers: dict[Path, object] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)  # Milliseconds.

    @property
    def mean(self) -> float:
        return float(np.mean(self.times))

    @property
    def p99(self) -> float:
        return float(np.percentile(self.times, 99))


def race(contenders: Sequence[Contender], files: Sequence[Path], rounds: int) -> None:
    """Each answers every file once. They take turns, so that a busy spell on the machine slows all alike."""
    for turn in range(rounds):
        for contender in contenders:
            own = files[turn::rounds][: 1 if contender.slow else None]
            time.sleep(_REST_S)
            for file in own:
                file.read_bytes()  # Or the first to read it would pay for the disk.
            if not contender.slow:
                contender.answer(own[-1])
            for file in own:
                contender.answers[file], taken = timed(contender.answer, file)
                contender.times.append(taken)


def timed(work: Callable, *arguments: object) -> tuple[object, float]:
    """What it gives, and its milliseconds."""
    start = time.perf_counter()
    return work(*arguments), 1000 * (time.perf_counter() - start)


def frame_of(photo: np.ndarray, width: int, height: int) -> np.ndarray:
    """The photo cut or mirrored to that size. Enlarging it would leave a decoder and a grader no detail to work on."""
    more = (0, max(height - photo.shape[0], 0)), (0, max(width - photo.shape[1], 0)), (0, 0)
    return np.pad(photo[:height, :width], more[: photo.ndim], "symmetric")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    print("", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", flush=True)
