import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edge_galleries.errors import InputError
from edge_runtime.inputs.annotations import files, list_annotated, list_masked, masks_for
from edge_runtime.inputs.listing import list_photos
from support import save

SIZE = (40, 40)
LINE = "0 .25 .25 .1 .1"


def mask(*values):
    pixels = np.zeros(SIZE, np.uint8)
    for number, value in enumerate(values):
        pixels[2:6, 10 * number + 2 : 10 * number + 6] = value
    return pixels


def coco(images):
    """From each file name to its regions' classes."""
    return {
        "images": [{"id": name, "file_name": name} for name in images],
        "categories": [{"id": label, "name": label} for label in ("crack", "pit")],
        "annotations": [
            {"image_id": name, "category_id": label, "bbox": [2, 2, 4, 4]} for name in images for label in images[name]
        ],
    }


def labelme(image, label):
    return {"imagePath": image, "shapes": [{"label": label, "points": [[2, 2], [9, 2], [9, 9]]}]}


def write(folder, contents):
    """None stands for a photo, and each differs from the others."""
    for number, (name, content) in enumerate(contents.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | dict):
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        else:
            save(path, np.full(SIZE, 20 * number, np.uint8) if content is None else content)


def found(path):
    return {each.photo.name: [region.label for region in each.regions(SIZE)] for each in list_annotated(path)}


def test_a_table_mixes_formats_and_merges_the_rows_of_a_photo(tmp_path):
    table = (
        "path;label;mask;group;Cause\n"
        "a.png;crack;m\\a.png;;worn roll\n"
        "b.png;Crack2;all.json;;\n"
        "./a.png;pit;a.txt;g1;oil\n"
        "c.png;pit;all.json;;dust\n"
        "c.png;crack;all.json;;heat\n"
        "d.png;good;;;\n"
        "e.png;;m/a.png;;\n"
        "e.png;;m/a.png;;\n"
    )
    shared = coco({"b.png": ["pit"], "c.png": ["crack", "pit"]})
    write(tmp_path, {"t.csv": table, "m/a.png": mask(255, 255), "a.txt": LINE, "all.json": shared})
    annotated = list_annotated(tmp_path / "t.csv")
    assert [[(region.label, region.notes.get("cause")) for region in each.regions(SIZE)] for each in annotated] == [
        [("crack", "worn roll"), ("crack", "worn roll"), ("pit", "oil")],
        [("pit", None)],
        [("crack", "heat"), ("pit", "dust")],
        [],
        [("defect", None)] * 2,
    ]
    assert annotated[0].photo.group == "g1"
    assert list_photos(tmp_path / "t.csv", labelled=False)[0].notes == {"cause": "worn roll"}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("path,label\na.png,pit", "needs a column named mask"),
        ("path,label,mask\na.png,pit,gone.png", "gone.png does not exist"),
        ("path,label,mask\na.png,pit,t.csv", "no annotation format"),
        ("path,label,mask\na.png,pit,m.png\na.png,crack,m.png", "row 3, gives .*m.png a second label"),
        ("path,mask,group\na.png,m.png,1\na.png,m.png,2", "row 3, puts a.png in another group"),
        ("path,label,mask\na.png,pit,m.png\nb.png,,b.json", "letter case"),
    ],
)
def test_faults_in_a_table(tmp_path, table, cause):
    write(tmp_path, {"t.csv": table, "m.png": mask(255), "b.json": labelme("b.png", "Pit")})
    with pytest.raises(InputError, match=cause):
        found(tmp_path / "t.csv")


YOLO = {
    "data.yaml": "path: /elsewhere\nnames: [crack, pit]",
    "README.txt": "About this set",
    **dict.fromkeys(["images/train/1.jpg", "images/val/1.jpg", "images/val/2.jpg"]),
    "labels/train/1.txt": LINE,
    "labels/val/1.txt": "1" + LINE[1:],
}
YOLO_FOUND = {"images/train/1.jpg": ["crack"], "images/val/1.jpg": ["pit"], "images/val/2.jpg": []}
VOC = {
    "labelmap.txt": "background:0,0,0::\npit:200,200,200::",
    "ImageSets/Segmentation/default.txt": "a",
    "SegmentationClass/a.png": mask(200),
    "SegmentationObject/a.png": mask(1),
}
CVAT = {
    "annotations/instances_val.json": coco({"1.jpg": ["pit"]}),
    "images/train/1.jpg": None,
    "images/val/1.jpg": None,
}


@pytest.mark.parametrize(
    ("contents", "given", "expected"),
    [
        (YOLO, "", YOLO_FOUND),
        (YOLO, "data.yaml", YOLO_FOUND),
        (YOLO, "labels/train", {"images/train/1.jpg": ["crack"]}),
        ({"a.jpg": None, "a.txt": LINE, "classes.txt": "crack"}, "classes.txt", {"a.jpg": ["crack"]}),
        (CVAT, "", {"images/val/1.jpg": ["pit"]}),
        (CVAT, "annotations/instances_val.json", {"images/val/1.jpg": ["pit"]}),
        (
            {"c.json": coco({"x/1.jpg": ["pit"], "y/1.jpg": ["crack"]}), "img/x/1.jpg": None, "img/y/1.jpg": None},
            "c.json",
            {"img/x/1.jpg": ["pit"], "img/y/1.jpg": ["crack"]},
        ),
        (
            {"json/a.json": labelme("..\\pics\\a.jpg", "pit"), "json/b.json": labelme("D:\\old\\renamed.jpg", "crack")}
            | {"pics/a.jpg": None, "pics/b.jpg": None, "settings.json": {"theme": "dark"}},
            "",
            {"pics/a.jpg": ["pit"], "pics/b.jpg": ["crack"]},
        ),
        (
            {"test/pit/0.png": None, "test/crack/0.png": None, "train/good/0.png": None}
            | {"ground_truth/pit/0_mask.png": mask(255), "ground_truth/crack/0_mask.png": mask(255, 255)},
            "",
            {"test/crack/0.png": ["crack"] * 2, "test/pit/0.png": ["pit"]},
        ),
        ({"images/a.jpg": None, "masks/a.png": mask(1, 2)}, "masks", {"images/a.jpg": ["class 1", "class 2"]}),
        ({"pit/Imgs/a.jpg": None, "pit/Imgs/a.png": mask(255)}, "", {"pit/Imgs/a.jpg": ["pit"]}),
        (
            {"obj.names": "crack", "train.txt": "data/obj_train_data/a.jpg"}
            | {"obj_train_data/a.jpg": None, "obj_train_data/a.txt": LINE},
            "",
            {"obj_train_data/a.jpg": ["crack"]},
        ),
        (VOC | {"JPEGImages/a.jpg": None}, "", {"JPEGImages/a.jpg": ["pit"]}),
    ],
)
def test_a_tools_own_file_or_folder(tmp_path, monkeypatch, contents, given, expected):
    write(tmp_path, contents)
    monkeypatch.chdir(tmp_path)
    path = (tmp_path / given).relative_to(tmp_path)
    assert found(path) == expected
    masks = masks_for(path)
    assert {name: len(masks(tmp_path / name, SIZE)) for name in expected} == {
        name: len(each) for name, each in expected.items()
    }


def test_folders_give_splits_and_augmented_copies_share_a_group(tmp_path):
    names = ["a_jpg.rf.0f3.jpg", "a_jpg.rf.9c1.jpg"]
    write(
        tmp_path,
        {"valid/_annotations.coco.json": coco(dict.fromkeys(names, ())), **{f"valid/{each}": None for each in names}},
    )
    assert [(each.photo.group, each.photo.split) for each in list_annotated(tmp_path)] == [("a_jpg", "val")] * 2


def test_a_folders_own_table_is_used(tmp_path):
    write(
        tmp_path,
        {"images/a.png": None, "masks/a.png": mask(255), "t.csv": "path,label,mask\nimages/a.png,pit,masks/a.png"},
    )
    assert found(tmp_path) == {"images/a.png": ["pit"]}


def test_a_missing_photo_is_not_replaced_by_its_namesake(tmp_path, caplog):
    write(tmp_path, {"images/pit/1.png": None, "masks/pit/1.png": mask(255), "masks/crack/1.png": mask(255)})
    assert found(tmp_path) == {"images/pit/1.png": ["pit"]}
    assert "left out 1 image" in caplog.text


def test_a_namesake_does_not_get_anothers_regions_but_a_copy_does(tmp_path):
    write(tmp_path, {"x/1.png": None, "y/1.png": None, "c.json": coco({"x/1.png": ["pit"]})})
    masks = masks_for(tmp_path / "c.json")
    with pytest.raises(InputError, match="another photo of that name"):
        masks(tmp_path / "y/1.png", SIZE)
    (tmp_path / "y/1.png").write_bytes((tmp_path / "x/1.png").read_bytes())
    assert len(masks(tmp_path / "y/1.png", SIZE)) == 1


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"a.png": None}, "holds no annotations"),
        ({"JPEGImages/a.jpg": None, "Annotations/a.xml": "<annotation><size>"}, "a.xml is Pascal VOC XML"),
        (VOC, "photos that are not in"),
        ({"c.json": coco({"a.png": []})}, "photos that are not in .* such as a.png"),
        ({"c.json": coco({"a.png": []}), "x/a.png": None, "y/a.png": None}, "could be for"),
        ({"c.json": coco({"a.png": []}), "a.json": labelme("a.png", "pit"), "a.png": None}, "both annotate a.png"),
        ({"a.txt": "2" + LINE[1:], "a.png": None, "classes.txt": "pit"}, "class 2, which classes.txt does not name"),
        ({"a.txt": LINE, "a.png": None, "data.yaml": "nc: 1"}, "data.yaml needs `names`"),
    ],
)
def test_faults_in_a_folder(tmp_path, contents, cause):
    write(tmp_path, contents)
    with pytest.raises(InputError, match=cause):
        found(tmp_path)


def test_a_shared_file_is_parsed_once(tmp_path, monkeypatch):
    names = [f"{number}.png" for number in range(30)]
    table = "path,mask\nbare.png,\n" + "".join(f"{name},c.json\n" for name in names)
    write(tmp_path, {"c.json": coco(dict.fromkeys(names, ("pit",))), "t.csv": table})
    reads, read_file = [], files.read_file
    monkeypatch.setattr(files, "read_file", lambda path, limit: reads.append(path) or read_file(path, limit))
    ((bare, *masked),) = list_masked([tmp_path / "t.csv"])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: len(each[1](each[0], SIZE)), masked)) == [1] * 30
    assert (bare[1], len(reads)) == (None, 1)
    assert sum(map(len, found(tmp_path / "t.csv").values())) == 30
    assert len(reads) == 2


def test_a_folder_of_masks_may_have_any_name_but_is_no_data_set(tmp_path):
    write(tmp_path, {"a.jpg": None, "b.jpg": None, "gt/a.png": mask(255), "gt/b.png": mask(255, 255)})
    masks = masks_for(tmp_path / "gt")
    assert [len(masks(tmp_path / name, SIZE)) for name in ("a.jpg", "b.jpg")] == [1, 2]
    with pytest.raises(InputError, match=r"nothing on c\.jpg"):
        masks(tmp_path / "c.jpg", SIZE)
    with pytest.raises(InputError, match="holds no annotations"):
        list_annotated(tmp_path / "gt")
    (tmp_path / "masks").mkdir()
    with pytest.raises(InputError, match="holds no annotations"):
        masks_for(tmp_path / "masks")
