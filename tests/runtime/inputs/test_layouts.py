import pytest

from edge_galleries.errors import InputError
from edge_runtime.inputs.folders import NOT_PHOTOS
from edge_runtime.inputs.listing import list_photos


def places(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return {(photo.label, photo.split) for photo in list_photos(folder)}


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}_set/{label}",
        "{split}/images/{label}",
        "set/{split}/{label}",
        "{label}/{split}",
        "images/{split}/{label}",
    ],
)
def test_classes_are_found_wherever_the_splits_are(tmp_path, pattern):
    expected = {(label, split) for label in ("oak", "elm") for split in ("train", "val", "test")}
    assert (
        places(tmp_path, *(pattern.format(label=label, split=split) + "/a.jpg" for label, split in expected))
        == expected
    )


def test_masks_beside_the_images_are_no_class(tmp_path):
    found = places(tmp_path, "images/oak/a.jpg", "images/elm/a.jpg", "masks/oak/a.png")
    assert found == {("oak", None), ("elm", None)}


def test_images_and_masks_without_classes_are_refused(tmp_path):
    with pytest.raises(InputError, match="images and masks, with no class folders"):
        places(tmp_path, "images/a.jpg", "masks/a.png")


def test_our_own_pictures_are_no_class_and_an_empty_one_is_named(tmp_path, caplog):
    assert places(tmp_path, "oak/a.jpg", "why/a.png", f"why/{NOT_PHOTOS}", "elm/IMG001") == {("oak", None)}
    assert "no class was made of elm," in caplog.text
