"""The training loop, for any kind of model: schedule, seeding, progress, resuming and the best epoch."""

import copy
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from edge_export.training.runs import Run
from edge_galleries.errors import InputError
from edge_runtime.progress import track

log = logging.getLogger(__name__)

_WARM_UP = 0.1  # Of all steps.
_WEIGHT_DECAY = 0.05
_LONGEST_GRADIENT = 5.0
_VALIDATION_SHARE = 0.1  # Of an epoch's time: a quarter as many photos, and no gradients.
# Writing a checkpoint can take longer than an epoch does.
_SAVE_SECONDS = 30
_QUIET_SECONDS = 3  # A shorter epoch needs no progress bar of its own.


class Score(NamedTuple):
    accuracy: float
    loss: float  # Decides between epochs of equal accuracy.

    def __str__(self) -> str:
        return f"accuracy {self.accuracy:.1%} and loss {self.loss:.3f}"


@dataclass(frozen=True)
class History:
    scores: list[Score]  # On validation: before training, and then after each epoch.

    @property
    def best_epoch(self) -> int:
        return max(range(1, len(self.scores)), key=lambda n: (self.scores[n].accuracy, -self.scores[n].loss))


class Task(Protocol):
    """A model with its data. All that training changes must be in `model.state_dict()`."""

    model: nn.Module
    learning_rates: dict[nn.Module, float]  # The peak for each part of `model`.
    steps: int  # In an epoch.

    def initialise(self) -> None:
        """Sets the starting weights that depend on the data. It is not called on resuming."""

    def losses(self, random: np.random.Generator) -> Iterator[Tensor]:
        """The loss of each step of one epoch. Chance may come only from `random` and from torch."""

    def validate(self) -> Score: ...

    def save(self, extra: dict[str, Any]) -> None:
        """Writes `model` as it is now to the run's checkpoint, with `extra`."""


def choose_device(name: str) -> torch.device:
    """From auto, cpu or cuda."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch sees no CUDA GPU; install a CUDA build of torch, or use --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def seeded(seed: int, epoch: int = 0) -> np.random.Generator:
    """Seeds torch too. Every epoch starts afresh, so resuming needs no generator's state."""
    random = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(random.integers(2**63)))
    return random


def finished(run: Run) -> History | None:
    """The outcome of an earlier attempt that left nothing to do."""
    if not run.earlier or "resume" in run.earlier:
        return None
    log.info("%s is already trained with these photos and settings.", run.out)
    return History([Score(*each) for each in run.earlier["scores"]])


def train(task: Task, run: Run, epochs: int, seed: int) -> History:
    """Trains, or goes on with an unfinished run. The checkpoint's model is always the best epoch so far."""
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            history = _train(task, run, epochs, seed)
    except torch.OutOfMemoryError as error:
        raise InputError("The GPU ran out of memory; lower --batch-size.") from error
    if history.scores[history.best_epoch].accuracy < history.scores[0].accuracy:
        log.warning("No epoch was as accurate as the model before training. A lower --learning-rate may help.")
    return history


def _train(task: Task, run: Run, epochs: int, seed: int) -> History:
    optimiser, best = _optimiser(task), None
    history = History([Score(*each) for each in run.earlier.get("scores", ())])
    left = epochs - max(len(history.scores) - 1, 0)
    seconds = _epoch_seconds(task)
    log.info("Training for %d epoch(s) should take %s.", left, roughly(left * seconds))
    if resume := run.earlier.get("resume"):
        log.info("Resuming %s after epoch %d.", run.out, epochs - left)
        task.model.load_state_dict(resume["last"])
        optimiser.load_state_dict(resume["optimiser"])
        best = resume["best"]
    else:
        seeded(seed)
        with torch.no_grad():
            task.model.eval()
            task.initialise()
        history.scores.append(_validate(task))
        log.info("Before training: validation %s.", history.scores[0])

    unsaved, saved_at = None, time.monotonic()
    try:
        for epoch in range(len(history.scores), epochs + 1):
            losses = task.losses(seeded(seed, epoch))
            if seconds > _QUIET_SECONDS:
                losses = track(losses, task.steps, f"Epoch {epoch}")
            loss = _train_epoch(task, optimiser, losses, epoch, epochs)
            history.scores.append(_validate(task))
            log.info("Epoch %d of %d: loss %.3f; validation %s.", epoch, epochs, loss, history.scores[-1])
            last = _weights(task)
            best = last if history.best_epoch == epoch else best
            extra: dict[str, Any] = {"identity": run.identity, "scores": [list(each) for each in history.scores]}
            if epoch < epochs:
                extra["resume"] = {"last": last, "best": best, "optimiser": copy.deepcopy(optimiser.state_dict())}
            unsaved = best, extra
            if epoch < epochs and time.monotonic() - saved_at > _SAVE_SECONDS:
                try:
                    _save(task, *unsaved)
                    unsaved, saved_at = None, time.monotonic()
                except InputError as error:  # A full disk may be cleared before the next epoch ends.
                    log.warning("%s Training goes on, and will try again.", error)
                task.model.load_state_dict(last)
    except KeyboardInterrupt:
        log.info("Stopped. The same command goes on from the last whole epoch.")
        raise
    finally:
        if unsaved:
            _save(task, *unsaved)
    return history


def _train_epoch(
    task: Task, optimiser: torch.optim.Optimizer, losses: Iterator[Tensor], epoch: int, epochs: int
) -> float:
    task.model.train()
    total = 0.0
    for step, loss in enumerate(losses, (epoch - 1) * task.steps):
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * rate_share((step + 0.5) / (epochs * task.steps))
        optimiser.zero_grad()
        loss.backward()
        _check_finite(nn.utils.clip_grad_norm_(task.model.parameters(), _LONGEST_GRADIENT).item())
        optimiser.step()
        total += loss.item()
    return total / task.steps


def rate_share(done: float) -> float:
    """The share of the peak learning rate when `done` of training is over: a linear rise, and a cosine fall."""
    return done / _WARM_UP if done < _WARM_UP else (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2


def _optimiser(task: Task) -> torch.optim.Optimizer:
    """Biases and the gains of norms are not decayed."""
    return torch.optim.AdamW(
        {"params": parameters, "peak": rate, "weight_decay": _WEIGHT_DECAY * decayed}
        for part, rate in task.learning_rates.items()
        for decayed in (True, False)
        if (parameters := [each for each in part.parameters() if (each.ndim > 1) == decayed])
    )


@torch.no_grad()
def _validate(task: Task) -> Score:
    task.model.eval()
    score = Score(*map(float, task.validate()))
    _check_finite(score.loss)
    return score


def _check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise InputError("Training diverged; start again with a lower --learning-rate.")


def _weights(task: Task) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in task.model.state_dict().items()}


def _save(task: Task, weights: Any, extra: dict[str, Any]) -> None:
    task.model.load_state_dict(weights)
    task.save(extra)


def _epoch_seconds(task: Task) -> float:
    """Rehearses two steps, because the first is slow, and leaves the model as it was."""
    before, times = _weights(task), [time.perf_counter()]
    task.model.train()
    for loss in islice(task.losses(np.random.default_rng(0)), 2):
        loss.backward()
        loss.item()  # Waits for a GPU.
        times.append(time.perf_counter())
    task.model.load_state_dict(before)
    return (times[-1] - times[-2]) * task.steps * (1 + _VALIDATION_SHARE)


def roughly(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so" if seconds > 30 else "under a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
