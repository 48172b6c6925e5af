"""From a frame, with or without a mask, to its defects."""

import tarfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec import structs

from edge_galleries.bundle import open_bundle
from edge_galleries.writer import writing
from edge_runtime import InputError, Inspector
from edge_runtime.anomaly.heat import Heat
from edge_runtime.bench.accuracy import measure_accuracy
from edge_runtime.bench.anomalies import measure_anomalies
from edge_runtime.check import check_bundle
from edge_runtime.defects import gating, matching
from edge_runtime.defects.editing import add, remove
from edge_runtime.defects.loading import load_embedder
from edge_runtime.defects.region import Region
from edge_runtime.engines.network import Network
from edge_runtime.inputs.images import ImageFile
from edge_runtime.inputs.listing import Photo
from edge_runtime.insight import Insight
from edits import STORED, copy_bundle
from flaws import KINDS, flawed, prefer_looks, write_flaws, write_table
from support import save


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A gallery of stripes, and a store of flaws."""
    folder = tmp_path_factory.mktemp("defects")
    add(copy_bundle(folder / "bundle"), write_flaws(folder, range(6)))
    return folder / "bundle"


@pytest.fixture(scope="module")
def looking(tmp_path_factory, root):
    """The same, with a search that uses the gallery's embedder. Its weights are made up, so its labels are poor."""
    with pytest.MonkeyPatch.context() as patch:
        prefer_looks(patch)
        add(bundle := copy_bundle(tmp_path_factory.mktemp("looks") / "bundle"), root.parent / "defects.csv")
    return bundle


def opened(root, **options):
    return Inspector(root, engine="onnxruntime", **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_flaw_gets_its_kind_and_its_matches(root, tmp_path, kind):
    pixels, mask = flawed(kind, 50)
    inspector = opened(root, top_k=3, pictures=tmp_path / "why")
    result = inspector.inspect(pixels, mask=mask)
    (defect,) = result.defects
    assert (defect.label, defect.box, defect.area) == (kind, cv2.boundingRect(mask), np.count_nonzero(mask))
    assert [each.label for each in defect.similar] == [kind] * 3
    assert cv2.imread(defect.picture) is not None
    assert {"mask", "match"} < result.stage_ms.keys()
    assert inspector.inspect(pixels, mask=save(tmp_path / "mask.png", mask)).defects == result.defects


def test_no_mask_an_empty_one_and_a_wrong_one_are_told_apart(root, tmp_path):
    pixels, mask = flawed("pit", 50)
    for name, image in (("a", pixels), ("empty", 0 * mask), ("small", mask[:40])):
        save(tmp_path / f"{name}.png", image)
    rows = [{"path": "a.png", "mask": cell} for cell in ("", "empty.png", "small.png", "gone.png")]
    none, empty, small, gone = (
        each.to_dict() for each in opened(root).inspect_all(write_table(tmp_path / "t.csv", rows))
    )
    assert "defects" not in none
    assert empty["defects"] == []
    assert (small["status"], gone["status"]) == ("not_inspected", "not_inspected")
    assert "small.png" in small["reason"]

    gallery_alone = opened(STORED / "bundle")
    assert {each.status for each in gallery_alone.inspect_all(tmp_path / "t.csv")} == {none["status"]}
    with pytest.raises(InputError, match="no defects to compare"):
        gallery_alone.inspect_all(tmp_path / "a.png", mask=tmp_path / "empty.png")


def test_very_many_regions_are_counted_and_the_largest_listed(looking, monkeypatch):
    monkeypatch.setattr(matching, "MOST_LISTED", 20)
    pixels, mask = flawed("pit", 50, side=128)[0], np.zeros((128, 128), np.uint8)
    mask[:96, :96] = 255 * np.kron(np.ones((8, 8)), np.pad(np.ones((6, 6)), 3))
    mask[105:125, 105:125] = 255
    inspector, calls = opened(looking), []
    assert inspector.networks == [inspector.matcher.network]
    run = inspector.matcher.network.run
    monkeypatch.setattr(inspector.matcher.network, "run", lambda *given: calls.append(1) or run(*given))
    result = inspector.inspect(pixels, mask=mask)
    assert (len(result.defects), result.more_defects, result.defects[0].area) == (20, 45, 400)
    assert all(defect.label for defect in result.defects)
    assert len(calls) == 1 + matching.MOST_EMBEDDED


@pytest.mark.parametrize(
    ("heat", "masked", "boxes", "decodes"), [(0.9, 0, [], 1), (2, 0, [(5, 5, 9, 9)], 2), (2, 1, [], 1)]
)
def test_regions_are_found_at_full_size_and_only_where_needed(
    root, tmp_path, monkeypatch, heat, masked, boxes, decodes
):
    inspector, sizes = opened(root), []
    inspector.finds_defects = True
    insight = Insight(heats=[Heat((0, 0, 2048, 2048), np.full((4, 4), heat))])
    monkeypatch.setattr(inspector.surfaces, "answer", lambda result, *_: (result, insight))

    def find(_, pixels):
        assert pixels.shape == (2048, 2048)
        return [Region((5, 5, 9, 9), np.ones((9, 9), np.uint8), anomaly=2.0)]

    monkeypatch.setattr(matching, "find_regions", find)
    decode = ImageFile.decode
    monkeypatch.setattr(ImageFile, "decode", lambda *given: sizes.append(given) or decode(*given))
    photo = save(tmp_path / "large.jpg", cv2.resize(flawed("pit", 0)[0], (2048, 2048)))
    result = inspector.inspect(photo, mask=np.zeros((2048, 2048), np.uint8) if masked else None)
    assert ([each.box for each in result.defects], len(sizes)) == (boxes, decodes)


def test_a_successor_takes_up_the_first_defect_and_the_loss_of_the_last(tmp_path):
    first, (pixels, mask) = opened(root := copy_bundle(tmp_path / "bundle")), flawed("pit", 50)
    add(root, write_flaws(tmp_path, [0], ["pit"]))
    second = first.successor()
    remove(root, label="pit")
    assert second.inspect(pixels, mask=mask).defects[0].label == "pit"
    assert (second.networks, second.successor().past) == (first.networks, None)


def test_a_bundle_of_defects_alone_can_gain_a_gallery_while_it_runs(tmp_path):
    add(root := copy_bundle(tmp_path / "bundle"), write_flaws(tmp_path, [0]))
    whole = open_bundle(root).manifest
    with writing(root) as writer:
        writer.commit(structs.replace(whole.as_base(), recognition=None))
    alone, (pixels, mask) = opened(root), flawed("pit", 0)
    assert (alone.networks, alone.inspect(pixels).status) == ([], "not_inspected")
    with pytest.raises(InputError, match="leave the bundle empty"):
        remove(root, tmp_path / "defects.csv")
    with writing(root) as writer:
        writer.commit(whole)
    result = alone.successor().inspect(pixels, mask=mask)
    assert (len(result.top_k), result.defects[0].similar[0].source) == (2, "pit0.png")


def test_a_mask_is_answered_even_where_roughness_is_not(tmp_path):
    with tarfile.open(STORED.parent / "format-2/roughness.tar.xz") as archive:
        archive.extractall(tmp_path, [each for each in archive if each.name.startswith("bundle")], filter="data")
    add(tmp_path / "bundle", write_flaws(tmp_path / "past", [0]))
    inspector, (pixels, mask) = opened(tmp_path / "bundle"), flawed("pit", 0)
    result = inspector.inspect(pixels[:24], mask=mask[20:44])  # It is smaller than a window.
    assert (result.status, result.roughness.grade, len(result.defects)) == ("ok", None, 1)
    assert inspector.inspect(pixels[:24]).status == "not_inspected"


@pytest.mark.parametrize(("noise", "precision"), [(0, "int8"), (1, "fp32")])
def test_a_low_precision_that_suits_the_gallery_must_suit_the_defects_too(looking, monkeypatch, noise, precision):
    inspector = opened(looking)
    fp32, looks_of = inspector.networks[0], gating.looks_of
    low = Network(fp32.store, fp32.model, structs.replace(fp32.variant, precision="int8"), fp32.engine)
    monkeypatch.setattr(low, "identity", lambda: ["a device", noise])
    monkeypatch.setattr(gating, "looks_of", lambda *given: np.roll(looks_of(*given), noise, axis=1))
    assert load_embedder(inspector.bundle, inspector.past, [low], "auto", "auto").variant.precision == precision


def test_check_and_accuracy_cover_the_defects(root, looking, tmp_path):
    for bundle, networks in ((root, 1), (looking, 2)):
        assert sum("passed its self-test" in line for line in check_bundle(bundle, "onnxruntime")) == networks
    rows = [
        {"path": f"pit{n}.png", "label": label, "mask": f"masks/pit{n}.png"}
        for n, label in ((5, "pit"), (6, "pit"), (7, "stain"))
    ]
    write_flaws(tmp_path, range(5, 8), ["pit"])
    figures = measure_accuracy(opened(root), write_table(tmp_path / "t.csv", rows), perturb=False).defects
    assert (figures.regions, figures.right, figures.macro, figures.in_store) == (3, pytest.approx(2 / 3), 0.5, 1)


def test_anomaly_figures_agree_with_scikit_learn(monkeypatch):
    from sklearn.metrics import roc_auc_score

    inspector, random = opened(STORED / "bundle"), np.random.default_rng(0)
    bad = random.random(40) < 0.4
    scores, blank = (random.random(40) * 1.2 + 0.5 * bad).round(1), inspector.inspect(flawed("pit", 0)[0])
    monkeypatch.setattr(inspector, "finish", lambda job: replace(blank, anomaly=scores[int(job.source)]))
    photos = [Photo(Path(str(row)), "", "crack" if each else "fine") for row, each in enumerate(bad)]
    figures = measure_anomalies(inspector, ["fine"], photos, [])
    assert figures.auroc == pytest.approx(roc_auc_score(bad, scores))
    assert (figures.false_alarms, figures.caught) == ((scores[~bad] > 1).mean(), (scores[bad] > 1).mean())
