import os
import sys
from pathlib import Path

import pytest

from edge_galleries.errors import InputError
from edge_runtime.inputs.listing import Photo, list_inputs, list_photos


def tree(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def table(folder, text):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return folder / "t.csv"


@pytest.mark.parametrize(
    "expected",
    [
        {"oak/2.JPG": ("oak", None), "oak/10.heic": ("oak", None), "木/day/1.tiff": ("木", None)},
        {"a.png": ("photos", None), "b.png": ("photos", None)},
        {"Test/oak/a.png": ("oak", "test"), "TRAIN/oak/a.png": ("oak", "train"), "valid/ash/x/a.png": ("ash", "val")},
        {"training/ash/a.png": ("ash", "train"), "training/oak/a.png": ("oak", "train")},
        {"oak/a.png": ("oak", None), "test/day/a.png": ("test", None), "train/a.png": ("train", None)},
    ],
)
def test_folder_layouts(expected, tmp_path, caplog):
    photos = list_photos(tree(tmp_path / "photos", " ".join(expected)))
    assert [(photo.name, (photo.label, photo.split)) for photo in photos] == list(expected.items())
    assert all(photo.path == tmp_path / "photos" / photo.name for photo in photos)
    assert caplog.text == ""


def test_strays_and_bundles_are_passed_over(tmp_path, caplog):
    tree(tmp_path, "oak/a.jpg oak/._a.jpg oak/Thumbs.db .DS_Store notes.txt .cache/a.jpg __MACOSX/oak/a.jpg")
    tree(tmp_path, "oak/@eaDir/a.jpg out/.bundle.lock out/a.png old/manifest.json old/versions/a.png")
    assert [photo.name for photo in list_photos(tmp_path)] == ["oak/a.jpg"]
    assert caplog.text == ""
    with pytest.raises(InputError, match="is a bundle"):
        list_photos(tmp_path / "out")


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        ("oak/a.jpg cover.jpg", "cover.jpg"),
        ("train/oak/a.jpg test/b.jpg", "test/b.jpg"),
        ("train/oak/a.jpg masks/oak/a.png", "masks/oak/a.png"),
        ("unzipped/oak/a.jpg", "one class, unzipped"),
    ],
)
def test_doubtful_layouts_get_a_warning(names, warning, tmp_path, caplog):
    assert [photo.name for photo in list_photos(tree(tmp_path, names))] == names.split()[:1]
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("notes.txt", "no images"),
        ("train/a.jpg val/a.jpg test/a.jpg", "no class folders"),
        ("train/oak/a.jpg val/Oak/a.jpg", "letter case.*val/Oak"),
    ],
)
def test_unusable_folders(names, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        list_photos(tree(tmp_path, names))


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, and names that are not UTF-8")
def test_links_and_odd_names(tmp_path):
    folder = (
        tree(tmp_path, "elsewhere/a.jpg photos/che\u0302ne/a.jpg " + os.fsdecode(b"photos/h\xeatre/a.jpg")) / "photos"
    )
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "linked" / "loop").symlink_to(folder)
    (folder / "up").symlink_to(tmp_path)
    (folder / "self").symlink_to(folder / "self")
    photos = list_photos(folder)
    assert [photo.name for photo in photos] == ["chêne/a.jpg", "h%EAtre/a.jpg", "linked/a.jpg"]
    assert all(photo.path.exists() for photo in photos)


def test_a_table_of_photos(tmp_path):
    path = table(tmp_path, "Path;Label;Group;Split;Ra\n.\\oak\\a.jpg;oak;p1;Validation;0,8\nb.jpg;che\u0302ne;;;\n")
    assert list_photos(path) == [
        Photo(tmp_path / "oak/a.jpg", "oak/a.jpg", "oak", "p1", "val", {"ra": "0,8"}),
        Photo(tmp_path / "b.jpg", "b.jpg", "chêne", None, None, {"ra": ""}),
    ]


def test_a_table_finds_a_name_with_accents_spelt_apart(tmp_path):
    tree(tmp_path, "che\u0302ne.jpg")
    assert list_photos(table(tmp_path, "path,label\nchêne.jpg,oak"))[0].path.exists()


@pytest.mark.parametrize("root", ["/srv/kim/", "C:\\Users\\kim\\", "\\\\nas\\kim\\"])
def test_names_hold_no_machine_path(root, tmp_path):
    photos = list_photos(table(tmp_path, f"path,label\n{root}oak/a.jpg,oak\n{root}oak2/a.jpg,ash\nb.jpg,ash"))
    assert [photo.name for photo in photos] == ["oak/a.jpg", "oak2/a.jpg", "b.jpg"]
    assert photos[0].path == Path(root.replace("\\", "/"), "oak/a.jpg")


@pytest.mark.parametrize(
    ("rows", "reason"),
    [("a.jpg,oak,dev", "row 2, has the split 'dev'"), ("a.jpg,oak\nb.jpg,OAK", r"'oak' \(row 2\) and 'OAK' \(row 3\)")],
)
def test_unusable_tables(rows, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        list_photos(table(tmp_path, "path,label,split\n" + rows))


def test_inputs_come_by_source_in_order(tmp_path):
    tree(tmp_path, "z.png day/f10.png day/f9.png day/deep/a.png day/notes.txt")
    table(tmp_path, "path\nz.png\nday\\f9.png\n")
    sources = list_inputs([tmp_path / name for name in ("z.png", "gone.jpg", "day", "t.csv", "z.png")])
    assert [[path.relative_to(tmp_path).as_posix() for path in source] for source in sources] == [
        ["z.png", "gone.jpg"],
        ["day/deep/a.png", "day/f9.png", "day/f10.png"],
        ["z.png", "day/f9.png"],
        ["z.png"],
    ]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("empty", "no images"), ("phtoos", "does not exist"), ("gone.csv", "does not exist"), ("a.XLSX", "CSV UTF-8")],
)
def test_inputs_that_stop_a_run(name, reason, tmp_path):
    tree(tmp_path, "empty/Thumbs.db a.XLSX")
    with pytest.raises(InputError, match=reason):
        list_inputs([tmp_path / name])


def test_escape_codes_are_no_part_of_a_label_or_a_group(tmp_path):
    rows = "path,label,group\na.png,\x1b[1;31mcrack\x1b[0m,coil\x9b4\nb.png,cr\x1b[2Jack\x07,coil 4\n"
    assert {(each.label, each.group) for each in list_photos(table(tmp_path, rows))} == {("crack", "coil 4")}
