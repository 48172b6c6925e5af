import random
import shutil

import numpy as np
import pytest

from edge_galleries.bundle import read_manifest
from edge_galleries.errors import InputError
from edge_galleries.manifest import Removal
from edge_galleries.writer import writing
from edge_runtime.gallery import replay as replaying
from edge_runtime.gallery.contents import contents
from edge_runtime.gallery.editing import add, remove, teach
from edge_runtime.gallery.taught import write_taught
from edge_runtime.inputs.listing import list_photos
from edits import answer, copy_bundle, names, picture, write_class


@pytest.fixture
def centre(tmp_path):
    return copy_bundle(tmp_path / "centre")


@pytest.fixture
def station(tmp_path):
    return copy_bundle(tmp_path / "station")


@pytest.fixture
def take(monkeypatch):
    """Does what a sync does with the centre's version, and gives what was said."""

    def take(station, centre):
        base, said = read_manifest(centre).as_base(), []
        for level in ("info", "warning"):
            monkeypatch.setattr(replaying.log, level, lambda form, line: said.append(line))
        with writing(station) as writer:
            for name in base.files():
                shutil.copy(centre / name, station / name)
            draft = replaying.replay(writer, writer.previous, base)
            assert draft.base == base.id if draft.edits else draft is base
            writer.commit(draft)
        return " ".join(said)

    return take


def labels(root):
    return read_manifest(root).recognition.labels


def test_edits_outlive_each_new_base(station, centre, take, tmp_path):
    write_class(tmp_path, "red", 3)
    add(station, tmp_path / "red")
    shutil.rmtree(tmp_path / "red")
    remove(station, "level/1.png")
    for kind in ("green", "blue"):
        teach(centre, picture(kind, 0), kind, kind)
        said = take(station, centre)
    assert "1 photo(s) removed from 'level': level/1.png" in said
    assert "3 photo(s) added to 'red'" in said
    assert labels(station) == ("blue", "green", "level", "red", "upright")
    assert "level/1.png" not in names(station, "level")
    assert {addition.label for addition in read_manifest(station).additions} == {"red"}
    assert answer(station, picture("red", 7)) == "red"


def test_a_removed_class_stays_away_when_the_base_has_more_of_it(station, centre, take):
    remove(station, label="level")
    teach(station, picture("red", 0), "level", "ours")
    teach(centre, picture("level", 0), "level", "theirs")
    take(station, centre)
    assert names(station, "level") == ["ours"]


def test_what_the_centre_takes_in_leaves_the_log_and_is_not_doubled(station, centre, take, tmp_path):
    (tmp_path / "t.csv").write_text('path,label,group,lot\nred/red0.png,"=a/b, c",007,@x\n')
    write_class(tmp_path, "red", 1)
    add(station, tmp_path / "t.csv")
    teach(station, picture("green", 0, 96), "..", "../../camera 1: frame 7")
    for root in (station, centre):
        remove(root, "level/1.png")
    out = tmp_path / "out"
    assert len(write_taught(station, out)) == 2
    first, second = list_photos(out / "photos.csv")
    assert (first.label, first.group, first.notes, second.label) == ("=a/b, c", "007", {"lot": "@x"}, "..")
    assert first.path.read_bytes() == (tmp_path / "red/red0.png").read_bytes()
    assert second.path.resolve().parent.parent == out.resolve()
    assert '"=' not in (out / "photos.csv").read_text("utf-8")
    with pytest.raises(InputError, match="not empty"):
        write_taught(station, out)
    add(centre, out / "photos.csv")
    assert "3 edit(s) are in the new base" in take(station, centre)
    assert read_manifest(station).recognition == read_manifest(centre).recognition
    assert not write_taught(station, tmp_path / "again")


def test_the_centre_decides_a_label_unless_the_station_changed_it(station, centre, take):
    teach(station, picture("red", 0), "red", "disputed")
    teach(station, picture("green", 0), "moss", "spelt")
    teach(centre, picture("red", 0), "rust", "disputed")
    teach(centre, picture("green", 1), "Moss", "theirs")
    assert "taught as 'red', and the new base has it as 'rust'" in take(station, centre)
    assert labels(station) == ("level", "Moss", "rust", "upright")
    remove(station, "disputed")
    teach(station, picture("red", 0), "red", "disputed")
    take(station, centre)
    assert (names(station, "red"), names(station, "rust")) == (["disputed"], [])


def test_a_photo_waits_while_the_base_sees_another_region(tmp_path, take):
    def bundle(name, *region):
        return copy_bundle(tmp_path / name, region=region, frame=(64, 96))

    station, frame = bundle("station", 0, 0, 48, 48), np.zeros((64, 96, 3), np.uint8)
    for number, name in enumerate(("kept", "dropped")):
        frame[:48, :48] = picture("red", number, 48)
        teach(station, frame, "red", name)
    assert "kept ('red') was not replayed: its label is for the region" in take(station, bundle("moved", 40, 0, 48, 48))
    assert "red" not in labels(station)
    remove(station, "dropped")
    assert [photo.name for photo in contents(station).photos if photo.waiting] == ["kept"]
    assert len(write_taught(station, tmp_path / "out")) == 1
    take(station, bundle("narrower", 8, 8, 32, 32))
    photo = read_manifest(station).recognition.photos[-1]
    assert (photo.name, photo.origin, photo.size) == ("kept", (8, 8), (32, 32))


def test_a_base_without_a_gallery_keeps_the_whole_log(station, centre, take, graded):
    teach(station, picture("red", 0), "red", "frame")
    remove(station, label="level")
    assert "the new base has no gallery" in take(station, graded / "bundle")
    take(station, centre)
    assert labels(station) == ("red", "upright")


def test_removals_never_empty_a_gallery(station, centre, take):
    remove(station, label="level")
    remove(centre, label="upright")
    assert "would leave no photo" in take(station, centre)
    assert (labels(station), read_manifest(station).edits) == (("level",), (Removal.of_class("level"),))


def test_a_removed_taught_photo_stays_away_when_the_centre_has_it(station, centre, take):
    for root in (station, centre):
        teach(root, picture("red", 0), "red", "ours")
    teach(centre, picture("red", 1), "red", "theirs")
    remove(station, label="red")
    take(station, centre)
    assert names(station, "red") == ["theirs"]


def test_damaged_vectors_of_a_taught_photo_are_made_again(station, centre, take):
    teach(station, picture("red", 0), "red", "frame")
    (vectors,) = read_manifest(station).recognition.photos[-1].vectors.values()
    (station / vectors).write_bytes(b"")
    take(station, centre)
    assert answer(station, picture("red", 0)) == "red"


def test_a_damaged_original_is_named(station, centre, take):
    teach(station, picture("red", 0), "red", "frame")
    (station / read_manifest(station).additions[0].original).write_bytes(b"")
    assert "frame ('red') is lost" in take(station, centre)


@pytest.mark.parametrize("seed", range(3))
def test_any_log_gives_the_same_gallery_over_the_base_that_it_was_made_on(station, centre, take, seed):
    def held():
        return {(photo.sha256, photo.label) for photo in contents(station).photos}

    draw = random.Random(seed)
    for number, kind in enumerate(("red", "green")):
        teach(centre, picture("red", number), kind, "base")
    take(station, centre)
    for _ in range(8):
        sha256, label = draw.choice(sorted(held()))
        edit = draw.choice(
            [lambda: teach(station, picture("red", draw.randrange(4)), draw.choice(["red", "green"]), "x")] * 3
            + [lambda sha256=sha256: remove(station, sha256), lambda label=label: remove(station, label=label)]
        )
        try:
            edit()
        except InputError:  # Under two labels, or the last class.
            continue
    wanted = held()
    for _ in range(2):
        take(station, centre)
        assert held() == wanted
