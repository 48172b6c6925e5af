import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from edge_calibration import gate
from edge_export.checkpoints import load_embedder
from edge_export.export import export_bundle
from edge_export.graphs import TorchSource
from edge_export.modules import Pooled
from edge_export.tokens import merge_surplus
from edge_galleries.bundle import open_bundle
from edge_runtime import InputError, Inspector
from edge_runtime.canvas import Canvas
from edge_runtime.embedding import features_of
from edge_runtime.gallery import vectors
from galleries.manifests import contents
from support import LABELS, ROOT, command, piece, save, scores, write_gallery


def test_the_default_export_keeps_int8_and_carries_the_gpu_variants(demo):
    model = open_bundle(demo / "bundle").manifest.models["embedder"]
    assert Inspector(demo / "bundle", precision="int8").inspect(piece("grass", 13)).top_k[0].label == "grass"
    assert "tensorrt" in next(variant for variant in model.variants if variant.precision == "fp16").engines
    assert re.search(r"On \d+ held-out photo.*Top-1 accuracy 100.0%", (demo / "summary.txt").read_text())


def test_fp32_scores_equal_those_of_torch(demo):
    inspector = Inspector(demo / "bundle", precision="fp32")
    model = inspector.surfaces.network.model
    trained = Pooled(load_embedder(), model.shapes[0])
    merge_surplus(trained.backbone)
    blend = cv2.addWeighted(piece("grass", 13), 0.5, piece("gravel", 13), 0.5, 0)  # Its scores are far from 0 and 1.
    for frame in (blend, *(piece(label, 14) for label in LABELS)):
        canvas = Canvas.of(frame, model.shapes)
        with torch.no_grad():
            whole, windows, _ = trained(torch.from_numpy(canvas.tiles()[0]))
        features = features_of(
            {"vectors": torch.cat([whole, windows[0]])[None].numpy()}, canvas.layout, canvas.colour()
        )
        assert scores(inspector.inspect(frame)) == pytest.approx(
            inspector.surfaces.recognise([features]).scores[0], abs=1e-3
        )


def test_a_bundle_holds_no_path_of_this_machine(demo):
    for name, data in contents(demo / "bundle").items():
        assert not any(str(path).encode() in data for path in (demo, ROOT, "site-packages")), name


def test_the_report_is_whole_and_labels_stay_text(export, tmp_path):
    photos = write_gallery(tmp_path / "photos", brick=10, grass=10)
    (photos / "brick").rename(photos / "<script>")
    save(photos / "grass/mistake.png", piece("brick", 12))
    report = export(photos, tmp_path / "bundle")
    page = (tmp_path / "bundle/report.html").read_text()
    assert report.suspects[0].name == "grass/mistake.png"
    assert "<script>" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    for part in ("per class", "Confusion", "Reliability", "each branch", "Settings", "Slips through", "&lt;script&gt;"):
        assert part in page


@pytest.mark.parametrize(
    ("counts", "note"),
    [
        ({"grass": 6}, "With one class"),
        ({"grass": 1}, "only one photo or part: 'grass'"),
        ({"brick": 1, "grass": 1}, "too few photos to validate the confidence"),
        ({"brick": 2, "grass": 2}, "too few distinct photos to validate the unknown threshold"),
        ({"brick": 8, "grass": 1, "gravel": 2}, "no photo that could be held out: 'gravel'"),
    ],
)
def test_tiny_galleries_work_and_say_what_was_not_validated(export, tmp_path, counts, note):
    report = export(write_gallery(tmp_path / "photos", **counts), tmp_path / "bundle")
    assert any(note in each for each in report.notes), report.notes
    inspector = Inspector(tmp_path / "bundle")
    assert [inspector.inspect(piece(label, 13)).top_k[0].label for label in counts] == list(counts)


def test_two_tints_are_two_products_and_a_third_is_unknown(export, tmp_path):
    tints = {"warm": (0.9, 1, 1.08), "cool": (1.08, 1, 0.9)}
    for label, tint in tints.items():
        for number in range(10):
            save(tmp_path / "photos" / label / f"{number}.png", piece("gravel", number, tint))
    export(tmp_path / "photos", tmp_path / "bundle")
    inspector = Inspector(tmp_path / "bundle")
    for label, tint in tints.items():
        assert {inspector.inspect(piece("gravel", n, tint)).top_k[0].label for n in range(10, 16)} == {label}
    assert inspector.inspect(piece("gravel", 12, (0.85, 1.1, 0.85))).status == "unknown"


def test_unusable_photos_are_left_out_and_named(export, tmp_path):
    photos = write_gallery(tmp_path / "photos/train", brick=5, grass=5)
    write_gallery(tmp_path / "photos/test", gravel=2)
    (photos / "brick/empty.jpg").touch()
    shutil.copy(photos / "brick/0.png", photos / "brick/again.png")
    shutil.copy(photos / "brick/1.png", photos / "grass/both.png")
    report = export(tmp_path / "photos", tmp_path / "bundle")
    assert report.manifest.recognition.labels == ("brick", "grass")
    assert len(report.manifest.recognition.photos) == 9
    assert len(report.left_out) == 2
    assert "two labels" in report.left_out[0]
    assert report.left_out[1] == "train/brick/empty.jpg is empty (0 bytes)."


def test_a_12_bit_gallery_settles_the_depth_for_a_dark_frame(export, tmp_path):
    for label in ("brick", "grass"):
        for number in range(4):
            save(tmp_path / "photos" / label / f"{number}.png", piece(label, number).astype(np.uint16) * 16)
    assert export(tmp_path / "photos", tmp_path / "bundle").manifest.view.bit_depth == 12
    assert Inspector(tmp_path / "bundle").inspect(piece("grass", 9).astype(np.uint16) * 4).bit_depth == 12


def test_photos_of_several_shapes_share_one_weights_file(export, tmp_path):
    for label in ("brick", "grass"):
        for number in range(6):
            save(tmp_path / "photos" / label / f"{number}.png", piece(label, number)[: 128 if number % 2 else 56])
    model = export(tmp_path / "photos", tmp_path / "bundle").manifest.models["embedder"]
    assert len(model.shapes) == 2
    assert len({graph.weights for graph in model.variants[0].graphs}) == 1
    inspector = Inspector(tmp_path / "bundle")
    assert [inspector.inspect(piece("grass", 13)[:rows]).top_k[0].label for rows in (56, 128)] == ["grass", "grass"]


def test_crops_mode_works_end_to_end(small_embedder, tmp_path):
    source = TorchSource(replace(small_embedder, trained_side=64, trained_on_crops=True))
    report = export_bundle(
        source, write_gallery(tmp_path / "photos", brick=4, grass=4), tmp_path / "b", precision="fp32"
    )
    assert report.manifest.models["embedder"].patches == "crops"
    assert Inspector(tmp_path / "b").inspect(piece("brick", 13)).top_k[0].label == "brick"


def test_an_interrupted_export_leaves_the_old_bundle_and_goes_on_from_where_it_was(export, tmp_path, monkeypatch):
    bundle = tmp_path / "bundle"
    export(write_gallery(tmp_path / "old", brick=3), bundle)
    before, real, embedded = contents(bundle), vectors.embed, []
    for number in range(8):
        save(tmp_path / "new/grass" / f"{number}.png", piece("grass", number, (0.51, 0.72, 0.93)))

    def counting(*arguments):
        embedded.append(arguments)
        if len(embedded) == 6:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(vectors, "embed", counting)
    with pytest.raises(KeyboardInterrupt):
        export(tmp_path / "new", bundle)
    assert contents(bundle) == before
    export(tmp_path / "new", bundle)
    assert len(embedded) == 8 + 1


def test_a_precision_that_fails_the_gate_is_dropped_or_if_named_is_an_error(export, tmp_path, monkeypatch):
    photos = write_gallery(tmp_path / "photos", brick=5, grass=5)
    monkeypatch.setattr(gate, "MOST_DRIFT", 1e-7)
    with pytest.raises(InputError, match="No int8 variant is as good as FP32"):
        export(photos, tmp_path / "bundle", precision="int8")
    assert not (tmp_path / "bundle").exists()
    report = export(photos, tmp_path / "bundle", precision=None)
    assert [each.name for each in report.manifest.models["embedder"].variants if each.drift is not None] == ["fp32"]


def test_a_precision_that_is_named_is_the_one_that_runs(export, tmp_path):
    export(write_gallery(tmp_path / "photos", brick=5, grass=5), tmp_path / "bundle", precision="fp16")
    assert Inspector(tmp_path / "bundle").surfaces.network.variant.precision == "fp16"


def test_a_class_without_a_usable_photo_stops_the_export(export, tmp_path):
    photos = write_gallery(tmp_path / "photos", brick=5, grass=1)
    (photos / "grass/0.png").write_text("text")
    with pytest.raises(InputError, match="class 'grass' has no usable photo"):
        export(photos, tmp_path / "bundle")


def test_out_never_touches_a_folder_that_is_not_a_bundle(tmp_path):
    before = contents(write_gallery(tmp_path, brick=2))
    done = command("edge-export", "resnet18.a1_in1k", "--gallery", tmp_path, "--out", tmp_path)
    assert done.returncode == 2
    assert "is not a bundle" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["onnx", "safetensors"])
def test_a_users_checkpoint_is_validated_only_on_the_val_split(small_embedder, tmp_path, kind):
    checkpoint = tmp_path / f"mine.{kind}"
    if kind == "onnx":
        torch.onnx.export(small_embedder.backbone, (torch.zeros(1, 3, 32, 32),), checkpoint, verbose=False)
        options = []
    else:
        save_file(small_embedder.backbone.state_dict(), checkpoint)
        options = ["--arch", "resnet18"]
    for label in ("brick", "grass"):
        for number in range(8):
            save(
                tmp_path / "photos" / ("val" if number > 3 else "train") / label / f"{number}.png", piece(label, number)
            )
    done = command("edge-export", checkpoint, "--gallery", "photos", "--precision", "fp32", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "On 4 held-out photo(s)" in done.stdout
    assert "asked about none of the 8 photo(s)" in done.stdout
    assert "--mean" in done.stdout
    assert Inspector(tmp_path / "bundle").inspect(piece("grass", 13)).top_k[0].label == "grass"


def test_a_setting_that_leaves_the_weights_alone_is_another_model_to_the_cache(small_embedder):
    def fingerprint(**settings):
        torch.manual_seed(0)
        return TorchSource(replace(small_embedder, backbone=timm.create_model("test_vit", **settings))).fingerprint

    assert fingerprint(num_heads=2) == fingerprint(num_heads=2) != fingerprint(num_heads=4)


def shot(image, seed, noise):
    return np.clip(image + noise * np.random.default_rng(seed).standard_normal((128, 128)), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("photos", [1, 8])
def test_plain_greys_are_told_apart_on_a_day_with_other_noise(export, tmp_path, photos):
    greys = {"white": 225, "grey": 130, "anthracite": 60}
    for label, level in greys.items():
        for number in range(photos):
            save(tmp_path / "photos" / label / f"{number}.png", shot(level, level + number, noise=2))
    export(tmp_path / "photos", tmp_path / "bundle")
    inspector = Inspector(tmp_path / "bundle")
    for label, level in greys.items():
        results = [inspector.inspect(shot(level, 999, noise)) for noise in (1, 2.5)]
        assert {(result.status, result.top_k[0].label) for result in results} == {("ok", label)}


def test_repeated_shots_of_one_part_do_not_make_the_next_part_unknown(export, tmp_path):
    for label in LABELS:
        for number in range(6):
            save(tmp_path / "photos" / label / f"{number}.png", shot(piece(label, 5), number, noise=2))
    report = export(tmp_path / "photos", tmp_path / "bundle")
    assert any("near-duplicates, which leaves one group" in note for note in report.notes)
    inspector = Inspector(tmp_path / "bundle")
    assert {inspector.inspect(piece(label, 9)).status for label in LABELS} == {"ok"}
