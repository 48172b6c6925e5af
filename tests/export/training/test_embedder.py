import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from edge_export.checkpoints import load_embedder, read_extra
from edge_export.export import export_bundle
from edge_export.graphs import TorchSource
from edge_export.modules import Crops
from edge_export.training.embedder import train_embedder
from edge_export.training.embedding_task import EmbeddingTask
from edge_export.training.loop import History
from edge_export.training.recipe import Recipe
from edge_export.training.views import pick_views
from edge_runtime import Inspector
from edge_runtime.gallery.fitting import divide
from edge_runtime.windows import window_grid

WHOLE = Recipe(epochs=2, side=32, dim=16, learning_rate=3e-3)
HEAD = Recipe(head_only=True, epochs=2, side=64, dim=64, learning_rate=1e-2)


@pytest.fixture
def last_epoch(monkeypatch):
    """Six photos choose among epochs by luck, so a test of what training does keeps the last."""
    monkeypatch.setattr(History, "best_epoch", property(lambda history: len(history.scores) - 1))


def weights(path):
    return TorchSource(load_embedder(str(path))).fingerprint


def separation(embedder, photos):
    """The share of the variance of whole-image vectors that lies between the three classes."""
    side, paths = embedder.trained_side or 32, sorted(photos.glob("*/*.png"))
    module = Crops(embedder, (side, side))
    with torch.no_grad():
        vectors = torch.cat([module(torch.from_numpy(cv2.imread(str(path)))[None])[0] for path in paths])
    return float(
        1 - vectors.unflatten(0, (3, -1)).var(dim=1, correction=0).sum() / 3 / vectors.var(dim=0, correction=0).sum()
    )


@pytest.mark.usefixtures("last_epoch")
def test_the_saved_network_has_learned(untrained, photos, tmp_path):
    start = untrained()
    before = TorchSource(start).fingerprint
    train_embedder(start, photos, tmp_path / "model.pt", replace(WHOLE, epochs=8))
    trained = load_embedder(str(tmp_path / "model.pt"))
    assert separation(start, photos) < 0.4 < 0.6 < separation(trained, photos)
    assert not torch.equal(trained.backbone.conv1[0].weight, start.backbone.conv1[0].weight)
    assert (trained.trained_on_crops, trained.trained_side) == (True, 32)
    assert TorchSource(start).fingerprint == before


@pytest.mark.usefixtures("last_epoch")
def test_head_only_learns_and_leaves_the_backbone(untrained, photos, tmp_path):
    start = replace(untrained(), trained_on=frozenset({"earlier"}))
    train_embedder(start, photos, tmp_path / "model.pt", replace(HEAD, epochs=60))
    trained = load_embedder(str(tmp_path / "model.pt"))
    assert separation(replace(start, trained_side=64), photos) < 0.4 < 0.5 < separation(trained, photos)
    torch.testing.assert_close(trained.backbone.state_dict(), start.backbone.state_dict(), rtol=0, atol=0)
    assert (trained.trained_on_crops, trained.trained_side) == (False, 64)
    assert "earlier" in trained.trained_on


@pytest.mark.parametrize("recipe", [WHOLE, HEAD], ids=["whole", "head"])
@pytest.mark.usefixtures("last_epoch")
def test_the_seed_decides_the_weights_even_across_an_interruption(untrained, photos, tmp_path, monkeypatch, recipe):
    start, validate, calls = untrained(), EmbeddingTask.validate, []

    def interrupted(task):
        calls.append(task)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return validate(task)

    history = train_embedder(start, photos, tmp_path / "first.pt", recipe)
    train_embedder(start, photos, tmp_path / "other.pt", replace(recipe, seed=1))
    monkeypatch.setattr(EmbeddingTask, "validate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_embedder(start, photos, tmp_path / "resumed.pt", recipe)
    assert train_embedder(start, photos, tmp_path / "resumed.pt", recipe) == history
    assert len(calls) == 4
    assert weights(tmp_path / "resumed.pt") == weights(tmp_path / "first.pt") != weights(tmp_path / "other.pt")
    assert "resume" not in read_extra(tmp_path / "resumed.pt")


@pytest.mark.parametrize(("name", "recipe", "patches"), [("test_resnet", HEAD, "pooled"), ("test_vit", WHOLE, "crops")])
def test_it_exports_with_no_option_and_leaves_the_export_unseen_photos(
    untrained, photos, tmp_path, name, recipe, patches
):
    train_embedder(untrained(name), photos, tmp_path / "model.pt", recipe)
    trained = load_embedder(str(tmp_path / "model.pt"))
    export_bundle(TorchSource(trained), photos, tmp_path / "bundle", precision="fp32", engine="onnxruntime")
    inspector = Inspector(tmp_path / "bundle", engine="onnxruntime")
    assert inspector.surfaces.network.model.patches == patches
    assert inspector.inspect(photos / "down" / "0.png").top_k[0].label == "down"
    stored = inspector.bundle.manifest.recognition.photos
    held_out = {stored[row].sha256 for row in divide(inspector.bundle, stored).plan.held_out.queries}
    unseen = {photo.sha256 for photo in stored} - trained.trained_on
    assert held_out < unseen
    assert len(held_out) >= 9


def test_held_out_photos_have_no_effect(untrained, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "photos")
    paths = sorted(folder.glob("*/*.png"))
    rows = [f"{path},{path.parent.name},{path},{'val' if path.stem == '0' else 'train'}" for path in paths]
    (tmp_path / "photos.csv").write_text("\n".join(["path,label,group,split", *rows]))
    history = train_embedder(untrained(), tmp_path / "photos.csv", tmp_path / "before.pt", HEAD)
    for path in folder.glob("*/0.png"):
        cv2.imwrite(str(path), 255 - cv2.imread(str(path)))
    assert train_embedder(untrained(), tmp_path / "photos.csv", tmp_path / "after.pt", HEAD) == history
    assert weights(tmp_path / "before.pt") == weights(tmp_path / "after.pt")


def test_views_are_the_whole_image_and_each_scale_alike():
    sizes = np.r_[-1, window_grid((48, 64)).scales]
    views = pick_views((48, 64), 500, np.random.default_rng(0))
    assert np.bincount(1 + sizes[views]).tolist() == [500] * 4
    assert set(views) == set(range(54))
