"""MTFE-Net's three losses, as a task for the shared training loop.

Roughness sets are small, so no photo is spared. Several copies of the heads learn side by side: one for each fold,
whose answers on that fold choose the epoch and calibrate; one without the held-out photos, to state the accuracy; and
the one that is kept, on all photos.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_calibration.roughness.answers import calibrate, grade_frame, window_chances
from edge_calibration.roughness.conditions import judge_windows, size_fault
from edge_calibration.roughness.scorecard import GradeCard, score_grades
from edge_export.roughness.checkpoint import TrainedGrader, save_grader
from edge_export.roughness.network import Heads, MtfeNet, Parts, Trunk
from edge_export.roughness.samples import Samples
from edge_export.training.loop import Score
from edge_galleries.grading import Conditions, GradeCalibration, GradingSettings

_BATCH, _LEAST_STEPS, _MOST_STEPS = 64, 20, 200
_SMOOTHING = 0.1
_RA_WEIGHT, _RA_KNEE = 3.0, 0.2  # Beyond the knee, an error in the log of Ra counts by its size and not its square.


class GradingTask:
    def __init__(
        self, trunk: Trunk, samples: Samples, parts: Parts, learning_rate: float, device: torch.device, out: Path
    ) -> None:
        self._trunk, self._samples, self._parts, self._out = trunk, samples, parts, out
        taught, labels = np.unique(samples.truth, return_inverse=True)
        self._taught, plan = tuple(taught.tolist()), samples.plan
        stating = [plan.held_out.reference] if len(plan.held_out.queries) else []
        self._rows = [*(fold.reference for fold in plan.folds), *stating, np.arange(len(labels))]
        self._heads = [Heads(len(taught), parts).to(device) for _ in self._rows]
        self.model: nn.Module = nn.ModuleList(self._heads)
        self.learning_rates: dict[nn.Module, float] = {self.model: learning_rate}

        self._counts = np.array([len(each["texture"]) for each in samples.views])
        self._starts = self._counts.cumsum() - self._counts
        self._statistics, self._texture = (
            torch.tensor(np.concatenate([each[name] for each in samples.views]), device=device)
            for name in ("statistics", "texture")
        )
        self._labels = torch.tensor(labels, device=device)
        self._log_ra = torch.tensor(np.log(samples.ra), dtype=torch.float32, device=device)
        # Many photos of one part say less than as many parts, and a rare grade must not be drowned.
        self._weights = (np.bincount(samples.parts)[samples.parts] * np.bincount(labels)[labels]) ** -0.5
        self.steps = int(np.clip(self._counts.sum() // (2 * _BATCH), _LEAST_STEPS, _MOST_STEPS))

    def initialise(self) -> None:
        for heads, rows in zip(self._heads, self._rows, strict=True):
            views = np.concatenate([self._starts[row] + np.arange(self._counts[row]) for row in rows])
            heads.fit_scales(self._statistics[views], self._texture[views], self._log_ra[rows])

    def losses(self, random: np.random.Generator) -> Iterator[Tensor]:
        shape = self.steps, _BATCH
        drawn = [random.choice(rows, shape, p=self._weights[rows] / self._weights[rows].sum()) for rows in self._rows]
        for batches in zip(*drawn, strict=True):
            losses = [self._loss(heads, rows, random) for heads, rows in zip(self._heads, batches, strict=True)]
            yield torch.stack(losses).mean()

    def _loss(self, heads: Heads, rows: np.ndarray, random: np.random.Generator) -> Tensor:
        """Equation 19 for each of the three heads, and the error of its Ra where that is known."""
        views = self._starts[rows] + random.integers(self._counts[rows])
        outputs = heads(self._statistics[views], self._texture[views])[1]
        labels, log_ra = (each[rows, None].expand(outputs.shape[:2]) for each in (self._labels, self._log_ra))
        grading = functional.cross_entropy(outputs[..., :-1].transpose(1, 2), labels, label_smoothing=_SMOOTHING)
        errors = functional.smooth_l1_loss(outputs[..., -1], log_ra.nan_to_num(), reduction="none", beta=_RA_KNEE)
        return grading + _RA_WEIGHT * (errors * log_ra.isfinite()).mean()

    def validate(self) -> Score:
        frames, calibration = self._cross_validate()
        chances = np.array([window_chances(each, self._samples.grades, calibration).mean(axis=0) for each in frames])
        truth = self._samples.truth[self._samples.plan.queries]
        return Score((chances.argmax(axis=1) == truth).mean(), -np.log(chances[range(len(truth)), truth] + 1e-3).mean())

    def save(self, extra: dict[str, Any]) -> None:
        samples, (frames, calibration) = self._samples, self._cross_validate()
        held_out = samples.plan.held_out
        if len(held_out.queries):
            frames, conditions = self._scores(self._heads[-2], held_out.queries), samples.conditions(held_out.reference)
            card = self._card(held_out.queries, frames, calibration, conditions, samples.optimistic)
        else:
            few = "there were too few parts to hold any out, so these photos also chose the epoch and the confidence"
            card = self._card(samples.plan.queries, frames, calibration, self._conditions, samples.optimistic or few)
        grader = TrainedGrader(
            network=MtfeNet(self._trunk, self._heads[-1]),
            parts=self._parts,
            settings=GradingSettings(samples.side, samples.grades, calibration, self._conditions),
            view=samples.view,
            windows=np.stack([window for _, window in samples.examples]),
            hashes=sorted(original.sha256 for original in samples.originals),
            groups=sorted({original.photo.group for original in samples.originals if original.photo.group}),
            card=card,
            notes=samples.notes,
        )
        save_grader(self._out, grader, extra)

    @cached_property
    def _conditions(self) -> Conditions:
        return self._samples.conditions(self._rows[-1])

    def _cross_validate(self) -> tuple[list[np.ndarray], GradeCalibration]:
        samples, rows = self._samples, self._samples.plan.queries
        pairs = zip(self._heads, samples.plan.folds, strict=False)
        frames = [frame for heads, fold in pairs for frame in self._scores(heads, fold.queries)]
        known = samples.truth[rows], samples.measured[rows], samples.parts[rows]
        return frames, calibrate(frames, *known, samples.grades, self._taught)

    @torch.no_grad()
    def _scores(self, heads: Heads, rows: np.ndarray) -> list[np.ndarray]:
        """For each photo, those of its windows as the line cuts them."""
        taken = [self._starts[row] + np.arange(int(self._samples.views[row]["taken"])) for row in rows]
        views = np.concatenate(taken)
        scores = heads.eval()(self._statistics[views], self._texture[views])[1][:, -1].cpu().numpy()
        return np.split(scores, np.cumsum([len(each) for each in taken])[:-1])

    def _card(
        self,
        rows: np.ndarray,
        frames: list[np.ndarray],
        calibration: GradeCalibration,
        conditions: Conditions,
        optimistic: str | None,
    ) -> GradeCard:
        samples, answers = self._samples, []
        for row, scores in zip(rows, frames, strict=True):
            sound, fault = judge_windows(samples.views[row]["measures"][: len(scores)], conditions)
            refused = fault or size_fault(samples.originals[row].frame, conditions)
            answers.append(None if refused else grade_frame(scores[sound], samples.grades, calibration))
        parts = len(np.unique(samples.parts[rows]))
        return score_grades(
            answers, samples.truth[rows], samples.measured[rows], samples.grades.names, parts, optimistic
        )
