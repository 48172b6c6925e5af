"""Editing a store of defects, and carrying its edits over a sync."""

import json
import shutil

import cv2
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge_galleries.bundle import read_manifest
from edge_galleries.sharing.publish import publish
from edge_galleries.sharing.stores import open_store
from edge_galleries.sharing.sync import Follower
from edge_galleries.versions import rollback
from edge_runtime import InputError, Inspector
from edge_runtime.defects import intake
from edge_runtime.defects.editing import add, remove, remove_either
from edge_runtime.defects.effects import worse_defect_classes
from edge_runtime.gallery import editing as photos
from edge_runtime.gallery.contents import contents
from edge_runtime.gallery.replay import replay
from edge_runtime.gallery.taught import write_taught
from edits import copy_bundle, write_class
from flaws import flawed, sources, stored_defects, write_flaws, write_table
from support import save


@pytest.fixture
def root(tmp_path):
    add(copy_bundle(tmp_path / "bundle"), write_flaws(tmp_path / "first", range(2)))
    return tmp_path / "bundle"


def everything_in(root, names=None):
    paths = [root / name for name in names] if names else root.rglob("*")
    return b"".join(path.read_bytes() for path in paths if path.is_file())


def test_adding_rewrites_nothing_and_stores_each_defect_once(root, tmp_path):
    before = read_manifest(root).defects
    change = add(root, write_flaws(tmp_path / "more", range(1, 3), ["pit"]))
    after = read_manifest(root).defects
    assert (len(change.added), after.count, after.chunks[: len(before.chunks)]) == (1, 7, before.chunks)
    assert not add(root, tmp_path / "more/defects.csv").changed
    assert str(tmp_path).encode() not in everything_in(root)


@pytest.mark.parametrize(("cells", "said"), [({"label": "dent"}, "not as 'dent'"), ({"cause": "new"}, "other notes")])
def test_a_stored_defect_is_not_changed_by_adding_it_again(root, tmp_path, cells, said):
    with pytest.raises(InputError, match=said):
        add(root, write_flaws(tmp_path / "again", [0], ["pit"], **cells))


def test_a_damaged_photo_is_left_out_but_a_mask_of_the_wrong_size_stops_everything(root, tmp_path):
    table = write_flaws(tmp_path / "more", range(2, 5), ["pit"])
    (tmp_path / "more/pit2.png").write_bytes(b"")
    save(tmp_path / "more/masks/pit3.png", flawed("pit", 3, side=80)[1])
    with pytest.raises(InputError, match=r"masks/pit3\.png"):
        add(root, table)
    assert len(sources(root)) == 6
    save(tmp_path / "more/masks/pit3.png", np.zeros((64, 64), np.uint8))
    change = add(root, table)
    assert (change.left_out, len(change.added)) == (["pit2.png is empty (0 bytes)."], 1)


@pytest.mark.parametrize("by", ["id", "file", "name", "label"])
def test_a_removed_defect_leaves_no_pixels_and_no_notes(root, tmp_path, by):
    gone = next(each for each in stored_defects(root) if each.name == "pit1.png")
    traces = [b"pit1", (tmp_path / "first/pit1.png").read_bytes(), intake.png(flawed("pit", 1)[0])]
    assert all(trace in everything_in(root) for trace in traces)
    given = {"id": [gone.id], "file": [tmp_path / "first/pit1.png"], "name": ["pit1.png"], "label": []}[by]
    remove(root, *given, label="pit" if by == "label" else None)
    left = everything_in(root, {"manifest.json", *read_manifest(root).files()})
    assert not any(trace in left for trace in traces)
    assert len(sources(root)) == (4 if by == "label" else 5)
    rollback(root)
    assert "pit1.png" in sources(root)


def test_a_running_station_holds_its_own_defects_from_pruning_and_no_others(root, tmp_path):
    remove(root, "pit1.png")
    running = Inspector(root, engine="onnxruntime")
    kept = next(each for each in stored_defects(root) if each.name == "pit0.png")
    remove(root, kept.id)
    for number in range(2, 7):
        add(root, write_flaws(tmp_path / f"more{number}", [number], ["stain"]))
    assert b"cause of pit1" not in everything_in(root)
    assert (running.past.picture(kept.id)[0][..., 0] == flawed("pit", 0)[0]).all()


def test_photos_and_defects_are_edited_side_by_side(root, tmp_path):
    photos.add(root, *write_class(tmp_path, "red", 1), label="red")
    photos.remove(root, label="red")
    assert [(row.label, row.taught) for row in contents(root).defect_classes] == [
        ("pit", 2),
        ("scratch", 2),
        ("stain", 2),
    ]
    for label in ("pit", "scratch", "stain"):
        remove(root, label=label)
    assert Inspector(root, engine="onnxruntime").past is None


def test_remove_finds_defects_where_the_gallery_lacks_what_was_named(root, tmp_path):
    remove_either(root, tmp_path / "first/pit0.png")
    remove_either(root, label="stain")
    assert sources(root) == ["pit1.png", "scratch0.png", "scratch1.png"]
    with pytest.raises(InputError, match=r"no class 'dent'.*'upright'.*no class of defects 'dent'.*'pit'"):
        remove_either(root, label="dent")


@pytest.mark.parametrize("by", ["file", "label"])
def test_what_both_hold_leaves_only_the_gallery_and_the_user_is_told(root, tmp_path, by):
    photos.add(root, photo := tmp_path / "first/pit0.png", label="pit")
    change = remove_either(root, photo) if by == "file" else remove_either(root, label="pit")
    assert (read_manifest(root).recognition.labels, len(sources(root))) == (("level", "upright"), 6)
    assert f"keeps its {1 if by == 'file' else 2} defect(s)" in change.notes[-1]


@pytest.mark.parametrize("given", ["new/defects.csv", "new/masks"])
def test_a_label_names_the_regions_of_a_mask_of_0_and_1(root, tmp_path, given):
    write_flaws(tmp_path / "new", [5], ["pit"], label="")
    save(tmp_path / "new/masks/pit5.png", flawed("pit", 5)[1] // 255)
    add(root, tmp_path / given, label="dent")
    assert stored_defects(root)[-1].label == "dent"
    with pytest.raises(InputError, match="labelled 'pit', and --label says 'dent'"):
        add(root, write_flaws(tmp_path / "named", [6], ["pit"]), label="dent")


def test_chunks_keep_their_rows_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "_CHUNK_DEFECTS", 2)
    add(root := copy_bundle(tmp_path / "bundle"), write_flaws(tmp_path / "first", range(3)))
    remove(root, "scratch1.png", "pit1.png", "pit2.png")
    assert len(read_manifest(root).defects.chunks) > 3
    inspector = Inspector(root, engine="onnxruntime")
    for kind, number in (("scratch", 0), ("scratch", 2), ("pit", 0), ("stain", 0), ("stain", 2)):
        pixels, mask = flawed(kind, number)
        match = inspector.inspect(pixels, mask=mask).defects[0].similar[0]
        assert (match.source, match.notes) == (f"{kind}{number}.png", {"cause": f"cause of {kind}{number}"})
        assert (inspector.past.picture(match.id)[1] == (mask > 0)).all()


class Fleet:
    def __init__(self, folder):
        self.centre, self.station = copy_bundle(folder / "centre"), folder / "station"
        self.store, self.key = open_store(str(folder / "store")), Ed25519PrivateKey.generate()

    def share(self):
        publish(self.centre, self.store, self.key, worse_defect_classes)
        return Follower(self.station, self.store, self.key.public_key(), replay).sync()


def test_a_stations_edits_outlast_syncs_until_the_centre_has_them(tmp_path):
    (fleet := Fleet(tmp_path)).share()
    centre, station = fleet.centre, fleet.station
    add(station, write_flaws(tmp_path / "taught", [7], ["pit"], label="Pit", action="=1+1"))
    photos.add(centre, *write_class(tmp_path, "red", 1), label="red")
    fleet.share()
    assert sources(station) == ["pit7.png"]  # The base still has no store.

    add(centre, write_flaws(tmp_path / "base", range(2), ["pit", "stain"]))
    fleet.share()
    assert read_manifest(station).defects.labels == ("pit", "stain")
    assert b"stain0" in everything_in(station)
    assert not any((station / name).exists() for name in read_manifest(centre).originals)
    remove(station, label="stain")
    remove(station, "pit0.png")
    add(centre, write_flaws(tmp_path / "later", [2], ["pit", "stain"]))
    fleet.share()
    assert sources(station) == ["pit1.png", "pit2.png", "pit7.png"]

    write_taught(station, tmp_path / "stick")
    add(centre, tmp_path / "stick/defects.csv")
    assert stored_defects(centre)[-1].notes == {"cause": "cause of pit7", "action": "=1+1"}
    remove(centre, "pit0.png", "stain0.png", "stain1.png", "stain2.png")
    assert fleet.share().current == read_manifest(centre).id


def test_a_taught_defect_of_several_pieces_reaches_the_centre_as_itself(tmp_path):
    save(tmp_path / "in/a.png", flawed("pit", 0)[0])
    pieces = [[0, 0, 12, 0, 12, 9, 0, 9], [30, 30, 64, 30, 64, 64, 40, 64]]
    marks = [{"image_id": 1, "category_id": 1, "segmentation": each} for each in (pieces, [[20, 2, 40, 2, 30, 20]])]
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": marks,
        "categories": [{"id": 1, "name": "dent"}],
    }
    (tmp_path / "in/coco.json").write_text(json.dumps(coco))
    station, centre = copy_bundle(tmp_path / "station"), copy_bundle(tmp_path / "centre")
    add(station, tmp_path / "in/coco.json")
    write_taught(station, tmp_path / "stick")
    add(centre, tmp_path / "stick/defects.csv")
    here, there = ({(each.id, each.label) for each in stored_defects(root)} for root in (station, centre))
    assert (len(here), here) == (2, there)


def test_a_sync_goes_past_taught_defects_whose_files_are_damaged(tmp_path, caplog):
    (fleet := Fleet(tmp_path)).share()
    add(fleet.station, write_flaws(tmp_path / "taught", [7], ["pit"]))
    (fleet.station / read_manifest(fleet.station).defects.chunks[0].pictures).write_bytes(b"")
    add(fleet.centre, write_flaws(tmp_path / "base", [0], ["pit"]))
    fleet.share()
    assert sources(fleet.station) == ["pit0.png"]
    assert "1 taught defect(s) are lost" in caplog.text


def test_publish_refuses_mislabelled_defects_and_a_stranger_that_lacks_some(tmp_path):
    fleet = Fleet(tmp_path)
    add(fleet.centre, write_flaws(tmp_path / "base", range(21), ["pit", "stain"]))
    fleet.share()
    add(fleet.centre, write_flaws(tmp_path / "wrong", range(21, 70), ["pit"], label="stain"))
    with pytest.raises(InputError, match="defect class 'pit' falls"):
        fleet.share()
    shutil.rmtree(fleet.centre)
    add(copy_bundle(fleet.centre), write_flaws(tmp_path / "few", [0]))
    with pytest.raises(InputError, match="its changes would be lost"):
        fleet.share()


def test_16_bit_photos_are_stored_and_matched_at_one_depth(tmp_path):
    pixels, mask = flawed("pit", 0)
    save(tmp_path / "wide.png", wide := cv2.multiply(pixels.astype(np.uint16), 16)), save(tmp_path / "mask.png", mask)
    table = write_table(tmp_path / "defects.csv", [{"path": "wide.png", "mask": "mask.png"}])
    add(root := copy_bundle(tmp_path / "bundle"), table, label="pit")
    result = Inspector(root, engine="onnxruntime").inspect(wide, mask=mask)
    assert (read_manifest(root).view.bit_depth, result.bit_depth) == (12, 12)
    assert (result.defects[0].label, result.defects[0].similar[0].distance) == ("pit", 0)
