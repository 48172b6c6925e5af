import io
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from edge_galleries.manifest import Layout
from edge_runtime.canvas import Canvas, decode_for, resize
from edge_runtime.inputs.images import ImageFile
from edge_runtime.shapes import (
    MOST_STRETCH,
    MOST_TILES,
    canvas_shape,
    choose_aspects,
    layout_for,
    shape_with_area,
    tile_corners,
)
from edge_runtime.windows import window_grid

sizes = st.tuples(st.integers(16, 6000), st.integers(16, 6000))


@pytest.mark.parametrize(
    ("shape", "counts"), [((196, 196), [4, 9, 25]), ((168, 224), [6, 12, 35]), ((224, 168), [6, 12, 35])]
)
def test_the_grid_has_the_papers_patch_counts(shape, counts):
    grid = window_grid(shape)
    assert np.bincount(grid.scales).tolist() == counts
    assert (grid.boxes.min(), grid.boxes.max()) == (0, 1)


def test_a_window_is_placed_in_the_frames_own_pixels():
    square, wide = (Canvas.of(np.zeros(size, np.uint8), [(128, 128)]) for size in ((512, 512), (256, 384)))
    assert square.window_box(0, square.size) == (0, 0, 448, 448)
    assert wide.window_box(38, wide.size) == (128, 0, 224, 224)
    assert wide.window_box(38 + 37, wide.size) == (288, 160, 96, 96)


@pytest.mark.parametrize(
    ("photos", "aspects"),
    [
        ([(384, 512)] * 9 + [(380, 512)], [4 / 3]),
        ([(384, 512)] * 3 + [(512, 384)] * 6, [3 / 4, 4 / 3]),
        ([(100, 100)] * 4 + [(100, 250)] * 3 + [(250, 100)] * 2, [1, 2.5, 0.4]),
        ([(100, 1200)], [3]),
    ],
)
def test_shapes_follow_the_gallery(photos, aspects):
    assert choose_aspects(photos) == pytest.approx(aspects)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(sizes, min_size=1, max_size=12), sizes)
def test_tiles_cover_every_frame_with_little_stretch(photos, frame):
    shapes = [shape_with_area(aspect, 192, 14) for aspect in choose_aspects(photos)]
    layout = layout_for(frame, shapes)
    height, width = canvas_shape(frame, layout)
    stretch = (frame[1] / frame[0]) / (width / height)
    assert len(shapes) <= 3
    assert abs(math.log(stretch)) <= math.log(MOST_STRETCH) + 1e-9 or layout.rows * layout.columns == MOST_TILES
    covered = np.zeros((height, width), bool)
    for top, left in tile_corners((height, width), layout):
        assert covered[top : top + layout.tile[0], left : left + layout.tile[1]].shape == layout.tile
        covered[top : top + layout.tile[0], left : left + layout.tile[1]] = True
    assert covered.all()


@pytest.mark.parametrize(
    ("size", "shape", "tiles"),
    [
        ((1000, 3001), (112, 336), (1, 1)),
        ((1000, 3100), (196, 196), (1, 3)),
        ((8000, 1000), (168, 224), (11, 1)),
        ((512, 384), (168, 224), (2, 1)),
    ],
)
def test_long_frames_are_tiled_only_where_no_shape_fits(size, shape, tiles):
    assert layout_for(size, [shape]) == Layout(0, shape, *tiles)


def test_tiles_come_in_order_and_nothing_is_cropped():
    frame = np.repeat(np.array([10, 80, 160, 250], np.uint8), 50)[None].repeat(50, axis=0)
    tiles = Canvas.of(frame, [(28, 28)]).tiles()
    assert [np.unique(tile).tolist() for tile in tiles] == [[10], [80], [160], [250]]
    assert tiles[0].shape == (1, 28, 28, 3)


@pytest.mark.parametrize("size", [(700, 900), (3001, 4003), (40, 4000)])
def test_shrinking_does_not_alias_fine_texture(size):
    stripes = np.tile(np.array([0, 255], np.uint8), size[1])[None, : size[1]].repeat(size[0], axis=0)
    assert np.abs(resize(stripes, (56, 70)) - 127.5).max() < 12


@pytest.mark.parametrize("ratio", [1.8, 2, 2.29, 2.6, 3.1])
def test_the_quick_way_to_shrink_keeps_the_picture_and_the_noise_of_a_true_average(ratio):
    size = round(128 * ratio), round(96 * ratio)
    photo = data.coffee()[: size[1], : size[0]]
    noise = np.random.default_rng(0).normal(128, 20, size[::-1]).astype(np.uint8)
    exact = [cv2.resize(each, (128, 96), interpolation=cv2.INTER_AREA) for each in (photo, noise)]
    assert np.abs(resize(photo, (96, 128)).astype(int) - exact[0]).mean() < 1
    assert resize(noise, (96, 128)).std() == pytest.approx(exact[1].std(), rel=0.1)


@pytest.mark.parametrize(("orientation", "height"), [(1, 3003), (6, 3000)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_large_jpeg_that_shrinks_as_it_decodes_gives_the_same_canvas(mode, orientation, height):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(data.coffee()).resize((4000, height)).convert(mode).save(file, "JPEG", exif=exif)
    image, shapes = ImageFile(file.getvalue(), "large.jpg"), [(168, 224), (224, 168)]
    small = decode_for(image, shapes)
    fast, whole = Canvas.of(small, shapes, image.size), Canvas.of(image.decode(), shapes)
    assert sorted(small.shape[:2]) == [375, 500]
    assert (fast.size, fast.layout) == (whole.size, whole.layout)
    assert np.abs(fast.pixels.astype(int) - whole.pixels).mean() < 1.2


@pytest.mark.parametrize("width", range(260, 1400, 38))
def test_a_hairline_keeps_its_contrast_wherever_it_lies(width):
    sums = []
    for x in range(100, 130):
        frame = np.zeros((round(width * 8 / 224), width), np.uint8)
        frame[:, x] = 255
        sums.append(int(resize(frame, (8, 224))[4].sum()))
    assert max(sums) < 1.25 * min(sums)
