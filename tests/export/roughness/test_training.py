import sys

import pytest
import torch

from edge_export.checkpoints import load_embedder
from edge_export.export import export_bundle
from edge_export.graphs import as_run
from edge_export.roughness.checkpoint import load_grader
from edge_export.roughness.training import train_roughness
from edge_export.training.recipe import RoughnessRecipe
from edge_galleries.bundle import open_bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime import Inspector
from edge_runtime.engines.tensor_rt_plans import build_plan
from edge_runtime.roughness.windows import OUTPUTS, network_inputs
from support import piece, save, steel, write_gallery


def test_training_and_the_report_state_every_figure(graded):
    for text in ((graded / name).read_text() for name in ("edge-train.txt", "edge-export.txt", "bundle/report.html")):
        assert all(word in text for word in ("accuracy", "precision", "recall", "F1", "median error"))
        assert "optimistic" not in text
    assert "Confusion matrix of the grades" in text
    assert load_grader(graded / "rough.pt").card.ra.median_relative < 0.2


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_the_exported_network_equals_torch(graded, engine):
    inputs = network_inputs(steel(0.9))
    expected = as_run(load_grader(graded / "rough.pt").network, OUTPUTS)(inputs)
    found = Inspector(graded / "bundle", engine=engine, precision="fp32").grader.network.run(0, inputs)
    assert found["scores"] == pytest.approx(expected["scores"], abs=1e-3)


def test_each_precision_builds_in_tensorrt(graded, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", pytest.importorskip("tensorrt_rtx_bindings"))
    variants = open_bundle(graded / "bundle").manifest.models["grader"].variants
    graphs = {each.precision: each.graphs[0].file for each in variants if "tensorrt" in each.engines}
    assert {"fp32", "fp16"} <= set(graphs)
    assert all(len(build_plan(graded / "bundle" / graph)) > 1e6 for graph in graphs.values())


def test_a_gallery_and_a_grader_give_one_result(graded, export, tmp_path):
    photos = write_gallery(tmp_path / "photos", brick=4)
    for number in range(4):
        save(photos / f"steel/{number}.png", steel(0.3 * 2**number, seed=number))
    export(photos, tmp_path / "bundle", roughness=graded / "rough.pt")
    inspector = Inspector(tmp_path / "bundle")
    result = inspector.inspect(steel(1.13))
    assert (result.top_k[0].label, result.roughness.grade) == ("steel", "N7")
    ungraded = inspector.inspect(piece("brick", 13)[:64, :64])
    assert (ungraded.top_k[0].label, "resolution" in ungraded.roughness.reason) == ("brick", True)
    report = export_bundle(out=tmp_path / "bundle", roughness=graded / "rough.pt", precision="fp32")
    assert "--gallery" in report.notes[0]


def test_only_the_region_is_graded(graded, tmp_path):
    export_bundle(out=tmp_path, roughness=graded / "rough.pt", view=View(region=(96, 0, 96, 96)), precision="fp32")
    frame = steel(2.26, (96, 288))
    frame[:, 96:192] = steel(0.28)
    assert Inspector(tmp_path).inspect(frame).roughness.grade == "N5"
    with pytest.raises(InputError, match="region is smaller"):
        export_bundle(out=tmp_path, roughness=graded / "rough.pt", view=View(region=(0, 0, 64, 64)))


def test_a_checkpoint_of_the_other_kind_is_named(graded):
    with pytest.raises(InputError, match="roughness"):
        load_embedder(str(graded / "rough.pt"))


def test_class_folders_without_ra(tmp_path):
    for name, ra in (("a", 2.5), ("b", 0.3)):
        for number in range(3):
            save(tmp_path / f"photos/{name}/{number}.png", steel(ra, (40, 50), seed=number))
    (tmp_path / "photos/a/broken.png").write_bytes(b"not a photo")
    save(tmp_path / "photos/a/thumbnail.png", steel(2.5, (20, 20)))
    save(tmp_path / "photos/a/lens-cap.png", steel(2.5, (40, 50)) // 30)
    recipe = RoughnessRecipe(epochs=1)
    trained = train_roughness(tmp_path / "photos", tmp_path / "rough.pt", recipe)
    assert (trained.settings.grades.names, trained.settings.grades.limits, trained.settings.window) == (
        ("b", "a"),
        (),
        32,
    )
    assert (trained.card.ra, "no group column" in trained.card.optimistic) == (None, True)
    assert all(
        any(word in note for note in trained.notes)
        for word in ("broken.png", "thumbnail.png", "lens-cap.png", "contrast")
    )
    again = train_roughness(tmp_path / "photos", tmp_path / "again.pt", recipe)
    assert all(map(torch.equal, trained.network.state_dict().values(), again.network.state_dict().values()))
    with pytest.raises(InputError, match="differs in its epochs"):
        train_roughness(tmp_path / "photos", tmp_path / "rough.pt", RoughnessRecipe(epochs=2))
    export_bundle(out=tmp_path / "bundle", roughness=tmp_path / "rough.pt", precision="fp32")
    found = Inspector(tmp_path / "bundle").inspect(steel(2.5, (40, 50), seed=1)).roughness
    assert (found.grade, found.ra_um, found.roughest.grade) == ("a", None, "a")
