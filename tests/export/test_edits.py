import contextlib
import shutil
from unittest import mock

from typer.testing import CliRunner

from edge_export.command import app
from edge_export.export import export_bundle
from edge_export.sources import load_source
from edge_galleries.bundle import read_manifest
from edge_galleries.writer import writing
from edge_runtime.gallery.editing import add, remove
from edge_runtime.gallery.replay import replay
from edge_runtime.gallery.taught import write_taught
from edits import STORED, answer, copy_bundle, names, picture, write_class


def test_an_export_replays_the_edits_unless_told_not_to(tmp_path):
    def export(**options):
        report = export_bundle(source, photos, root, precision="fp32", **options)
        return read_manifest(root), " ".join(report.notes)

    source, photos, root = load_source(str(STORED / "embedder.pt")), tmp_path / "photos", tmp_path / "bundle"
    for kind in ("level", "upright", "blue"):
        write_class(photos, kind, 4)
    export()
    write_class(tmp_path, "red", 3)
    add(root, tmp_path / "red")
    shutil.rmtree(tmp_path / "red")
    remove(root, label="upright")
    remove(root, "blue/blue1.png")
    export()  # The photos' folder still has what was removed, so the log must outlive an export.
    (root / "manifest.json").write_text("{")
    manifest, notes = export()
    assert (manifest.recognition.labels, len(names(root, "blue"))) == (("blue", "level", "red"), 3)
    assert "3 photo(s) added to 'red'" in notes
    assert "removed from 'blue': blue/blue1.png" in notes
    page = (root / "report.html").read_text("utf-8")
    assert ("upright" in page, "blue1" in page) == (False, False)

    write_taught(root, tmp_path / "out")
    shutil.move(tmp_path / "out/red", photos)
    manifest, notes = export()
    assert (len(names(root, "red")), manifest.additions, len(manifest.edits)) == (3, [], 2)
    options = ["--gallery", photos, "--out", root, "--precision", "fp32", "--no-edits"]
    with mock.patch("edge_export.command.plain_errors", contextlib.nullcontext):  # It would take over the loggers.
        notes = CliRunner().invoke(app, [str(each) for each in (STORED / "embedder.pt", *options)]).output
    manifest = read_manifest(root)
    assert (len(manifest.recognition.photos), manifest.edits) == (15, ())
    assert "2 edit(s) were discarded" in notes


def test_a_base_with_another_embedder_sees_the_taught_photos_afresh(demo, tmp_path):
    root, base = copy_bundle(tmp_path / "bundle"), read_manifest(demo / "bundle")
    write_class(tmp_path, "red", 2, side=128)
    add(root, tmp_path / "red")
    shutil.rmtree(tmp_path / "red")
    with writing(root) as writer:
        for name in base.files():
            shutil.copy(demo / "bundle" / name, root / name)
        draft = replay(writer, writer.previous, base)
        writer.commit(draft)
    assert draft.recognition.photos[-1].layout.tile in base.models["embedder"].shapes
    assert answer(root, picture("red", 5, 128)) == "red"
