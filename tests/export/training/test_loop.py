import pytest
import torch
from torch import nn

from edge_export.checkpoints import read_checkpoint, write_checkpoint
from edge_export.training import loop
from edge_export.training.loop import Score, finished, rate_share, roughly, seeded, train
from edge_export.training.runs import open_run
from edge_galleries.errors import InputError

SCORES = [(0.1, 1), (0.5, 1), (0.9, 0.8), (0.9, 0.4), (0.9, 0.6), (0.7, 0.1)]


class Line:
    """Fits a line, with dropout and a batch norm, and is given the validation scores that it is to report."""

    steps = 3

    def __init__(self, out, scores, full_disks=0):
        seeded(0)
        self.model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        self.learning_rates = {self.model: 0.1}
        self.out, self.scores, self.full_disks, self.seen = out, iter(scores), full_disks, []

    def initialise(self):
        self.model[3].bias.normal_()

    def losses(self, random):
        for _ in range(self.steps):
            points = torch.from_numpy(random.normal(size=(8, 2))).float()
            yield (self.model(points)[:, 0] - points.sum(dim=1)).square().mean()

    def validate(self):
        self.seen.append({name: value.clone() for name, value in self.model.state_dict().items()})
        score = next(self.scores)
        if isinstance(score, BaseException):
            raise score
        return Score(*score)

    def save(self, extra):
        self.full_disks -= 1
        if self.full_disks >= 0:
            raise InputError("The disk is full.")
        write_checkpoint(self.out, "line", self.model.state_dict(), extra)


def fit(out, scores, **options):
    task = Line(out, scores, **options)
    with open_run(out, "line") as run:
        return task, finished(run) or train(task, run, epochs=5, seed=0)


def assert_equal(first, second):
    torch.testing.assert_close(dict(first), dict(second), rtol=0, atol=0)


@pytest.fixture(params=[-1, 1000], ids=["saving every epoch", "saving on leaving"])
def out(request, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", request.param)
    return tmp_path / "line.pt"


def test_the_most_accurate_epoch_is_kept_and_loss_breaks_ties(out):
    task, history = fit(out, SCORES)
    assert history.best_epoch == 3
    assert_equal(read_checkpoint(out, "line"), task.seen[3])
    assert not torch.equal(task.seen[3]["0.weight"], task.seen[5]["0.weight"])


@pytest.mark.parametrize(("done", "best"), [(1, 1), (4, 3)])
def test_a_resumed_run_equals_an_uninterrupted_one(out, done, best, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        fit(out, [*SCORES[: done + 1], KeyboardInterrupt()])
    meanwhile = read_checkpoint(out, "line")
    resumed, history = fit(out, SCORES[done + 1 :])
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 1000)
    whole, expected = fit(out.with_name("whole.pt"), SCORES)
    assert history == expected
    assert_equal(meanwhile, whole.seen[best])
    assert_equal(resumed.seen[-1], whole.seen[-1])
    assert_equal(read_checkpoint(out, "line"), whole.seen[3])


def test_a_finished_run_is_not_trained_again(out):
    history = fit(out, SCORES)[1]
    assert fit(out, [])[1] == history


@pytest.mark.parametrize(
    ("failure", "advice"), [((0.9, float("nan")), "diverged"), (torch.OutOfMemoryError(), "--batch-size")]
)
def test_a_failure_keeps_the_best_so_far(out, failure, advice):
    whole = fit(out.with_name("whole.pt"), SCORES)[0]
    with pytest.raises(InputError, match=advice):
        fit(out, [*SCORES[:3], failure])
    assert_equal(read_checkpoint(out, "line"), whole.seen[2])


def test_training_outlasts_a_disk_that_is_full_for_a_while(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", -1)
    task, _ = fit(tmp_path / "line.pt", SCORES, full_disks=2)
    assert_equal(read_checkpoint(task.out, "line"), task.seen[3])


def test_the_rate_rises_and_then_falls():
    assert [rate_share(done) for done in (0.05, 0.1, 0.55, 1)] == pytest.approx([0.5, 1, 0.5, 0])


def test_durations():
    assert [roughly(each) for each in (5, 600, 9000)] == ["under a minute", "about 10 minutes", "about 2.5 hours"]
