import errno
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge_galleries.errors import InputError
from edge_galleries.sharing import folder
from edge_galleries.sharing.release import PIECE_BYTES
from edge_galleries.versions import published_number, rollback
from galleries.fleets import LARGE, export_large, teach
from galleries.manifests import contents, export


def test_only_what_the_store_lacks_is_sent(fleet):
    export(fleet.centre)
    assert fleet.publish().moved.files == 6
    again = fleet.publish()
    assert (again.new, again.release.number, again.moved.bytes) == (False, 1, 0)
    before = contents(fleet.store)
    export(fleet.centre, "ash")
    moved = fleet.publish().moved
    changed = [data for name, data in contents(fleet.store).items() - before.items() if name != "publisher.txt"]
    assert (moved.files, moved.bytes) == (3, sum(map(len, changed)))


def test_the_original_of_a_taught_photo_stays_at_the_centre(fleet):
    export(fleet.centre), teach(fleet.centre, "ash"), fleet.publish()
    assert b"whole frame of ash" in contents(fleet.centre).values()
    assert b"whole frame of ash" not in contents(fleet.store).values()


def test_a_store_does_not_grow_and_keeps_what_is_not_ours(fleet):
    (fleet.store / "pieces/ab").mkdir(parents=True)
    (fleet.store / "pieces/ab/mine.bin").touch()
    (fleet.store / f"pieces/ab/{'0' * 32}.partial").touch()
    counts = []
    for number in range(6):
        export(fleet.centre, f"wood {number}"), fleet.publish()
        counts.append(len(contents(fleet.store)))
    assert counts[1] < counts[2] == counts[5]
    assert [path.name for path in (fleet.store / "pieces/ab").glob("*") if len(path.name) < 64] == ["mine.bin"]


def test_a_rollback_is_published_under_a_new_number_that_every_store_agrees_on(fleet, tmp_path):
    good = export(fleet.centre).manifest
    fleet.publish(), fleet.publish(tmp_path / "stick")
    export(fleet.centre, "bad"), fleet.publish(), fleet.sync()
    rollback(fleet.centre)
    assert fleet.publish().release.number == fleet.publish(tmp_path / "stick").release.number == 3
    fleet.sync(tmp_path / "stick")
    assert fleet.running == good
    assert published_number(fleet.station, good) == 3


def test_a_new_folder_carries_on_from_the_number_of_the_store(fleet, tmp_path):
    export(fleet.centre), fleet.publish(number=40)
    fresh = export(tmp_path / "fresh", "ash").root
    assert fleet.publish(bundle=fresh).release.number == 41
    assert fleet.publish(tmp_path / "stick", bundle=fresh).release.number == 41
    assert export(fresh, "elm").manifest.number == 42


def test_a_worse_version_needs_force_and_the_check_can_read_both(fleet, tmp_path):
    def check(store, before, after):
        return [store.read(each.recognition.arrays).decode() for each in (before, after)]

    export(fleet.centre), fleet.publish()
    fresh, before = export(tmp_path / "fresh", "ash").root, (fleet.store / "latest.json").read_bytes()
    with pytest.raises(InputError, match=r"clearly worse.*fitted to oak fitted to ash.*--force"):
        fleet.publish(bundle=fresh, check=check)
    assert (fleet.store / "latest.json").read_bytes() == before
    assert fleet.publish(bundle=fresh, check=check, force=True).new


def test_an_empty_store_is_spared_an_edit_that_is_worse_than_its_base(fleet):
    def check(store, before, after):
        return [store.read(before.recognition.arrays).decode()]

    export(fleet.centre), teach(fleet.centre, "ash"), teach(fleet.centre, "elm")
    with pytest.raises(InputError, match=r"clearly worse.*its base. fitted to oak.*--force"):
        fleet.publish(check=check)
    assert fleet.publish(check=check, force=True).new


def test_a_store_signed_by_another_key_needs_force(fleet):
    export(fleet.centre), fleet.publish(key=Ed25519PrivateKey.generate())
    with pytest.raises(InputError, match=r"signed by another key.*--force"):
        fleet.publish()
    fleet.publish(force=True)
    assert fleet.sync().follows


def test_of_two_publishers_with_different_changes_one_is_refused(fleet, tmp_path):
    export(fleet.centre), fleet.publish()
    bundles = [teach(shutil.copytree(fleet.centre, tmp_path / label), label) for label in ("ash", "elm")]
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(fleet.publish, bundle=each.root) for each in bundles]
    (winner,) = [each for each, run in zip(bundles, runs, strict=True) if not run.exception()]
    assert any("its changes would be lost" in str(run.exception()) for run in runs)
    fleet.sync()
    assert fleet.running == winner.manifest


def test_a_full_store_keeps_its_version_and_the_upload_resumes_within_a_file(fleet, monkeypatch):
    def write_whole(path, data, write=folder.write_whole, room=iter(range(5)), **options):  # noqa: B008
        if len(data) == PIECE_BYTES and next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data, **options)

    old = export(fleet.centre).manifest
    fleet.publish(), export_large(fleet.centre)
    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_whole", write_whole)
        with pytest.raises(InputError, match="cannot be written: No space left"):
            fleet.publish()
    assert fleet.sync().current == old.id
    assert fleet.publish().moved.bytes // PIECE_BYTES == 3
    fleet.sync()
    assert (fleet.station / fleet.running.recognition.arrays).read_bytes() == LARGE


def test_publishing_again_mends_a_store(fleet):
    export(fleet.centre), fleet.publish()
    shutil.rmtree(fleet.store / "pieces")
    assert not fleet.publish().new
    assert fleet.sync().follows
