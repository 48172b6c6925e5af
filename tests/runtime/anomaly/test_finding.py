"""A real embedder, from photos of a brushed surface to the regions of new frames."""

import shutil
from unittest import mock

import cv2
import numpy as np
import pytest

from edge_export.timing import time_frames
from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime import Inspector
from edge_runtime.gallery.editing import add, remove

SIDE = 160


def surface(seed, flaw=None, at=(100, 60), width=SIDE):
    grain = cv2.blur(np.random.default_rng(seed).normal(0, 25, (SIDE, width)), (9, 1))
    pixels, (x, y) = (140 + grain).astype(np.uint8), at
    if flaw == "pit":
        cv2.circle(pixels, at, 7, 30, -1)
    if flaw == "crack":
        cv2.line(pixels, (x - 5, y - 18), (x + 5, y + 18), 30, 2)
    return pixels


def write(folder, flaw, seeds, width=SIDE):
    folder.mkdir(parents=True)
    for seed in seeds:
        at = tuple(np.random.default_rng(seed).integers(25, SIDE - 25, 2).tolist())
        cv2.imwrite(str(folder / f"{seed}.png"), surface(seed, flaw, at, width))
    return folder


@pytest.fixture(scope="module")
def good_alone(tmp_path_factory, export):
    folder = tmp_path_factory.mktemp("good")
    write(folder / "photos/Good", None, range(16))
    report = export(folder / "photos", folder / "bundle", good=["good"])
    assert any("set for 2% false alarms" in note for note in report.notes)
    return folder / "bundle"


def test_an_export_times_frames_with_a_defect_though_its_photos_have_none(good_alone):
    inspector, photos = Inspector(good_alone), sorted(good_alone.parent.glob("photos/*/*.png"))
    with mock.patch.object(inspector.matcher, "answer", wraps=inspector.matcher.answer) as answer:
        assert time_frames(inspector, [(photo, None) for photo in photos], 11, 600).frames == 11
    assert [bool(call.args[1]) for call in answer.call_args_list[-11:]] == [True, *[False] * 9, True]


def test_good_photos_alone_find_a_flaw_and_pass_new_good_frames(good_alone):
    inspector = Inspector(good_alone)
    passed = [inspector.inspect(surface(seed)) for seed in range(100, 120)]
    assert sum(result.anomaly <= 1 and result.to_dict()["defects"] == [] for result in passed) >= 19
    result = inspector.inspect(surface(100, "pit"))
    assert result.anomaly > 1
    assert result.status == "unknown"
    assert np.abs(np.subtract(result.defects[0].box, (93, 53, 15, 15))).max() <= 2


def test_taught_defects_get_their_labels_and_the_good_photos_must_stay(good_alone, tmp_path):
    bundle = shutil.copytree(good_alone, tmp_path / "bundle")
    add(bundle, write(tmp_path / "pit", "pit", range(20, 26)), write(tmp_path / "crack", "crack", range(30, 36)))
    inspector = Inspector(bundle)
    for flaw in (None, "pit", "crack"):
        result = inspector.inspect(surface(101, flaw))
        assert (result.top_k[0].label, result.anomaly > 1) == (flaw or "Good", bool(flaw))
    with pytest.raises(InputError, match="at least two photos of Good"):
        remove(bundle, label="Good")


def test_a_mark_that_is_taught_as_good_passes_and_leaves_the_thresholds(good_alone, tmp_path, caplog):
    bundle, marked = shutil.copytree(good_alone, tmp_path / "bundle"), write(tmp_path / "Good", "pit", [40])
    add(bundle, marked)
    assert "a mark that the others lack: Good/40.png" in caplog.text
    before, after = Inspector(good_alone), Inspector(bundle)
    assert before.inspect(marked / "40.png").anomaly > 1 >= after.inspect(marked / "40.png").anomaly
    assert after.inspect(surface(101, "crack")).defects
    was, now = (each.surfaces.gallery.settings for each in (before, after))
    assert now.anomaly.threshold < 1.5 * was.anomaly.threshold
    assert now.unknown_threshold < 1.5 * was.unknown_threshold


def test_a_good_class_whose_photos_are_replaced_stays_good(tmp_path, export):
    write(tmp_path / "photos/brushed", None, range(3))
    export(write(tmp_path / "photos/pitted", "pit", range(3)).parent, tmp_path / "bundle", good=["brushed", "pitted"])
    remove(tmp_path / "bundle", label="pitted")
    add(tmp_path / "bundle", write(tmp_path / "pitted", "pit", range(5, 8)))
    assert Inspector(tmp_path / "bundle").surfaces.gallery.good == ("brushed", "pitted")


def test_one_flawed_tile_is_not_outvoted(tmp_path, export):
    write(tmp_path / "photos/good", None, range(12), 2 * SIDE)
    export(tmp_path / "photos", tmp_path / "bundle", good=["good"], view=View(tiles=(1, 2)))
    result = Inspector(tmp_path / "bundle").inspect(surface(100, "pit", (250, 90), 2 * SIDE))
    assert [tile.anomaly > 1 for tile in result.tiles] == [False, True]
    assert (result.status, result.anomaly) == ("unknown", result.tiles[1].anomaly)
    assert np.abs(np.subtract(result.defects[0].box, (243, 83, 15, 15))).max() <= 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"good": ["fine"]}, "names 'fine', and the gallery's labels are good, pit"),
        ({"good": ["pit"]}, "at least two photos of pit"),
        ({"good": ["good"], "patches": "crops"}, "cannot go with --patches crops"),
    ],
)
def test_refusals_name_the_cause(tmp_path, export, options, cause):
    write(tmp_path / "photos/good", None, range(3))
    write(tmp_path / "photos/pit", "pit", [9])
    with pytest.raises(InputError, match=cause):
        export(tmp_path / "photos", tmp_path / "bundle", **options)
