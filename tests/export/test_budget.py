import contextlib
import re
from types import SimpleNamespace
from unittest import mock

import pytest
from typer.testing import CliRunner

from edge_calibration.report import Report
from edge_export import budget
from edge_export.budget import LARGE_MODEL, Attempt, climb, ladder
from edge_export.cascade import SMALL_MODEL
from edge_export.command import app
from edge_export.export import export_bundle
from edge_export.sources import load_source
from edge_export.timing import Timing
from edge_galleries.bundle import open_bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime.inspector import Inspector
from edits import STORED, write_class

DEFAULT = SimpleNamespace(pooled_sides=(192, 288), is_default=True)
NAMES = {None: "S", LARGE_MODEL: "B", SMALL_MODEL: "M"}
# For each rung: p99 and accuracy.
MACHINE = {"M0.67": (4, 0.8), "M1": (6, 0.84), "S0.67": (10, 0.9), "S1": (18, 0.93), "S1.5": (38, 0.95)}
MACHINE |= {"B1": (52, 0.94), "B1.5": (120, 0.97)}


def climbed(budget_ms, machine=MACHINE, source=DEFAULT, finds_defects=False):
    """The rung that is kept, and those that were tried."""
    tried, manifest = [], read_manifest(STORED / "bundle")

    def attempt(rung):
        tried.append(name := f"{NAMES[rung.model]}{round(rung.zoom, 2)}")
        if name not in machine:
            raise InputError("It could not be downloaded.")
        p99, accuracy = machine[name]
        return Attempt(Report(manifest, "", cross_validated=accuracy), [name], Timing(300, p99 - 1, p99, p99 - 4))

    return climb(budget_ms, ladder(source, "pooled", finds_defects), attempt, finds_defects).replayed[0], tried


@pytest.mark.parametrize(
    ("budget_ms", "kept", "tried"),
    [
        (1000, "B1.5", "S1 B1.5"),
        (115, "S1.5", "S1 B1.5 B1 S1.5"),
        (40, "S1.5", "S1 S1.5"),
        (18, "S1", "S1"),
        (12, "S0.67", "S1 S0.67 M1"),
        (5, "M0.67", "S1 M0.67"),
    ],
)
def test_the_most_accurate_rung_that_fits_is_found_in_few_exports(budget_ms, kept, tried):
    assert climbed(budget_ms) == (kept, tried.split())


def test_a_slower_rung_must_be_more_accurate():
    assert climbed(1000, MACHINE | {"B1.5": (120, 0.93)})[0] == "S1"


@pytest.mark.parametrize(("budget_ms", "kept"), [(1000, "S1.5"), (20, "S1"), (12, "S0.67")])
def test_defects_are_sought_at_the_finest_resolution_that_fits(budget_ms, kept):
    good_alone = {name: (p99, None) for name, (p99, _) in MACHINE.items()}
    chosen, tried = climbed(budget_ms, good_alone, finds_defects=True)
    assert (chosen, {name[0] for name in tried}) == (kept, {"S"})


def test_a_model_that_is_not_to_be_had_is_passed_over():
    assert climbed(1000, {name: each for name, each in MACHINE.items() if name[0] != "B"})[0] == "S1.5"


def test_a_named_embedder_is_never_exchanged():
    named = SimpleNamespace(pooled_sides=(192, 288), is_default=False)
    assert climbed(1000, source=named) == ("S1.5", ["S1", "S1.5"])
    with pytest.raises(InputError, match=r"p99 10\.0 ms"):
        climbed(5, source=named)


def test_a_refusal_gives_the_least_that_is_possible():
    with pytest.raises(InputError, match=r"No bundle fits --budget-ms 1 .* p99 4\.0 ms"):
        climbed(1)


def test_the_command_times_whole_drafts_and_a_refusal_leaves_the_old_version(tmp_path):
    photos, root = tmp_path / "photos", tmp_path / "bundle"
    for kind in ("level", "upright", "blue"):
        write_class(photos, kind, 4, side=64)
    options = [STORED / "embedder.pt", "--gallery", photos, "--out", root, "--precision", "fp32", "--budget-ms", 1e6]
    with mock.patch("edge_export.command.plain_errors", contextlib.nullcontext):  # It would take over the loggers.
        summary = CliRunner().invoke(app, list(map(str, options))).output
    assert re.search(r"mean [\d.]+ ms and p99 [\d.]+ ms.*: kept", summary)
    before, files = read_manifest(root), set(root.rglob("*.*"))

    source, view = load_source(str(STORED / "embedder.pt")), View(tiles=(2, 2))
    spying = mock.patch.object(budget, "Inspector", wraps=Inspector)
    with spying as timed, pytest.raises(InputError, match=r"No bundle fits .* The fastest is .* p99"):
        export_bundle(source, photos, root, precision="fp32", view=view, budget_ms=1e-6)
    assert timed.call_args.args[0].manifest.view.tiles == (2, 2)
    assert (open_bundle(root).manifest, set(root.rglob("*.*"))) == (before, files)


@pytest.mark.parametrize("budget_ms", [0, -3, float("nan"), float("inf")])
def test_a_budget_must_be_a_time(budget_ms, tmp_path):
    with pytest.raises(InputError, match="--budget-ms is a time over 0"):
        export_bundle(None, tmp_path, tmp_path / "bundle", budget_ms=budget_ms)
