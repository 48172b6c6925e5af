import shutil
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from edge_export.checkpoints import load_embedder, save_embedder
from edge_export.training.command import app
from edge_export.training.runs import open_run

QUICK = "--head-only --epochs 1 --side 32 --dim 8"


@pytest.fixture(autouse=True)
def workplace(untrained, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    shutil.copytree(photos, "photos")
    save_embedder(Path("start.pt"), untrained())
    torch.save(untrained().backbone.state_dict(), "bare.pt")
    Path("notes.txt").write_text("Not a checkpoint.")
    Path("two.csv").write_text("path,label\nphotos/down/0.png,down\nphotos/across/0.png,across\n")


def run(line):
    return CliRunner().invoke(app, ["embedder", *f"--arch start.pt --out model.pt {QUICK} {line}".split()])


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().iterdir() if path.name != "cache"}


def assert_refused(line, complaint):
    before, result = files(), run(line)
    assert result.exit_code == 2
    assert result.stderr.count("Error: ") == 1
    assert complaint in result.stderr.splitlines()[-1]
    assert files() == before


def test_it_says_how_long_and_what_comes_next():
    Path("photos/down/broken.png").write_bytes(b"broken")
    before, result = files(), run("photos --arch test_resnet --weights bare.pt")
    assert result.exit_code == 0
    assert result.stderr.index("should take") < result.stderr.index("Epoch 1 of 1")
    assert "Left out: down/broken.png" in result.stderr
    assert "edge-export model.pt --gallery photos" in result.stdout
    assert files().keys() - before.keys() == {Path("model.pt")}
    assert load_embedder("model.pt").head(torch.ones(1, 96)).shape == (1, 8)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("missing", "missing does not exist"),
        ("photos/down", "at least two classes"),
        ("two.csv", "No photo can be spared"),
        ("photos --arch resnet1B", "closest names"),
        ("photos --arch bare.pt", "as --weights"),
        ("photos --epochs 0", "--epochs must be from 1"),
        ("photos --learning-rate nan", "--learning-rate must be"),
        ("photos --device cuda", "no CUDA GPU"),
        ("photos --out photos", "is a folder"),
        ("photos --out notes.txt/model.pt", "cannot be written"),
        ("photos --out notes.txt", "left alone"),
        ("photos --out bare.pt", "left alone"),
        ("photos --out start.pt", "left alone"),
    ],
)
def test_a_mistake_gives_one_sentence_and_changes_no_file(line, complaint):
    assert_refused(line, complaint)


def test_only_the_same_run_may_use_a_checkpoint():
    assert run("photos").exit_code == 0
    assert "already trained" in run("photos").stderr
    assert_refused("photos --seed 1 --batch-size 4", "differs in its batch size and seed")
    assert_refused("photos --arch model.pt", "differs in its starting weights")
    shutil.rmtree("photos/slanted")
    assert_refused("photos", "differs in its photos")


def test_two_runs_cannot_share_a_checkpoint():
    with open_run(Path("model.pt"), "embedder"):
        assert_refused("photos", "Another edge-train")
