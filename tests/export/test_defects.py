"""Exporting defects, alone and with a gallery, and the commands on what comes of it."""

import contextlib
import importlib
import json

import pytest
from typer.testing import CliRunner

from edge_export.checkpoints import load_embedder
from edge_export.export import export_bundle
from edge_export.graphs import TorchSource
from edge_galleries.bundle import read_manifest
from edge_runtime import InputError, Inspector
from edge_runtime.bench.latency import measure_latency
from edge_runtime.defects.editing import add, remove
from edits import STORED, write_class
from flaws import flawed, prefer_looks, sources, write_flaws
from support import command, results

COMMANDS = {
    "edge-export": "edge_export.command",
    **{f"edge-{name}": f"edge_runtime.commands.{name}" for name in ("run", "bench", "gallery")},
}


@pytest.fixture(scope="module")
def source():
    return TorchSource(load_embedder(str(STORED / "embedder.pt")))


def test_the_commands_export_match_edit_and_score_defects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in (*COMMANDS.values(), "edge_runtime.commands.editing"):  # It would take over the loggers.
        monkeypatch.setattr(f"{module}.plain_errors", contextlib.nullcontext, raising=False)

    def run(name, *arguments, status=0):
        """In this process, because starting Python and torch for each costs ten times as much."""
        done = CliRunner().invoke(importlib.import_module(COMMANDS[name]).app, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    write_flaws(tmp_path / "past", range(5), ["pit", "stain"]), write_flaws(tmp_path / "new", [9], ["pit", "scratch"])
    (tmp_path / "past/pit4.png").write_text("<b>")
    said = run("edge-export", "--defects", "past/defects.csv", "--plain", "cosine").stdout
    assert all(words in said for words in ("9 defect(s) in 2 class(es)", "cosine", "Left out: pit4.png is not"))
    assert "<th>stain</th><td>5</td>" in (tmp_path / "bundle/report.html").read_text()
    assert not (tmp_path / "bundle/models").exists()

    (result,) = results(command("edge-run", "new/pit9.png", "--mask", "new/masks/pit9.png", "--top-k", 2))
    assert [each["label"] for each in (result["defects"][0], *result["defects"][0]["similar"])] == ["pit"] * 3
    (result,) = results(run("edge-run", "new/pit9.png", status=1))
    assert ("no mask" in result["reason"], "defects" in result) == (True, False)

    figures = json.loads(run("edge-bench", "defects", "--json").stdout)
    # The three other pits come first, and the four other stains, of the eight defects that there are to rank.
    assert (figures["map"]["1"], figures["map"]["5"]) == (1, pytest.approx((3 / 5 + 4 / 5) / 2))
    assert "added 2 defect(s)" in run("edge-gallery", "add", "--defects", "new/defects.csv").stdout
    (row,) = run("edge-gallery", "list", "--defects", "--label", "scratch").stdout.splitlines()[1:]
    assert "scratch: 1 -> 0" in run("edge-gallery", "remove", row.split()[0]).stdout
    assert "Wrote 1 defect(s)" in run("edge-gallery", "taught", "stick").stdout


def test_an_embedder_that_does_not_help_is_left_out(source, tmp_path):
    report = export_bundle(
        source, out=tmp_path / "bundle", defects=write_flaws(tmp_path, range(3)), engine="onnxruntime"
    )
    assert (report.manifest.models, report.manifest.defects.count) == ({}, 9)
    figures = measure_latency(tmp_path / "bundle", [], 4)
    assert (list(figures.stages_ms), figures.not_inspected) == (["read", "mask", "match"], [])


def test_edits_are_replayed_over_exports_with_other_embedders(source, tmp_path, monkeypatch):
    prefer_looks(monkeypatch)
    root, table = tmp_path / "bundle", write_flaws(tmp_path / "past", range(3), ["pit", "stain"])
    for kind in ("level", "upright"):
        write_class(tmp_path / "photos", kind, 2)

    def export(gallery=None, **options):
        manifest = export_bundle(source, gallery, root, precision="fp32", engine="onnxruntime", **options).manifest
        pixels, mask = flawed("scratch", 9)
        defects = Inspector(root, engine="onnxruntime").inspect(pixels, mask=mask).defects
        return manifest, defects[0].similar[0]

    alone = export(defects=table)[0]
    add(root, write_flaws(tmp_path / "new", [9], ["scratch"]))
    remove(root, "pit0.png")
    shared, match = export(tmp_path / "photos", defects=table)
    assert (len(shared.models), shared.defects.model) == (1, shared.recognition.model)
    assert shared.models != alone.models
    assert (match.source, match.distance) == ("scratch9.png", pytest.approx(0, abs=0.01))
    assert sources(root) == ["pit1.png", "pit2.png", "scratch9.png", "stain0.png", "stain1.png", "stain2.png"]
    assert export(tmp_path / "photos")[0].defects.count == 1
    assert "pit0.png" not in (export(defects=table, plain="jaccard") and sources(root))
    assert export(defects=table, plain="jaccard", edits=False)[0].defects.labels == ("pit", "stain")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (["masks/pit0.png"], r"masks/pit0\.png"),
        (["pit0.png", "pit1.png"], "'pit' has no usable defect"),
        (["pit0.png", "stain0.png", "scratch0.png", "scratch1.png"], "4 of 6"),
    ],
)
def test_a_store_that_would_only_look_sound_is_refused(tmp_path, spoil, said):
    table = write_flaws(tmp_path, range(2))
    for name in spoil:
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(InputError, match=said):
        export_bundle(out=tmp_path / "bundle", defects=table, plain="manhattan")
    with pytest.raises(InputError, match="no bundle"):
        read_manifest(tmp_path / "bundle")
