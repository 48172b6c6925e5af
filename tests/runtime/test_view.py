import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_calibration.parts import THUMBNAIL, find_parts
from edge_galleries.arrays import unpack
from edge_galleries.errors import InputError
from edge_galleries.manifest import View
from edge_runtime import Inspector
from edge_runtime.bench.accuracy import measure_accuracy
from edge_runtime.commands.console import read_view
from edge_runtime.view import tile_boxes
from support import LABELS, piece, save

LINE = "region: [40, 10, 256, 128]\ntiles: {rows: 1, columns: 2}\n"


def on_belt(left, right):
    frame = np.zeros((150, 320), np.uint8)
    frame[10:138, 40:296] = np.hstack([left, right])
    return frame


@pytest.fixture(scope="module")
def tiled(export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiled")
    (folder / "line.yaml").write_text(LINE)
    for label in LABELS:
        for number in range(6):
            save(folder / f"photos/{label}/{number}.png", on_belt(piece(label, number), piece(label, number + 6)))
    save(
        folder / "photos/brick/other-camera.png", cv2.resize(on_belt(piece("brick", 0), piece("brick", 1)), (640, 300))
    )
    report = export(folder / "photos", folder / "bundle", view=read_view(folder / "line.yaml", None))
    assert ["other-camera.png is 640×300" in each for each in report.left_out] == [True]
    return Inspector(folder / "bundle", explain=True)


@settings(derandomize=True, deadline=None)
@given(st.integers(80, 300), st.integers(80, 300), st.integers(1, 5), st.integers(1, 5))
def test_tiles_cover_the_region_once(width, height, rows, columns):
    counts = np.zeros((310, 320), int)
    for x, y, across, down in tile_boxes(View(region=(7, 3, width, height), tiles=(rows, columns)), counts.shape):
        counts[y : y + down, x : x + across] += 1
    assert (counts[3 : 3 + height, 7 : 7 + width] == 1).all()
    assert counts.sum() == width * height


def test_each_tile_is_a_gallery_photo_and_a_files_tiles_are_one_part(tiled):
    gallery = tiled.surfaces.gallery
    assert [(photo.size, photo.origin) for photo in gallery.photos[:2]] == [
        ((128, 128), (40, 10)),
        ((128, 128), (168, 10)),
    ]
    assert unpack(tiled.bundle.read(gallery.arrays))["groups"].tolist() == np.repeat(range(18), 2).tolist()


def test_files_tie_parts_together_in_chains():
    parts = find_parts(np.zeros(5, int), list("abbcd"), lambda _: np.zeros(THUMBNAIL, np.uint8), list("xxyyz"))
    assert parts.groups.tolist() == [0, 0, 0, 0, 1]


def test_each_tile_gets_its_own_answer(tiled):
    result = tiled.inspect(on_belt(piece("brick", 13), piece("grass", 13)))
    assert [(tile.box, tile.top_k[0].label) for tile in result.tiles] == [
        ((40, 10, 128, 128), "brick"),
        ((168, 10, 128, 128), "grass"),
    ]
    assert result.confidence <= 0.5
    boxes = np.array([each.box for each in result.explain.patches])
    assert (boxes[:, :2] >= (40, 10)).all()


def test_one_strange_tile_makes_the_frame_unknown_and_a_black_one_stops_it(tiled):
    checks = (np.indices((128, 128)) // 16).sum(axis=0).astype(np.uint8) % 2 * 200
    assert tiled.inspect(on_belt(piece("brick", 13), checks)).status == "unknown"
    assert "tile at [168, 10, 128, 128] is black" in tiled.inspect(on_belt(piece("brick", 13), checks * 0)).reason


@pytest.mark.parametrize(
    ("size", "cause"), [((640, 300), "was set for frames of 320×150"), ((160, 75), "does not fit")]
)
def test_a_frame_of_another_size_is_not_inspected(tiled, size, cause):
    assert cause in tiled.inspect(cv2.resize(on_belt(piece("brick", 13), piece("brick", 14)), size)).reason


def test_a_line_that_sees_frames_otherwise_is_refused(tiled):
    tiled.require_view((40, 10, 256, 128), (1, 2))
    with pytest.raises(InputError, match=r"no region and no tiles, but .* \[40, 10, 256, 128\] and 1 by 2 tiles"):
        tiled.require_view(None, None)


def test_edge_bench_sees_photos_in_the_same_way(tiled, tmp_path):
    for label in LABELS:
        save(tmp_path / label / "new.png", on_belt(piece(label, 13), piece(label, 14)))
    figures = measure_accuracy(tiled, tmp_path, perturb=False).recognition
    assert (figures.photos, figures.top1) == (6, 1)
