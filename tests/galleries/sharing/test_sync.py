import json
import shutil
import zlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from edge_galleries.bundle import open_bundle
from edge_galleries.errors import InputError
from edge_galleries.history import HISTORY
from edge_galleries.manifest import FORMAT
from edge_galleries.sealing import _digest
from edge_galleries.sharing import incoming
from edge_galleries.sharing.folder import FolderStore
from edge_galleries.sharing.release import Piece, sign
from edge_galleries.versions import own, published_number, rollback, versions
from galleries.fleets import teach
from galleries.manifests import contents, export, fill_the_disk_at, manifest


@pytest.fixture
def behind(fleet):
    """The station has version 1, and the store has version 2."""
    export(fleet.centre), fleet.publish(), fleet.sync()
    fleet.first = (fleet.store / "latest.json").read_bytes()
    export(fleet.centre, "ash")
    fleet.release = fleet.publish().release
    return fleet


@pytest.fixture
def fetched(monkeypatch):
    names, get = [], FolderStore.get
    monkeypatch.setattr(FolderStore, "get", lambda self, name, limit: names.append(name) or get(self, name, limit))
    return names


def replay(writer, edited, base):
    label = "+".join([*base.recognition.labels, *(edit.label for edit in edited.edits)])
    return replace(manifest(writer, label), base=base.id, edits=edited.edits)


def rewrite(fleet, change):
    path = fleet.store / "latest.json"
    path.write_bytes(change(path.read_bytes()))


def sign_again(fleet, key=None, **changes):
    rewrite(fleet, lambda _: sign([replace(fleet.release, **changes)], key or fleet.key))


def sign_manifest(fleet, change):
    """What a publisher with a fault, or a later release, might sign."""
    listed = json.loads(zlib.decompress((fleet.store / fleet.release.listing.name).read_bytes()))
    change(listed["manifest"])
    listed["manifest"]["id"] = _digest(listed["manifest"])
    piece = Piece.of(data := zlib.compress(plain := json.dumps(listed).encode()))
    FolderStore(fleet.store).put(piece.name, data)
    sign_again(fleet, id=listed["manifest"]["id"], listing=piece, inflated=len(plain))


@pytest.mark.parametrize("litter", [None, [], ["lost+found"]])
def test_an_empty_folder_becomes_a_station_with_the_id_of_the_centre(fleet, litter):
    export(fleet.centre)
    made = teach(fleet.centre, "ash").manifest
    for name in [] if litter is None else [".", *litter]:
        (fleet.station / name).mkdir(exist_ok=True)
    fleet.publish(), fleet.sync()
    assert fleet.running == made
    assert not own(fleet.station, fleet.running).edits
    assert not (fleet.station / incoming.INCOMING).exists()


def test_a_folder_of_other_things_is_left_alone(behind, tmp_path):
    (tmp_path / "home").mkdir(), (tmp_path / "home/notes.txt").touch()
    with pytest.raises(InputError, match="is not a bundle"):
        behind.sync(bundle=tmp_path / "home")
    assert list(contents(tmp_path / "home")) == ["notes.txt"]


def test_only_changed_files_travel(behind, fetched):
    moved = behind.sync().moved
    assert (moved.files, moved.bytes) == (3, sum((behind.store / name).stat().st_size for name in fetched))
    assert len(fetched) == 5
    behind.sync()
    assert fetched[5:] == ["latest.json"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda fleet: (fleet.store / "latest.json").unlink(), "holds no signed version"),
        (lambda fleet: rewrite(fleet, lambda data: data.split(b',"signature')[0] + b"}"), "is not signed"),
        (lambda fleet: rewrite(fleet, lambda _: b"<html>Log in</html>"), "is not signed"),
        (lambda fleet: rewrite(fleet, lambda data: data.replace(b'"number":2', b'"number":3')), "was altered"),
        (lambda fleet: sign_again(fleet, Ed25519PrivateKey.generate()), "signed by another key"),
        (lambda fleet: sign_again(fleet, number=1), "is not the version 1 that"),
        (lambda fleet: sign_again(fleet, format=FORMAT + 1), "Upgrade surface-edge"),
    ],
)
def test_a_refusal_takes_one_small_file_and_changes_nothing(behind, fetched, spoil, cause):
    before = contents(behind.station)
    spoil(behind)
    with pytest.raises(InputError, match=cause):
        behind.sync()
    assert (contents(behind.station), fetched) == (before, ["latest.json"])


def test_an_older_version_is_refused_even_after_a_rollback(behind):
    behind.sync(), rollback(behind.station)
    rewrite(behind, lambda _: behind.first)
    with pytest.raises(InputError, match=r"older than the version 2.*--number 3"):
        behind.sync()


@pytest.mark.parametrize("spoilt", [b"copy of elm", b"copy", b"copy of ash" * 100_000], ids=["same", "short", "long"])
def test_an_altered_file_is_refused(behind, spoilt):
    before, piece = behind.running, Piece.of(b"copy of ash")
    (behind.store / piece.name).write_bytes(spoilt)
    with pytest.raises(InputError, match="was altered"):
        behind.sync()
    assert behind.running == before
    assert len(FolderStore(behind.store).get(piece.name, piece.size)) <= piece.size + 1


@pytest.mark.parametrize("name", ["../outside.npz", "/tmp/outside.npz", f"arrays/../../{'0' * 64}.npz", "C:\\x.npz"])
def test_even_a_signed_manifest_cannot_name_a_file_outside_and_is_fetched_once(behind, fetched, name):
    before = behind.running
    sign_manifest(behind, lambda fields: fields["recognition"].update(arrays=name))
    for _ in range(2):
        with pytest.raises(InputError, match=r"cannot be read.*arrays"):
            behind.sync()
    assert behind.running == before
    assert len([each for each in fetched if each != "latest.json"]) == 1


def test_a_listing_inflates_no_further_than_was_signed(behind):
    sign_again(behind, inflated=100)
    with pytest.raises(InputError, match=r"listing of version 2.*truncated"):
        behind.sync()


def test_a_version_too_large_for_the_disk_is_not_fetched(behind, fetched, monkeypatch):
    usage = shutil.disk_usage(behind.station)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match="no space for this version"):
        behind.sync()
    assert len(fetched) == 2


def test_a_rollback_stands_until_there_is_another_version(behind, fetched):
    old = behind.running
    behind.sync(), rollback(behind.station), fetched.clear()
    assert not behind.sync().follows
    assert fetched == ["latest.json"]
    behind.publish(number=9), behind.sync()
    assert behind.running == old
    new = export(behind.centre, "elm").manifest
    behind.publish(), behind.sync()
    assert behind.running == new
    assert rollback(behind.station).manifest == old


def test_only_the_stations_own_edits_are_replayed_and_in_one_step(fleet):
    export(fleet.centre), teach(fleet.centre, "ash"), fleet.publish(), fleet.sync()
    taught = teach(fleet.station, "mine").manifest
    export(fleet.centre, "elm"), fleet.publish()
    assert fleet.sync(replay=replay).follows
    assert fleet.running.recognition.labels == ("elm+mine",)
    assert [published_number(fleet.station, each.manifest) for each in versions(fleet.station)] == [2, 2, 3]
    assert rollback(fleet.station).manifest == taught


def test_a_station_whose_edits_are_spent_is_back_on_the_id_of_the_centre(behind):
    teach(behind.station, "mine")
    behind.sync(replay=lambda writer, edited, base: base)
    assert behind.running == open_bundle(behind.centre).manifest


def test_a_copy_of_the_centre_does_not_take_the_centres_edits_for_its_own(fleet):
    export(fleet.centre), teach(fleet.centre, "ash"), fleet.publish()
    shutil.copytree(fleet.centre, fleet.station)
    new = export(fleet.centre, "elm").manifest
    fleet.publish(), fleet.sync(replay=replay)
    assert fleet.running == new


def test_a_centre_that_syncs_its_own_version_keeps_its_log_and_its_later_work(fleet):
    export(fleet.centre)
    made = teach(fleet.centre, "ash").manifest
    fleet.publish(), fleet.sync(bundle=fleet.centre)
    next(fleet.centre.glob("models/*.bin")).write_text("rot")
    assert fleet.sync(bundle=fleet.centre).moved.files == 1
    assert own(fleet.centre, open_bundle(fleet.centre).manifest) == made
    later = export(fleet.centre, "elm").manifest
    assert fleet.sync(bundle=fleet.centre).current == later.id
    shutil.copytree(fleet.centre, fleet.station)
    assert fleet.sync().current == made.id


def test_a_station_that_has_lost_its_history_can_still_be_taught(fleet):
    export(fleet.centre), teach(fleet.centre, "ash"), fleet.publish(), fleet.sync()
    shutil.rmtree(fleet.station / "versions")
    assert [edit.label for edit in teach(fleet.station, "mine").manifest.edits] == ["mine"]


def test_a_replay_that_fails_loses_nothing_and_is_not_done_again_and_again(behind, fetched):
    def fail(*arguments):
        tries.append(arguments)
        raise InputError("No engine.")

    tries, taught, follower = [], teach(behind.station, "mine").manifest, behind.follower(replay=fail)
    for _ in range(2):
        with pytest.raises(InputError, match=r"edits cannot be replayed\. No engine"):
            follower.sync()
    assert (len(tries), behind.running) == (1, taught)
    fetched.clear()
    assert behind.sync(replay=replay).follows
    assert fetched == ["latest.json"]


@pytest.mark.parametrize("damaged", ["manifest.json", "models/*.bin"])
def test_a_sync_mends_a_station_and_keeps_its_edits(behind, damaged):
    behind.sync()
    edits = teach(behind.station, "mine").manifest.edits
    next(behind.station.glob(damaged)).write_text("rot")
    behind.sync(replay=replay)
    assert behind.running.edits == edits


@pytest.mark.parametrize("step", [".incoming", "photos", "versions", "station"])
def test_a_full_disk_leaves_the_version_and_gives_the_room_back(behind, monkeypatch, step):
    before, new = contents(behind.station), open_bundle(behind.centre).manifest
    with monkeypatch.context() as patch:
        fill_the_disk_at(patch, step)
        with pytest.raises(InputError, match="No space left"):
            behind.sync()
    assert contents(behind.station) | {HISTORY: b""} == before | {HISTORY: b""}
    assert behind.sync().current == new.id
