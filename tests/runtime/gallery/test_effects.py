from types import SimpleNamespace

import pytest

from edge_runtime.gallery import effects


def version(monkeypatch, tiles=1, **classes):
    """Each class is a letter for each photo: r for right, w for wrong, and - where it is not in this version."""
    monkeypatch.setattr(effects, "class_accuracy", lambda store, gallery: [photo.right for photo in gallery.photos])
    photos = [
        SimpleNamespace(label=label, sha256=f"{label}{number}", right=mark == "r")
        for label, marks in classes.items()
        for number, mark in enumerate(marks)
        if mark != "-"
    ]
    return SimpleNamespace(recognition=SimpleNamespace(labels=tuple(classes), photos=photos * tiles))


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        ("r" * 50, "w" * 5 + "r" * 45, True),  # One chance in 32.
        ("r" * 50, "w" * 4 + "r" * 46, False),
        ("r" * 47 + "www", "w" * 6 + "r" * 44, False),  # Six broken and three mended.
        ("r" * 1000, "w" * 10 + "r" * 990, False),  # Beyond noise, but one point.
        ("rrr", "www", True),
        ("rr", "ww", False),
        ("r" * 10, "r" * 10 + "w" * 10, False),  # Harder photos were added.
        ("r" * 10 + "w" * 10, "-" * 10 + "w" * 10, False),  # The easy ones were removed.
    ],
)
def test_a_class_is_worse_only_beyond_noise_on_shared_photos(monkeypatch, before, after, worse):
    for tiles in (1, 4):  # The tiles of a photo are one witness.
        pair = (version(monkeypatch, tiles, oak=marks) for marks in (before, after))
        assert bool(effects.worse_classes(None, *pair)) == worse


def test_the_sentence_names_the_class_and_a_removed_one_has_none(monkeypatch):
    before = version(monkeypatch, oak="r" * 10, ash="r" * 10)
    after = version(monkeypatch, oak="w" * 6 + "r" * 4, elm="w" * 10)
    assert effects.worse_classes(None, before, after) == [
        "The class 'oak' falls from 100% to 40% right, on the 10 photos that both versions have."
    ]
    assert not effects.worse_classes(None, before, SimpleNamespace(recognition=None))
