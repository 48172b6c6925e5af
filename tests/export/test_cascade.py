"""A real cascade: MobileNetV3 in front of the tiny stored embedder."""

import shutil
import sys
from unittest import mock

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from skimage import data

from edge_export.cascade import wants_cascade
from edge_export.export import export_bundle
from edge_export.sources import load_source
from edge_galleries.bundle import Bundle, open_bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_galleries.sealing import seal
from edge_galleries.writer import writing
from edge_runtime import Inspector
from edge_runtime.bench.accuracy import measure_accuracy
from edge_runtime.check import check_bundle
from edge_runtime.engines.tensor_rt_plans import build_plan
from edge_runtime.gallery.editing import add, remove
from edge_runtime.gallery.first_stage_gating import FirstStageExam
from edge_runtime.gallery.replay import replay
from edits import STORED, picture, write_class
from support import LABELS, save

SIDE, PHOTOS = 48, 88


def square(label, number):
    """One of a hundred separate squares of a texture. Those from PHOTOS on are not in the gallery."""
    row, column = divmod(number * 37 % 100, 10)
    return getattr(data, label)()[SIDE * row : SIDE * (row + 1), SIDE * column : SIDE * (column + 1)].copy()


NEW = [(label, square(label, number)) for label in LABELS for number in range(PHOTOS, 100)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cascade")
    for label in LABELS:
        for number in range(100):
            save(folder / ("photos" if number < PHOTOS else "new") / label / f"{number}.png", square(label, number))
    report = export_bundle(load_source(str(STORED / "embedder.pt")), folder / "photos", folder / "bundle", cascade=True)
    (folder / "notes.txt").write_text("\n".join(report.notes))
    return folder


def changed(root, view=None, **recognition):
    """An inspector of the bundle with some of its manifest changed."""
    manifest = read_manifest(root)
    draft = replace(manifest, view=view or manifest.view, recognition=replace(manifest.recognition, **recognition))
    return Inspector(Bundle(root, seal(draft)))


@pytest.fixture(scope="module")
def inspector(folder):
    return Inspector(folder / "bundle")


def answer(result):
    return result.status, result.top_k, result.confidence, result.novelty


def test_easy_frames_skip_the_embedder_and_the_others_get_its_own_answer(folder, inspector):
    assert "A first stage, mobilenetv3" in (folder / "notes.txt").read_text()
    assert "p99" in (folder / "notes.txt").read_text()
    alone, large, early = changed(folder / "bundle", cascade=None), inspector.surfaces.network, []
    for label, frame in [*NEW, (None, picture("red", 0, SIDE)), (None, picture("level", 0, SIDE))]:
        with mock.patch.object(large, "run", wraps=large.run) as run:
            result = inspector.inspect(frame)
        assert run.call_count == (not result.first_stage)
        assert answer(result) == answer(inspector.inspect(frame))
        if result.first_stage:
            assert (result.status, label is None) == ("ok", False)
            early.append(result.top_k[0].label == label)
        else:
            assert answer(result) == answer(alone.inspect(frame))
    assert len(early) > len(NEW) / 3
    assert np.mean(early) > 0.9
    assert "first_stage" not in alone.inspect(NEW[0][1]).to_dict()


def easy_frame(inspector):
    return next(frame for _, frame in NEW if inspector.inspect(frame).first_stage)


def test_an_early_answer_is_explained_and_stays_the_same(folder, inspector, tmp_path):
    frame = easy_frame(inspector)
    plain, insight = inspector.examine(frame, "frame")
    explained = Inspector(folder / "bundle", pictures=tmp_path).inspect(frame)
    assert answer(explained) == answer(plain)
    counted = {name: each.top_k for name, each in explained.explain.branches.items() if each.weight}
    assert counted == {"first_stage": plain.top_k}
    assert [each.match for each in insight.nearest()] == explained.explain.patches != []
    assert cv2.imread(explained.explain.picture) is not None


def test_an_early_answer_still_meets_the_quality_checks(folder):
    cascade = read_manifest(folder / "bundle").recognition.cascade
    open_to_all = replace(cascade.screening, least_margin=0.0, most_distance=1e9, unknown_threshold=1e9)
    eager = changed(folder / "bundle", cascade=replace(cascade, screening=open_to_all))
    with mock.patch.object(eager.surfaces.network, "run", side_effect=AssertionError):
        assert "black" in eager.inspect(NEW[0][1] // 30).reason
        assert "blurred" in eager.inspect(cv2.GaussianBlur(NEW[-1][1], (0, 0), 12)).reason


def test_each_tile_takes_its_own_way(folder, inspector):
    easy = cv2.cvtColor(easy_frame(inspector), cv2.COLOR_GRAY2BGR)
    tiles = [picture("level", 0, SIDE), easy, picture("red", 0, SIDE)]
    tiled = changed(folder / "bundle", View(tiles=(1, 3)))
    result, insight = tiled.examine(np.hstack(tiles), "frame")
    alone = [inspector.examine(tile, "tile") for tile in tiles]
    assert (result.first_stage, tiled.inspect(np.hstack([easy] * 3)).first_stage) == (False, True)
    for tile, (own, _) in zip(result.tiles, alone, strict=True):
        assert (tile.status, tile.top_k[0].label) == (own.status, own.top_k[0].label)
        assert tile.confidence == pytest.approx(own.confidence, abs=1e-4)
    oddest = max(alone, key=lambda each: each[0].novelty)[1]
    assert [each.match.source for each in insight.nearest()] == [each.match.source for each in oddest.nearest()]


def test_the_bench_scores_what_a_station_answers(folder, inspector):
    figures = measure_accuracy(inspector, folder / "new", perturb=False).recognition
    results = [(label, inspector.inspect(frame)) for label, frame in NEW]
    assert figures.top1 == pytest.approx(np.mean([each.top_k[0].label == label for label, each in results]))
    assert figures.first_stage == pytest.approx(np.mean([each.first_stage for _, each in results]))


def test_the_small_network_is_checked_and_gated(folder, inspector):
    lines = list(check_bundle(folder / "bundle", "onnxruntime"))
    assert "the first stage" in lines[-2]
    assert "passed its self-test" in lines[-1]
    screen = inspector.surfaces.screen
    exam = FirstStageExam(inspector.surfaces.gallery, screen.screening)
    with mock.patch.object(screen.network, "run", return_value={"embedding": np.ones((1, 960), np.float32)}):
        assert "cosine" in exam.verdict(screen.network).failure


def test_tensorrt_builds_the_small_network(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", pytest.importorskip("tensorrt_rtx_bindings"))
    fp32 = read_manifest(folder / "bundle").models["small"].variants[0]
    assert {"tensorrt", "cuda"} <= set(fp32.engines)
    assert len(build_plan(folder / "bundle" / fp32.graphs[0].file)) > 1e6


def test_edits_refit_it_and_a_running_line_keeps_its_engine(folder, tmp_path, caplog):
    root = shutil.copytree(folder / "bundle", tmp_path / "bundle")
    base, running = read_manifest(root), Inspector(root)
    write_class(tmp_path, "red", 12, SIDE)
    add(root, tmp_path / "red")
    shutil.rmtree(tmp_path / "red")
    with writing(root) as writer:  # As after a sync.
        assert replay(writer, writer.previous, base).recognition.cascade.screening
    after = running.successor()
    assert after.surfaces.screen.network is running.surfaces.screen.network
    reds = [after.inspect(picture("red", number, SIDE)) for number in range(20, 26)]
    assert {each.top_k[0].label for each in reds} == {"red"}
    assert any(each.first_stage for each in reds)

    remove(root, label="grass")
    assert "first stage is no longer safe" in caplog.text
    assert after.successor().inspect(NEW[0][1]).first_stage is None
    add(root, folder / "photos/grass")
    assert open_bundle(root).manifest.recognition.cascade.screening


def test_an_export_goes_on_without_the_small_network_and_never_fetches_it_for_a_file(folder, tmp_path):
    source = load_source(str(STORED / "embedder.pt"))
    with mock.patch("edge_export.cascade.load_embedder", side_effect=InputError("No connection.")) as fetch:
        report = export_bundle(source, folder / "photos", tmp_path / "bundle", precision="fp32", cascade=True)
    assert fetch.called
    assert "The bundle has no first stage. No connection." in report.notes
    assert (report.manifest.recognition.cascade, len(report.manifest.models)) == (None, 1)

    large, bundle = report.manifest.models["embedder"], open_bundle(tmp_path / "bundle")
    assert not wants_cascade(bundle, source, replace(large, patches="crops"), None)
    source.published = True
    assert wants_cascade(bundle, source, replace(large, patches="crops"), None)
    assert not wants_cascade(bundle, source, large, None)
    assert not wants_cascade(bundle, source, replace(large, patches="crops"), False)
