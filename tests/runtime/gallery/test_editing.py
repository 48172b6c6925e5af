import errno
import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import filelock
import numpy as np
import pytest
from msgspec.structs import replace

from edge_calibration.findings import Suspect
from edge_calibration.report import Report, SuspectPhoto, render_report
from edge_galleries.bundle import open_bundle, read_manifest
from edge_galleries.errors import InputError
from edge_galleries.history import KEPT_VERSIONS
from edge_galleries.manifest import FORMAT
from edge_galleries.writer import writing
from edge_runtime import Inspector
from edge_runtime.engines.network import Network
from edge_runtime.gallery.contents import contents
from edge_runtime.gallery.editing import add, remove, teach
from edits import answer, copy_bundle, names, picture, write_class
from support import save


@pytest.fixture
def root(tmp_path):
    return copy_bundle(tmp_path / "bundle")


def test_a_class_is_added_to_a_format_1_bundle_and_only_its_photos_are_embedded(root, tmp_path, monkeypatch):
    monkeypatch.setenv("SURFACE_EDGE_CACHE", str(tmp_path / "cache"))
    before, runs, run = read_manifest(root), [], Network.run
    monkeypatch.setattr(Network, "run", lambda *arguments: runs.append(1) or run(*arguments))
    write_class(tmp_path / "new", "red", 6)
    change, after = add(root, tmp_path / "new"), read_manifest(root)
    assert len(runs) == 6 + 6  # Three photos are also shaken twice, for the camera's noise.
    assert after.recognition.photos[:10] == before.recognition.photos
    assert (after.format, after.number, after.base, change.version) == (FORMAT, 2, before.id, after.id[:8])
    effects = {each.label: each for each in change.classes}
    assert (effects["red"].photos, effects["red"].accuracy, effects["level"].photos) == ((0, 6), (None, 1.0), (5, 5))
    assert not change.lookalikes
    result = Inspector(root).inspect(picture("red", 20))
    assert (result.status, result.top_k[0].label) == ("ok", "red")
    assert answer(root, picture("upright", 3)) != "red"


def test_images_folders_and_tables_give_their_labels(root, tmp_path):
    red, green, blue = (write_class(tmp_path, kind, 2) for kind in ("red", "green", "blue"))
    (tmp_path / "t.csv").write_text("path;label;group;lot\ngreen/green0.png;moss;part 7;L1\n")
    add(root, tmp_path / "red", tmp_path / "t.csv")
    add(root, green[1], tmp_path / "blue", label=" moss ")
    assert names(root, "red") == [f"red/{path.name}" for path in red]
    assert names(root, "moss") == ["green/green0.png", "green1.png", *(f"moss/{path.name}" for path in blue)]
    photo = read_manifest(root).recognition.photos[12]
    assert (photo.group, photo.notes) == ("part 7", {"lot": "L1"})


def test_a_class_with_an_odd_space_in_its_folders_name_can_be_typed(root, tmp_path):
    add(root, save(tmp_path / "red\u00a0oak/0.png", picture("red", 0)).parent)
    teach(root, picture("red", 1), "red oak", "frame")
    assert remove(root, label="red oak").removed == ["red\u00a0oak/0.png", "frame"]


def test_the_same_photo_is_stored_once_and_makes_no_version(root, tmp_path):
    (path,) = write_class(tmp_path, "red", 1)
    first = add(root, path, shutil.copy(path, tmp_path / "copy.png"), label="red")
    again = add(root, path, save(tmp_path / "other-format.bmp", picture("red", 0)), label="red")
    assert (first.added, again.changed, again.version) == (["red0.png"], False, first.version)
    assert again.notes == ["Already in the bundle: red0.png, other-format.bmp."]
    assert read_manifest(root).number == 2


def test_a_photo_under_another_label_or_unreadable_is_left_out_and_named(root, tmp_path):
    old, new = write_class(tmp_path, "red", 2)
    (broken := tmp_path / "broken.png").write_bytes(old.read_bytes()[:200])
    add(root, old, label="red")
    change = add(root, old, broken, new, label="rust")
    assert change.added == ["red1.png"]
    assert [reason.split()[0] for reason in change.left_out] == ["broken.png", "red0.png"]
    assert "in the bundle as 'red'" in change.left_out[1]


def test_a_photo_that_looks_like_another_class_is_pointed_out(root, tmp_path):
    write_class(tmp_path / "new", "red", 5)
    write_class(tmp_path / "new", "green", 5)
    add(root, tmp_path / "new")
    wrong = teach(root, picture("red", 9), "green", "slip")
    assert wrong.lookalikes == ["slip was added as 'green', but looks like 'red'."]
    assert not teach(root, picture("green", 9), "green", "sound").lookalikes
    alone = teach(root, picture("red", 10), "rust", "first")
    assert alone.lookalikes == ["first was added as 'rust', but looks like 'red'."]
    assert not teach(root, picture("blue", 0), "blue", "stranger").lookalikes


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda root: add(root, "red/red0.png"), "Say which class"),
        (lambda root: add(root, "red", label="Level"), "'Level' differs from 'level' only by letter case"),
        (lambda root: add(root, "red", label=" "), "--label is empty"),
        (lambda root: add(root, "red/none.png", label="red"), "none.png does not exist"),
        (lambda root: add(root, "rde"), "rde does not exist"),
        (lambda root: add(root, "", label="red"), "A PATH is empty"),
        (lambda root: add(root, "t.csv", label="rust"), "row 2, has the label 'red'"),
        (lambda root: add(root, "mixed", label="red"), "a folder for the class 'level'"),
        (lambda root: add("nowhere", "red"), "no bundle at nowhere"),
        (lambda root: teach(root, np.zeros((4, 4), np.uint8), "red", "x"), "too small"),
        (lambda root: remove(root), "Give the photos to remove"),
        (lambda root: remove(root, "level/0.png", label=""), "no class ''"),
        (lambda root: remove(root, ""), "A PATH is empty"),
        (lambda root: remove(root, label="Level"), "no class 'Level'. It has 'level'."),
        (lambda root: remove(root, "level"), "name it with --label"),
        (lambda root: remove(root, "0.png"), "not a photo of the bundle. It has level/0.png"),
        (lambda root: remove(root, "level/0.png", "level/9.png"), "level/9.png is not a photo"),
        (lambda root: remove(root, "level/0.png", label="upright"), "not a photo of the class 'upright'"),
        (lambda root: remove(root, "red"), "No photo of red is in the bundle"),
        (lambda root: remove(root, *names(root, "level"), *names(root, "upright")), "leave the gallery empty"),
    ],
)
def test_a_mistake_gets_a_sentence_and_changes_nothing(root, tmp_path, monkeypatch, edit, message):
    monkeypatch.chdir(tmp_path)
    write_class(tmp_path, "red", 1)
    write_class(tmp_path / "mixed", "level", 1)
    (tmp_path / "t.csv").write_text("path,label\nred/red0.png,red\n")
    before = read_manifest(root), sorted(root.glob("photos/*"))
    with pytest.raises(InputError, match=message):
        edit(root)
    assert (read_manifest(root), sorted(root.glob("photos/*"))) == before
    assert not (tmp_path / "nowhere").exists()


def test_a_read_only_bundle_is_listed_and_not_changed(root, monkeypatch):
    def refuse(*arguments, **options):  # Permissions do not stop root, who often runs the tests.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.raises(InputError, match="cannot be written: Read-only file system"):
        remove(root, label="level")
    assert [(row.label, row.photos) for row in contents(root).classes] == [("level", 5), ("upright", 5)]


def test_a_roughness_only_bundle_has_no_gallery_to_change(graded, tmp_path):
    root = shutil.copytree(graded / "bundle", tmp_path / "bundle")
    for edit in (lambda: teach(root, picture("red", 0), "red", "x"), lambda: remove(root, label="red")):
        with pytest.raises(InputError, match="only grades roughness"):
            edit()
    assert not contents(root).classes


def test_photos_are_seen_through_the_region_and_tiles(tmp_path):
    root = copy_bundle(tmp_path / "bundle", region=(8, 0, 64, 32), tiles=(1, 2), frame=(40, 80))
    frame = np.zeros((40, 80, 3), np.uint8)
    frame[:32, 8:72] = np.hstack([picture("red", 0), picture("red", 1)])
    other_camera = save(tmp_path / "large.png", picture("red", 0, 96))
    change = add(root, save(tmp_path / "frame.png", frame), other_camera, label="red")
    tiles = read_manifest(root).recognition.photos[10:]
    assert [(tile.origin, tile.size) for tile in tiles] == [((8, 0), (32, 32)), ((40, 0), (32, 32))]
    assert change.left_out == ["large.png is 96×96 pixels, and the region was set for frames of 80×40."]
    assert remove(root, "frame.png").removed == ["frame.png"]
    assert not names(root, "red")


def test_16_bit_photos_are_read_at_the_bundles_depth(tmp_path):
    root = copy_bundle(tmp_path / "bundle", bit_depth=12)
    dark = picture("level", 0).astype(np.uint16) * 4  # It would pass for 10 bits.
    add(root, save(tmp_path / "dark.png", dark), label="dark")
    teach(root, dark.transpose(1, 0, 2), "dark", "frame")
    for photo in read_manifest(root).recognition.photos[10:]:
        assert photo.exposure == pytest.approx(dark.mean() / 16, abs=0.5)
    with pytest.raises(InputError, match=r"wide\.png holds the value .* depth of the bundle's photos"):
        add(root, save(tmp_path / "wide.png", dark * 64), label="dark")


def test_the_first_16_bit_photos_settle_the_depth(root, tmp_path):
    add(root, save(tmp_path / "a.png", picture("red", 0).astype(np.uint16) * 16), label="red")
    assert read_manifest(root).view.bit_depth == 12


def test_remove_takes_files_tables_names_and_hashes(root, tmp_path):
    paths = write_class(tmp_path, "red", 5)
    add(root, tmp_path / "red")
    (tmp_path / "t.csv").write_text("path\nred/red2.png\n")
    paths[2].unlink()
    renamed, sha256 = paths[0].rename(tmp_path / "renamed.png"), hashlib.sha256(paths[1].read_bytes()).hexdigest()
    change = remove(root, renamed, sha256[:12].upper(), tmp_path / "t.csv", "red\\red3.png", "level/0.png")
    assert change.removed == [*(f"red/red{number}.png" for number in range(4)), "level/0.png"]
    assert remove(root, tmp_path / "red").notes[0].startswith("2 photo(s) of")
    assert read_manifest(root).recognition.labels == ("level", "upright")


def jitter(root, label):
    return max(photo.jitter for photo in read_manifest(root).recognition.photos if photo.label == label)


def test_a_class_loses_a_removed_photos_jitter_only_while_it_has_another(root):
    first, *_, last = (photo for photo in read_manifest(root).recognition.photos[:5] if photo.jitter)
    for photo in (last, first):
        remove(root, photo.name)
        assert jitter(root, "level") == first.jitter < last.jitter


@pytest.mark.parametrize("name", ["0.png", "z.png"])
def test_a_misplaced_photo_does_not_set_the_jitter_of_its_class(root, tmp_path, name):
    clean = copy_bundle(tmp_path / "clean")
    write_class(tmp_path, "red", 6)
    add(clean, tmp_path / "red")
    save(tmp_path / "red" / name, picture("level", 9))  # A shift moves fine stripes far.
    add(root, tmp_path / "red")
    assert jitter(root, "red") == pytest.approx(jitter(clean, "red"), rel=0.5)


def test_remove_never_guesses_between_two(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("red", "green"):
        teach(root, picture(kind, 0), kind, "a.png")
    teach(root, picture("blue", 0), "blue", "b.png")
    save(tmp_path / "b.png", picture("red", 0))  # The name of one, and the content of another.
    for name in ("a.png", "b.png"):
        with pytest.raises(InputError, match="could be any of"):
            remove(root, name)
    remove(root, "a.png", label="green")
    assert read_manifest(root).recognition.labels == ("blue", "level", "red", "upright")


def test_what_is_removed_is_gone_from_the_version_and_then_from_the_disk(root, tmp_path):
    (path,) = write_class(tmp_path, "red", 1)
    add(root, path, label="secret")
    doomed = [photo for photo in read_manifest(root).recognition.photos if photo.label != "level"]
    files = {name for photo in doomed for name in (photo.copy, *photo.vectors.values())}
    files.add(read_manifest(root).additions[0].original)
    remove(root, label="secret")
    remove(root, label="upright")
    assert not files & read_manifest(root).files()
    assert answer(root, picture("upright", 0)) == "level"
    assert not [word for word in ("secret", "red0", "upright") if word in (root / "manifest.json").read_text()]
    for _ in range(KEPT_VERSIONS):  # New bases, as from exports.
        with writing(root) as writer:
            writer.commit(replace(writer.previous, base=None))
    assert not any((root / name).exists() for name in files)
    left = b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())
    assert not [word for word in (b"secret", b"red0", b"upright") if word in left]


def test_the_report_loses_a_removed_photo_and_goes_with_a_removed_class(root):
    teach(root, picture("level", 0), "level", "a&b/level/1.png")
    doubtful = [
        SuspectPhoto(name, Suspect(0, 0, 1, 0.9, 0.1), jpeg)
        for name, jpeg in (("level/1.png", b"one"), ("a&b/level/1.png", b"two"))
    ]
    report = root / "report.html"
    report.write_text(render_report(Report(read_manifest(root), "", suspects=doubtful)), "utf-8")
    assert "b25l" in report.read_text("utf-8")  # "one" in base64
    remove(root, "level/1.png")
    assert ("b25l" in report.read_text("utf-8"), "dHdv" in report.read_text("utf-8")) == (False, True)
    remove(root, "a&b/level/1.png")
    assert "level/1.png" not in report.read_text("utf-8")
    assert "was deleted" in remove(root, label="level").notes[0]
    assert not report.exists()


def test_writers_at_once_lose_nothing(root):
    edits = [lambda kind=kind: teach(root, picture(kind, 0), kind, kind) for kind in ("red", "green", "blue")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda edit: edit(), [*edits, lambda: remove(root, label="level")]))
    manifest = open_bundle(root).manifest
    assert (manifest.recognition.labels, len(manifest.edits)) == (("blue", "green", "red", "upright"), 4)
