"""MTFE-Net's three losses, as a task for the shared training loop.

Roughness sets are small, so no photo is spared. Several copies of the heads learn side by side: one for each fold,
whose answers on that fold choose the epoch and calibrate; one without the held-out photos, to state the accuracy; and
the one that is kept, on all photos.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from edge_calibration.roughness.answers import calibrate, grade_frame, range_fault, window_chances
from edge_calibration.roughness.conditions import judge_windows, size_fault, window_faults
from edge_calibration.roughness.grades import grade_of, grade_weights, photo_weights
from edge_calibration.roughness.scorecard import GradeCard, score_grades
from edge_export.roughness.checkpoint import TrainedGrader, save_grader
from edge_export.roughness.network import Heads, MtfeNet, Parts, Trunk, log_texture
from edge_export.roughness.samples import Samples
from edge_export.training.loop import Score
from edge_galleries.grading import Conditions, GradeCalibration, GradingSettings

_BATCH, _LEAST_STEPS, _MOST_STEPS = 64, 20, 200
_SMOOTHING = 0.1
_LEEWAY = 0.17  # In the log of Ra. A coupon made to a limit has spots on either side of it, and keeps its grade.
_BLENDED, _WIDEST_BLEND = 0.5, 1.5  # The share of a batch, and the gap in the log of Ra: up to two N grades.
_RA_WEIGHT, _RA_KNEE = 3.0, 0.2  # Beyond the knee, an error in the log of Ra counts by its size and not its square.


class GradingTask:
    def __init__(
        self, trunk: Trunk, samples: Samples, parts: Parts, learning_rate: float, device: torch.device, out: Path
    ) -> None:
        self._trunk, self._samples, self._parts, self._out = trunk, samples, parts, out
        taught = np.unique(samples.truth)
        self._taught, plan = tuple(taught.tolist()), samples.plan
        stating = [plan.held_out.reference] if len(plan.held_out.queries) else []
        self._rows = [*(fold.reference for fold in plan.folds), *stating, np.arange(len(samples.truth))]
        self._heads = [Heads(len(taught), parts).to(device) for _ in self._rows]
        self.model: nn.Module = nn.ModuleList(self._heads)
        self.learning_rates: dict[nn.Module, float] = {self.model: learning_rate}

        self._statistics, texture = (
            torch.tensor(np.concatenate([each[name] for each in samples.views]), device=device)
            for name in ("statistics", "texture")
        )
        self._texture, self._log_ra = log_texture(texture), np.log(samples.ra)
        self._photo = np.repeat(np.arange(len(samples.views)), [len(each["texture"]) for each in samples.views])
        # A slight blur that the line lets through must not change a grade. One that it refuses would only mislead.
        self._conditions = samples.conditions(self._rows[-1])
        usable = window_faults(np.concatenate([each["measures"] for each in samples.views]), self._conditions) == ""
        usable |= np.concatenate([np.arange(len(each["texture"])) < each["sharp"] for each in samples.views])
        # Each part counts the same, however many photos show it.
        self._chances = (
            usable / (np.bincount(self._photo, usable) * np.bincount(samples.parts)[samples.parts])[self._photo]
        )
        self._grade_weights = grade_weights(samples.truth, samples.parts)[taught]
        self.steps = int(np.clip(usable.sum() // (3 * _BATCH), _LEAST_STEPS, _MOST_STEPS))

    def initialise(self) -> None:
        for heads, rows in zip(self._heads, self._rows, strict=True):
            views = np.isin(self._photo, rows) & (self._chances > 0)
            heads.fit_scales(self._statistics[views], self._texture[views], self._tensor(self._log_ra[rows]))

    def losses(self, random: np.random.Generator) -> Iterator[Tensor]:
        chances = [self._chances * np.isin(self._photo, rows) for rows in self._rows]
        drawn = [random.choice(len(each), (self.steps, _BATCH), p=each / each.sum()) for each in chances]
        for batches in zip(*drawn, strict=True):
            losses = [self._loss(heads, views, random) for heads, views in zip(self._heads, batches, strict=True)]
            yield torch.stack(losses).mean()

    def _loss(self, heads: Heads, views: np.ndarray, random: np.random.Generator) -> Tensor:
        """Equation 19 for each of the three heads, and the error of its Ra where that is known.

        Some windows are blended with a neighbour in the batch, and take the grade of the Ra between. Otherwise coupons
        of 0.4 and 0.8 µm would teach a limit halfway between them, and not the grade's own.
        """
        grades, log_ra = self._samples.truth[self._photo[views]], self._log_ra[self._photo[views]]
        gaps = np.nan_to_num(np.roll(log_ra, 1) - log_ra, nan=_WIDEST_BLEND)
        shares = (
            random.uniform(0, 0.5, len(views)) * (np.abs(gaps) < _WIDEST_BLEND) * (random.random(len(views)) < _BLENDED)
        )
        log_ra = log_ra + shares * gaps
        grades = np.where(np.abs(shares * gaps) > _LEEWAY, grade_of(np.exp(log_ra), self._samples.grades), grades)
        labels = np.searchsorted(self._taught, grades)
        weights = self._grade_weights[labels] * np.isin(grades, self._taught)

        own = self._statistics[views], self._texture[views]
        outputs = heads(*(each.lerp(each.roll(1, 0), self._tensor(shares)[:, None]) for each in own))[1]
        wanted, ra = (self._tensor(each)[:, None].expand(outputs.shape[:2]) for each in (labels, log_ra))
        logits = outputs[..., :-1].transpose(1, 2)
        grading = functional.cross_entropy(logits, wanted.long(), reduction="none", label_smoothing=_SMOOTHING)
        errors = functional.smooth_l1_loss(outputs[..., -1], ra.nan_to_num(), reduction="none", beta=_RA_KNEE)
        return (self._tensor(weights)[:, None] * grading + _RA_WEIGHT * errors * ra.isfinite()).mean()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._texture.device)

    def validate(self) -> Score:
        """Each grade counts the same, and each part within it."""
        samples, rows, (frames, calibration) = self._samples, self._samples.plan.queries, self._cross_validate()
        chances = np.array([window_chances(each, samples.grades, calibration).mean(axis=0) for each in frames])
        truth, weights = samples.truth[rows], photo_weights(samples.truth[rows], samples.parts[rows])
        losses = -np.log(chances[range(len(rows)), truth] + 1e-3)
        return Score(*np.average([chances.argmax(axis=1) == truth, losses], axis=1, weights=weights).round(9))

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

    def _cross_validate(self) -> tuple[list[np.ndarray], GradeCalibration]:
        samples, rows = self._samples, self._samples.plan.queries
        pairs = zip(self._heads, samples.plan.folds, strict=False)
        frames = [frame for heads, fold in pairs for frame in self._scores(heads, fold.queries)]
        known = samples.truth[rows], samples.measured[rows], samples.parts[rows]
        seen = (float(np.nanmin(samples.ra)), float(np.nanmax(samples.ra))) if samples.grades.limits else None
        return frames, replace(calibrate(frames, *known, samples.grades, self._taught), ra_range=seen)

    @torch.no_grad()
    def _scores(self, heads: Heads, rows: np.ndarray) -> list[np.ndarray]:
        """For each photo, those of its windows as the line cuts them."""
        taken = [self._photo.searchsorted(row) + np.arange(int(self._samples.views[row]["taken"])) for row in rows]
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
            refused = refused or range_fault(scores[sound], calibration)
            answers.append(None if refused else grade_frame(scores[sound], samples.grades, calibration))
        parts = len(np.unique(samples.parts[rows]))
        if untested := [samples.grades.names[grade] for grade in np.setdiff1d(samples.truth, samples.truth[rows])]:
            left_out = f"they leave out {', '.join(untested)}, with too few parts to spare one"
            optimistic = f"{optimistic}; and {left_out}" if optimistic else left_out
        return score_grades(
            answers, samples.truth[rows], samples.measured[rows], samples.grades.names, parts, optimistic
        )
