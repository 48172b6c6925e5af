import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data, measure

from edge_galleries.errors import InputError
from edge_runtime.inputs.annotations import list_annotated, mask_regions, masks_for
from support import ROOT, save

SIZE = (90, 120)
BOXES = [(10, 8, 30, 20), (60, 40, 40, 30), (12, 60, 20, 22)]


def classes(*values, dtype=np.uint8):
    mask = np.zeros(SIZE + np.shape(values[0]), dtype)
    for (x, y, width, height), value in zip(BOXES, values, strict=True):
        mask[y : y + height, x : x + width] = value
    return mask


def read(path, label=None):
    return masks_for(path)(None, SIZE, label)


def labels(regions):
    return [each.label for each in regions]


def jpeg(mask, quality):
    return cv2.imdecode(cv2.imencode(".jpg", mask, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_UNCHANGED)


def paletted(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def with_alpha(colours, alpha):
    return np.dstack([colours, alpha])


WHITE, COLOURS = classes(255, 255, 255), classes((0, 0, 255), (0, 128, 0), (0, 0, 255))
NOISE = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
NONE, TWO, RED_GREEN = (
    [None] * 3,
    ["class 1", "class 2", "class 1"],
    ["class #ff0000", "class #008000", "class #ff0000"],
)


@pytest.mark.parametrize(
    ("name", "mask", "expected"),
    [
        ("binary.png", WHITE, NONE),
        ("binary.bmp", WHITE, NONE),
        ("three-channels.png", np.dstack([WHITE] * 3), NONE),
        ("opaque.png", with_alpha(np.dstack([WHITE] * 3), np.full(SIZE, 255, np.uint8)), NONE),
        ("binary.webp", WHITE, NONE),
        ("ones.png", classes(1, 1, 1), ["class 1"] * 3),
        ("numbers.png", classes(1, 2, 1), TWO),
        ("spread.png", classes(60, 255, 120), ["class 60", "class 255", "class 120"]),
        ("wide.png", classes(65535, 65535, 65535, dtype=np.uint16), NONE),
        ("wide-numbers.tif", classes(1, 2, 1, dtype=np.uint16), TWO),
        ("wide-instances.png", classes(1001, 1002, 7, dtype=np.uint16), ["class 1001", "class 1002", "class 7"]),
        ("colours.png", COLOURS, RED_GREEN),
        ("on-white.png", np.where(WHITE[..., None] > 0, COLOURS, 255), RED_GREEN),
        ("black-ink.png", with_alpha(0 * NOISE, WHITE), NONE),
        ("faint-layer.png", with_alpha(np.where(WHITE[..., None] > 0, COLOURS, NOISE), WHITE // 3), RED_GREEN),
        ("cut-out.png", with_alpha(NOISE, WHITE), NONE),
        ("binary.jpg", WHITE, NONE),
        ("greys.jpg", classes(128, 255, 64), ["class 128", "class 255", "class 64"]),
        ("colours.jpg", COLOURS, RED_GREEN),
    ],
)
def test_every_kind_of_mask_gives_the_same_regions(tmp_path, name, mask, expected):
    regions = read(save(tmp_path / name, mask))
    assert labels(regions) == expected == labels(mask_regions((tmp_path / name).read_bytes(), SIZE))
    assert np.abs(np.subtract([each.box for each in regions], BOXES)).max() <= 2 * (name == "colours.jpg")
    assert all(each.mask.mean() > 0.85 and each.mask.dtype == np.uint8 and each.mask.max() == 1 for each in regions)


def test_palettes(tmp_path):
    indices, path = classes(1, 2, 1), tmp_path / "mask.png"
    voc = np.zeros((256, 3))
    voc[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    banded = np.where(cv2.dilate(indices, np.ones((5, 5))) > indices, 255, indices).astype(np.uint8)
    for image, options, expected in [
        (paletted(banded, voc), {}, TWO),
        (paletted(indices, voc[:3]), {"bits": 2}, TWO),
        (paletted(indices, [(0, 0, 0)] * 3), {}, TWO),
        (paletted(indices, voc[:3]), {"transparency": 0}, TWO),
        (paletted(1 - WHITE // 255, [(255, 255, 255), (0, 0, 0)]), {}, NONE),
        (Image.fromarray(WHITE > 0), {}, NONE),
        (Image.fromarray(np.dstack([0 * WHITE, WHITE])), {}, NONE),
    ]:
        image.save(path, **options)
        assert [(each.box, each.label) for each in read(path)] == list(zip(BOXES, expected, strict=True))


def blobs(seed, values):
    """Three ellipses, apart from each other, drawn four times too large."""
    rng, large = np.random.default_rng(seed), np.zeros((360, 480, *np.shape(values[0])), np.uint8)
    for centre, value in zip([(100, 90), (350, 180), (110, 270)], values, strict=True):
        cv2.ellipse(large, centre, rng.integers(28, 60, 2).tolist(), rng.uniform(0, 180), 0, 360, value, -1)
    return cv2.resize(large, SIZE[::-1], interpolation=cv2.INTER_AREA)


SOFTENINGS = {
    "antialiased": lambda mask: mask,
    "blurred": lambda mask: cv2.GaussianBlur(mask, None, 1.5),
    "once a JPEG": lambda mask: jpeg(mask, 75),
    "enlarged": lambda mask: cv2.resize(cv2.resize(mask, (60, 45), interpolation=3), SIZE[::-1], interpolation=0),
}


@pytest.mark.parametrize("softening", [*SOFTENINGS, 50, 90])
@pytest.mark.parametrize(
    "values", [(255, 255, 255), (90, 90, 90), (80, 255, 160), ((0, 0, 255), (0, 255, 0), (255, 255, 0))]
)
def test_soft_edges_make_no_classes_and_no_specks(tmp_path, softening, values):
    for seed in range(5):
        mask = blobs(seed, values)
        if softening in SOFTENINGS:
            path = save(tmp_path / "mask.png", SOFTENINGS[softening](mask))
        else:
            cv2.imwrite(str(path := tmp_path / "mask.jpg"), mask, [cv2.IMWRITE_JPEG_QUALITY, softening])
        regions = read(path)
        assert len(regions) == 3, seed
        assert len(set(labels(regions))) == len(set(values)), seed
        true_area = blobs(seed, (255,) * 3).sum() / 255
        assert sum(int(each.mask.sum()) for each in regions) == pytest.approx(true_area, rel=0.12)


def test_a_soft_edge_in_a_palette_is_no_class(tmp_path):
    steps = blobs(0, (15, 15, 15))
    paletted(steps, [(17 * step, 0, 0) for step in range(16)]).save(tmp_path / "mask.png")
    assert labels(read(tmp_path / "mask.png")) == ["class #ff0000"] * 3


def test_a_wide_blur_is_cut_at_half_height():
    mask = np.zeros((300, 300), np.uint8)
    mask[60:240, 60:240] = 255
    for sigma in (4, 10, 25):
        (region,) = mask_regions(cv2.GaussianBlur(mask, None, sigma), (300, 300))
        assert np.abs(np.subtract(region.box, (60, 60, 180, 180))).max() <= 2


@pytest.mark.parametrize("values", [(1, 2), (100, 200), (255, 128)])
def test_classes_that_touch_or_nest_stay_apart(values):
    mask = np.zeros(SIZE, np.uint8)
    mask[10:60, 10:60], mask[20:30, 20:30], mask[70, 5:100] = *values, values[0]
    found = [(each.box, int(each.mask.sum())) for each in mask_regions(mask, SIZE)]
    assert found == [((10, 10, 50, 50), 2400), ((20, 20, 10, 10), 100), ((5, 70, 95, 1), 95)]


def test_many_touching_instances():
    mask = np.zeros(SIZE, np.uint16)
    mask[5:80, 10:110] = np.arange(1, 301).reshape(15, 20).repeat(5, 0).repeat(5, 1)
    regions = mask_regions(mask, SIZE)
    assert [each.box for each in regions] == [(x, y, 5, 5) for y in range(5, 80, 5) for x in range(10, 110, 5)]


def test_tiny_regions_survive_unless_they_are_a_soft_edges_crumbs():
    mask = WHITE.copy()
    mask[0, 0] = mask[10, 42] = mask[85:87, 110:112] = 255
    assert sorted(int(each.mask.sum()) for each in mask_regions(mask, SIZE))[:3] == [1, 1, 4]
    mask[7, 10:40], mask[40, 10] = np.linspace(5, 120, 30), 140
    assert {each.box for each in mask_regions(mask, SIZE)} == {*BOXES, (0, 0, 1, 1), (110, 85, 2, 2)}


@pytest.mark.parametrize("name", ["empty.png", "empty.jpg", "clear.png"])
def test_an_empty_mask_has_no_defect(tmp_path, name):
    mask = with_alpha(NOISE, 0 * WHITE) if name == "clear.png" else 0 * WHITE
    assert read(save(tmp_path / name, mask)) == []


def test_a_defect_may_cover_the_whole_border_where_the_mask_cannot_be_inverted(tmp_path):
    marked, area = WHITE == 0, 90 * 120 - sum(width * height for *_, width, height in BOXES)
    for regions in (read(save(tmp_path / "a.png", marked.view(np.uint8))), mask_regions(marked, SIZE)):
        assert [(each.box, each.mask.sum()) for each in regions] == [((0, 0, 120, 90), area)]


def test_a_wide_defect_at_one_side_is_not_taken_for_an_inverted_mask(tmp_path):
    mask = np.zeros(SIZE, np.uint8)
    mask[:, :75] = 255
    assert [each.box for each in read(save(tmp_path / "a.png", mask))] == [(0, 0, 75, 90)]


def test_a_full_mask_is_one_region():
    assert [each.box for each in mask_regions(np.ones(SIZE, bool), SIZE)] == [(0, 0, 120, 90)]


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("small.png", WHITE[:45, :60], "is for 60×45 pixels, but the image is 120×90.$"),
        ("turned.png", WHITE.T, "EXIF"),
        ("inverted.png", 255 - WHITE, "invert"),
        ("inverted-at-the-border.png", 255 - np.roll(WHITE, -12, axis=1), "invert"),
        ("inverted-band.png", np.repeat(np.uint8([255, 0, 255]), (70, 20, 30))[None].repeat(90, axis=0), "invert"),
        ("photo.png", NOISE, "looks like a photo"),
        ("grey-photo.jpg", NOISE[..., 0], "looks like a photo"),
        ("dark-photo.png", data.camera()[:360:4, :480:4], "looks like a photo"),
        ("faint.jpg", WHITE // 100, "save it as PNG"),
    ],
)
def test_a_mask_that_would_mislead_is_refused_by_name(tmp_path, name, mask, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(save(tmp_path / name, mask))


def test_a_mask_is_turned_upright_like_its_photo(tmp_path):
    exif, stored = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(np.rot90(WHITE)).save(stored, "PNG", exif=exif)
    (tmp_path / "mask.png").write_bytes(stored.getvalue())
    assert [each.box for each in read(tmp_path / "mask.png")] == BOXES


@pytest.mark.parametrize(
    ("file", "text", "mask"),
    [
        ("classes.txt", "crack\npit\n", classes(1, 2, 1)),
        ("class_names.txt", "_background_\r\ncrack\r\npit", classes(1, 2, 1)),
        ("labelmap.txt", "# label:color_rgb::\nbackground:0,0,0::\npit:0,128,0::\ncrack:255,0,0::\n", COLOURS),
    ],
)
def test_named_classes_beat_a_label_unless_there_is_only_one(tmp_path, file, text, mask):
    (tmp_path / file).write_text(text)
    assert labels(read(save(tmp_path / "masks/a.png", mask), "stain")) == ["crack", "pit", "crack"]
    assert labels(read(save(tmp_path / "masks/b.png", classes(1, 1, 1)), "stain")) == ["stain"] * 3


def test_probabilities_may_overshoot_a_little():
    mask = classes(0.7, 1.001, 0.9, dtype=np.float32)
    assert [each.box for each in mask_regions(mask, SIZE)] == BOXES


def test_a_mask_that_is_all_a_coloured_background_has_no_defect(tmp_path):
    (tmp_path / "labelmap.txt").write_text("background:0,128,0::\npit:200,0,0::")
    assert read(save(tmp_path / "a.png", np.full((*SIZE, 3), (0, 128, 0), np.uint8))) == []


@pytest.mark.parametrize("ground", [(0, 0, 0), (255, 255, 255), (0, 128, 0)])
@pytest.mark.parametrize("folder", ["SegmentationClass", "SegmentationClass/line3/may/night"])
def test_named_colours_need_no_guess_at_the_background_or_the_class(tmp_path, ground, folder):
    (tmp_path / "labelmap.txt").write_text("background:{},{},{}::\nrust:250,50,83::".format(*ground))
    mask = np.full((*SIZE, 3), (83, 50, 250), np.uint8)
    mask[:30, :30] = ground
    regions = read(save(tmp_path / folder / "a.png", mask), "night")
    assert [(each.label, each.mask.sum()) for each in regions] == [("rust", 90 * 120 - 30 * 30)]


@pytest.mark.parametrize("seed", range(3))
def test_scattered_regions_keep_their_places_and_pixels(seed):
    rng, mask = np.random.default_rng(seed), np.zeros((300, 400), np.uint8)
    for x, y, radius in rng.integers(0, (400, 300, 12), (12, 3)).tolist():
        cv2.circle(mask, (x, y), radius, 255, cv2.FILLED)
    expected = {(each.bbox[1::-1], each.image.tobytes()) for each in measure.regionprops(measure.label(mask))}
    assert {(each.box[:2], each.mask.tobytes()) for each in mask_regions(mask, mask.shape)} == expected


@pytest.mark.parametrize("mask", [WHITE > 0, WHITE.astype(np.int64), WHITE / 300 + 0.1, WHITE / 1.0, WHITE[..., None]])
def test_arrays(mask):
    assert [each.box for each in mask_regions(mask, SIZE)] == BOXES


@pytest.mark.parametrize(
    "mask", [None, np.zeros(5), np.full(SIZE, np.nan), np.full(SIZE, -1), np.zeros((3, *SIZE)), WHITE.T]
)
def test_bad_arrays(mask):
    with pytest.raises(InputError, match="The mask"):
        mask_regions(mask, SIZE)


def test_too_many_regions():
    mask = np.zeros((300, 300), bool)
    mask[::2, ::2] = True
    with pytest.raises(InputError, match="limit is 10,000"):
        mask_regions(mask, mask.shape)


def test_real_soft_masks_lose_only_crumbs():
    table = Path(ROOT, "../shared/data/magnetic-tile/defects.csv")
    if not table.exists():
        pytest.skip("The Magnetic Tile data is not in ../shared/data.")
    for each in list_annotated(table)[::6]:
        mask = np.array(Image.open(each.photo.mask))
        regions = each.regions(mask.shape)
        assert 0 <= (mask > mask.max() / 2).sum() - sum(int(region.mask.sum()) for region in regions) <= 8
        assert all((region.label, region.notes) == (each.photo.label, {}) for region in regions)
