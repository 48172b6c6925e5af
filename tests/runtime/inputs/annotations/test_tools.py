import base64
import itertools
import json
import math
import tracemalloc

import cv2
import numpy as np
import pytest
from skimage.measure import points_in_poly

from edge_galleries.errors import InputError
from edge_runtime.inputs.annotations import masks_for
from edge_runtime.inputs.annotations.painting import polygon
from edge_runtime.inputs.annotations.rle import run_lengths
from support import ROOT

SIZE = (50, 80)
SQUARE = [[10, 5], [30, 5], [30, 15], [10, 15]]
BOX = (10, 5, 20, 10)


@pytest.fixture
def read(tmp_path):
    def read(content, name="part.json", image="part7.png", size=SIZE):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return masks_for(tmp_path / name)(tmp_path / image, size)

    return read


def painted(regions, size=SIZE):
    frame = np.zeros(size, np.uint8)
    for each in regions:
        x, y, width, height = each.box
        frame[y : y + height, x : x + width] |= each.mask
    return frame


def coco(*annotations, size=SIZE):
    return {
        "images": [{"id": 7, "file_name": "C:\\shots\\Part7.PNG", "height": size[0], "width": size[1]}],
        "categories": [{"id": 3, "name": "crack"}],
        "annotations": [{"image_id": 7, "category_id": 3, **each} for each in annotations],
    }


def labelme(*shapes):
    return {"imageHeight": 50, "imageWidth": 80, "shapes": [{"label": "crack", **each} for each in shapes]}


def via(shape, **attributes):
    regions = [{"shape_attributes": shape, "region_attributes": attributes or {"type": "crack"}}]
    return {"part7.png123": {"filename": "part7.png", "regions": regions, "file_attributes": {}}}


def via3(xy, values=None, **parts):
    """A project as VIA 3 saves it, with one region. `parts` are added to its own."""
    project = {
        "project": {"pname": "Unnamed VIA Project", "vid_list": ["1"]},
        "config": {"ui": {"spatial_region_label_attribute_id": ""}},
        "attribute": {"1": {"aname": "Flaw", "anchor_id": "FILE1_Z0_XY1", "type": 4, "options": {"c": "crack"}}},
        "file": {"1": {"fid": "1", "fname": "part7.png", "type": 2, "loc": 1, "src": ""}},
        "view": {"1": {"fid_list": [1]}},
        "metadata": {"1_aB3dE5fG": {"vid": "1", "flg": 0, "z": [], "xy": xy, "av": values or {"1": "c"}}},
    }
    return {name: part | parts.get(name, {}) for name, part in project.items()}


def runs(mask):
    return [0] * int(mask[0, 0]) + [len(list(run)) for _, run in itertools.groupby(mask.T.ravel())]


VIA_SQUARE = {"name": "polygon", "all_points_x": [10, 30, 30, 10], "all_points_y": [5, 5, 15, 15]}
SQUARE_RUNS = [505, *[10, 40] * 19, 10, 2535]
PATCH = base64.b64encode(cv2.imencode(".png", np.ones((10, 20), np.uint8))[1]).decode()


@pytest.mark.parametrize(
    "document",
    [
        coco({"segmentation": [[10, 5, 30, 5, 30, 15, 10, 15]]}),
        coco({"segmentation": [10, 5, 30, 5, 30, 15, 10, 15], "image_id": "7", "area": math.nan}),
        coco({"segmentation": [], "bbox": BOX}),
        coco({"segmentation": {"size": SIZE, "counts": SQUARE_RUNS}}),
        labelme({"points": SQUARE}),
        labelme({"points": SQUARE, "label": " \x1b[32mcrack\x1b[0m\0"}),
        labelme({"points": [[30, 15], [10, 5]], "shape_type": "rectangle"}),
        labelme({"points": [[10.4, 5], [29.4, 14]], "shape_type": "mask", "mask": PATCH}),
        via(VIA_SQUARE),
        via({"name": "polyline", "all_points_x": [10, 30, 30, 10, 10], "all_points_y": [5, 5, 15, 15, 6]}),
        via({"name": "rect", "x": 10, "y": 5, "width": 20, "height": 10}, Flaw={"crack": True, "pit": False}),
        {"a": {"filename": "part7.jpg", "regions": {"0": via(VIA_SQUARE)["part7.png123"]["regions"][0]}}},
        {
            "_via_img_metadata": via(VIA_SQUARE, Class="2"),
            "_via_attributes": {"region": {"Class": {"options": {"2": "crack"}}}},
        },
        {
            "_via_img_metadata": via(VIA_SQUARE, Class={"2": True, "3": False}),
            "_via_attributes": {"region": {"Class": {"options": {"2": "crack", "3": "pit"}}}},
        },
        {"a": {**via(VIA_SQUARE)["part7.png123"], "filename": "https://cam.test/part%37.png?at=a/b"}},
        via3([2, *BOX]),
        via3([7, *np.ravel(SQUARE).tolist()]),
        via3([6, *np.ravel(SQUARE).tolist(), 10, 6]),
        via3([8, 30, 9, 14, 5, 22, 15, 10, 12]),
        via3([2, *BOX], file={"1": {"fname": "Shot", "type": 2, "loc": 3, "src": "file:///C:/a%20b/part7.png"}}),
        via3([2, *BOX], file={"2": {"fname": "part7.mp4", "type": 4}}, metadata={"gone": {"vid": 9, "xy": [1, 5, 5]}}),
        coco({"bbox": BOX, "attributes": {"occluded": False, "rotation": 0.0}}),
        "\ufeff" + json.dumps(labelme({"points": SQUARE})),
    ],
)
def test_one_square_in_every_format(read, document):
    (region,) = read(document)
    assert (region.box, region.label, region.notes, region.mask.min()) == (BOX, "crack", {}, 1)


@pytest.mark.parametrize(
    "line", ["1 .125 .1 .375 .1 .375 .3 .125 .3", "1.0\t0,25 0,2 0,25 0,2\r\n\r\n", "1 .25 .2 .25 .2 0.9"]
)
@pytest.mark.parametrize(
    ("file", "text", "label"),
    [
        ("data.yaml", "names: [pit, no]", "no"),
        ("data.yaml", "names:\n  1: deep crack", "deep crack"),
        ("classes.txt", "\ufeffpit\r\ncrack\r\n", "crack"),
        ("other.txt", "", "class 1"),
    ],
)
def test_yolo(read, tmp_path, line, file, text, label):
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / file).write_text(text, "utf-8")
    assert [(each.box, each.label) for each in read(line, "labels/train/a.txt")] == [(BOX, label)]


def test_polygons_hold_the_pixels_whose_centres_they_hold():
    rng = np.random.default_rng(1)
    centres = np.argwhere(np.ones(SIZE))[:, ::-1] + 0.5
    for _ in range(60):
        points = rng.uniform(-20, (100, 70), (rng.integers(5, 12), 2))
        assert (painted([polygon(points, SIZE)]).ravel() == points_in_poly(centres, points)).all()


def test_a_hairline_and_a_dot_of_a_polygon_are_kept(read):
    line, dot = read(
        coco({"segmentation": [[5, 5.1, 60, 5.2, 60, 5.3]]}, {"segmentation": [[9.1, 9.1, 9.2, 9.1, 9.2, 9.3]]})
    )
    assert (line.box, dot.box) == ((5, 5, 56, 1), (9, 9, 1, 1))


def test_run_lengths_round_trip(read):
    rng = np.random.default_rng(2)
    for share in (0.001, 0.1, 0.9, 1):
        mask = rng.random(SIZE) < share
        assert (painted(read(coco({"segmentation": {"size": SIZE, "counts": runs(mask)}}))) == mask).all()


def test_compressed_run_lengths():
    # By hand: 40 is 8 with "more" set, then 1. The fourth is stored as 2 - 5, which is 29 in five bits.
    assert run_lengths("X153M0").tolist() == [40, 5, 3, 2, 3]


def test_results_lists_match_the_number_in_a_name(read):
    results = [{"image_id": number, "category_id": 4, "bbox": BOX, "score": 0.5} for number in (7, 8, 8)]
    assert [(each.label, each.notes) for each in read(results, image="val2014_0007.jpg")] == [
        ("class 4", {"score": "0.5"})
    ]
    assert len(read(results[1:], image="part.png")) == 2
    with pytest.raises(InputError, match=r"nothing on part9.png.*ids"):
        read(results[1:], image="part9.png")


def test_an_instance_is_one_region_with_its_notes(read):
    far = np.add(SQUARE, (40, 20)).tolist()
    outlines = [np.ravel(each).tolist() for each in (SQUARE, far)]
    for document in (
        coco({"segmentation": outlines, "attributes": {"Cause": "worn roll", "occluded": False, "deep": True}}),
        labelme(
            {"points": SQUARE, "group_id": 0, "attributes": {"cause": "worn roll"}, "description": ""},
            {"points": far, "group_id": 0, "flags": {"deep": True, "old": False}},
        ),
    ):
        (region,) = read(document)
        assert (region.box, region.mask.sum(), region.notes) == (
            (10, 5, 60, 30),
            400,
            {"cause": "worn roll", "deep": "yes"},
        )
    assert len(read(labelme({"points": SQUARE, "group_id": 1}, {"points": far, "group_id": 1, "label": "pit"}))) == 2
    assert [(each.label, each.notes) for each in read(via(VIA_SQUARE, cause="oil"))] == [(None, {"cause": "oil"})]


def test_via_3_gives_options_by_their_text_and_the_shown_attribute_is_the_label(read):
    attributes = {
        "2": {"aname": "Origin", "type": 2, "options": {"0": "roll", "1": "oil", "2": "scale"}},
        "3": {"aname": "Coil", "anchor_id": "FILE1_Z0_XY0", "type": 1, "options": {}},
    }
    document = via3(
        [2, *BOX],
        {"1": "c", "2": "2,0", "8": "of a deleted attribute"},
        attribute=attributes,
        metadata={"whole": {"vid": "1", "z": [], "xy": [], "av": {"3": "7,8"}}},
        config={"ui": {"spatial_region_label_attribute_id": "1"}},
    )
    assert [(each.label, each.notes) for each in read(document)] == [
        ("crack", {"origin": "scale, roll", "coil": "7,8"})
    ]


def test_via_2_describes_numbered_notes_and_the_shown_attribute_is_the_label(read):
    document = {
        "_via_settings": {"ui": {"image": {"region_label": "Fehler"}}},
        "_via_img_metadata": via(VIA_SQUARE, Fehler="Riss", Ursache="1"),
        "_via_attributes": {"region": {"Ursache": {"options": {"1": "Walze"}}}},
    }
    assert [(each.label, each.notes) for each in read(document)] == [("Riss", {"ursache": "Walze"})]


def test_cvats_box_is_turned_clockwise_about_its_centre(read):
    frame = painted(read(coco({"bbox": [20, 22, 40, 6], "attributes": {"rotation": 45}})))
    assert (frame[15, 30], frame[35, 50], frame[15, 50], frame[25, 22]) == (1, 1, 0, 0)
    assert int(frame.sum()) == pytest.approx(240, rel=0.1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", '<?xml version="1.0"?>\n<annotations>\n  <version>1.1</version>', "CVAT's own XML.*COCO"),
        ("a.XML", '\ufeff<annotation verified="yes">\r\n<folder>a</folder>\r\n<filename>', "Pascal VOC XML.*COCO"),
        ("a.xml", "<settings/>", "no annotation format"),
        ("a.zip", "PK", "unpack it"),
    ],
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(read, name, content, cause):
    with pytest.raises(InputError, match=f"{name} is .*{cause}"):
        read(content, name)


def test_labelme_background_cuts_a_hole(read):
    hole = {"points": [[12, 7], [16, 30]], "shape_type": "rectangle", "label": "_background_"}
    (region,) = read(labelme({"points": SQUARE}, hole))
    assert (region.label, region.mask.sum()) == ("crack", 200 - 4 * 8)


@pytest.mark.parametrize(
    ("document", "area", "box"),
    [
        (labelme({"points": [[40, 25], [52, 41]], "shape_type": "circle"}), math.pi * 400, (20, 5, 40, 40)),
        (labelme({"points": [[40, 25]], "shape_type": "point"}), math.pi * 25, (35, 20, 10, 10)),
        (labelme({"points": [[20, 25], [60, 25]], "shape_type": "line"}), 520, (15, 20, 51, 11)),
        (
            via({"name": "ellipse", "cx": 40, "cy": 25, "rx": 20, "ry": 8, "theta": 1.571}),
            math.pi * 160,
            (32, 5, 16, 40),
        ),
        (via({"name": "circle", "cx": 0, "cy": 0, "r": 20}), math.pi * 100, (0, 0, 20, 20)),
        (via({"name": "polyline", "all_points_x": [20, 60], "all_points_y": [25, 25]}), 520, (15, 20, 51, 11)),
        (via3([1, 40, 25]), math.pi * 25, (35, 20, 10, 10)),
        (via3([3, 40, 25, 20]), math.pi * 400, (20, 5, 40, 40)),
        (via3([9, 52, 41, 20, 25, 56, 13]), math.pi * 400, (20, 5, 40, 40)),
        (via3([4, 40, 25, 20, 8]), math.pi * 160, (20, 17, 40, 16)),
        (via3([5, 20, 25, 60, 25]), 520, (15, 20, 51, 11)),
    ],
)
def test_round_and_open_shapes(read, document, area, box):
    (region,) = read(document)
    assert (region.box, int(region.mask.sum())) == (box, pytest.approx(area, rel=0.03))


def test_nothing_drawn_is_no_defect(read):
    empty_runs = coco({"segmentation": {"size": SIZE, "counts": [4000]}})
    for document in (coco(), empty_runs, labelme(), {"a": {"filename": "part7.png", "regions": []}}, []):
        assert read(document) == []
    assert read("\n", "part.txt") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (coco(size=(25, 40)), "is for 40×25 pixels, but the image is 80×50"),
        (labelme() | {"imageHeight": 80, "imageWidth": 50}, "EXIF"),
        (via(VIA_SQUARE | {"all_points_x": [10, 300, 300, 10]}), "region 1, reaches"),
        (via(VIA_SQUARE | {"all_points_x": [10]}), "an x without a y"),
        (via({"name": "circle", "cx": 4, "cy": 4}), "coordinate"),
        (labelme({"points": [[900, 900], [910, 900], [910, 910]]}), "shape 1, lies outside"),
        (labelme({"points": [[math.inf, 1]] * 3}), "coordinate"),
        (labelme({"points": SQUARE, "shape_type": "cuboid"}), "cuboid"),
        (labelme({"points": SQUARE, "shape_type": "mask", "mask": "AAAA"}), "damaged mask"),
        (labelme({"points": "none"}), "shape 1, is not valid"),
        (coco({"segmentation": {"size": SIZE, "counts": [5, 5]}}), "do not add up"),
        (coco({"segmentation": {"size": SIZE, "counts": "é"}}), "run lengths"),
        (coco({"segmentation": {"size": [5, 5], "counts": [20, 5]}}), "runs for 5×5"),
        (coco({"keypoints": [1, 2, 2]}), "neither"),
        (coco({"bbox": BOX, "image_id": 8}), "does not list"),
        (coco() | {"images": coco()["images"] * 2}, "same id"),
        (coco() | {"images": [{"id": 1, "file_name": "other.png"}]}, "nothing on part7.png"),
        (coco() | {"images": []}, "lists no images"),
        ({"_via_img_metadata": {}}, "lists no images"),
        (via3([9, 1, 1, 2, 2, 5, 5]), "entry 1_aB3dE5fG, is a circle .* in a line"),
        (via3([2, 10, 5]), "has 2 number.*needs 4"),
        (via3([3, 10, None, 5]), "coordinate"),
        (via3([12, 10, 5]), "kind 12"),
        (via3([2, *BOX], view={"1": {"fid_list": [1, 2]}}), "several files"),
        (via3([2, *BOX], file={"1": {"fname": "belt.mp4", "type": 4}}), "video"),
        ({"name": "a package"}, "no annotation format"),
        ('{"shapes": [', "not valid JSON"),
        pytest.param("[" * 200_000, "not valid JSON", id="nested"),
        ("", "empty"),
        ("0 10 5 30 5 30 15", "line 1, has coordinates far outside"),
        ("0 .1 .1 .2 .2\n0 .1", "line 2"),
        ("0crack .1 .1 .2 .2", "not a YOLO label"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, content, cause):
    name = "part.txt" if str(content).startswith("0") else "part.json"
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(content, name)


def test_a_region_takes_the_memory_of_its_box(read):
    size = (10_000, 10_000)
    counts = [50_000_000, 10, 9_990, 10, 49_989_990]
    document = coco({"bbox": BOX}, {"segmentation": {"size": size, "counts": counts}}, size=size)
    tracemalloc.start()
    regions = read(document, size=size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [each.box for each in regions] == [BOX, (5000, 0, 2, 10)]
    assert peak < 2_000_000


def real(name):
    path = ROOT / "../shared/data/annotations" / name
    if not path.exists():
        pytest.skip("The annotation files are not in ../shared/data.")
    return masks_for(path), json.loads(path.read_bytes())


def test_real_cvat_polygons_have_the_stated_area(tmp_path):
    masks, document = real("coco-from-cvat.json")
    regions = [each for image in document["images"] for each in masks(tmp_path / image["file_name"], (256, 256))]
    assert len(regions) == len(document["annotations"])
    stated = sum(each["area"] for each in document["annotations"])
    assert sum(int(each.mask.sum()) for each in regions) == pytest.approx(stated, rel=0.02)


def test_real_files_give_every_instance(tmp_path):
    masks, document = real("labelme-all-shapes.json")
    assert [each.label for each in masks(None, (450, 560))] == [each["label"] for each in document["shapes"]]
    for name in ("via-regions-as-dict.json", "via-regions-as-list.json"):
        masks, document = real(name)
        for each in document.values():
            assert len(masks(tmp_path / each["filename"], (2000, 2000))) == len(each["regions"])
    masks, document = real("coco-rle.json")
    assert len(masks(tmp_path / "COCO_val2014_000000000073.jpg", (640, 565))) == 2
