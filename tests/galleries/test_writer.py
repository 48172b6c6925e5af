import contextlib
import errno
import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import filelock
import pytest
from msgspec.structs import replace

from edge_galleries import writer as writer_module
from edge_galleries.bundle import open_bundle
from edge_galleries.errors import InputError
from edge_galleries.history import HISTORY, KEPT_VERSIONS
from edge_galleries.manifest import FOLDERS, FORMAT
from edge_galleries.sealing import NewerFormatError
from edge_galleries.versions import versions
from edge_galleries.writer import writing
from galleries.manifests import contents, export, fill_the_disk_at, manifest

# The steps of an export, by the folder that each writes to. The last makes the version current.
STEPS = ["photos", "arrays", "versions", "bundle"]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


def test_a_file_is_named_by_its_content_and_never_rewritten(root):
    export(root)
    name = f"models/{hashlib.sha256(b'weights').hexdigest()}.bin"
    os.utime(root / name, (1, 1))
    assert name in export(root, "ash").manifest.files()
    assert (root / name).stat().st_mtime == 1


def test_versions_have_a_parent_and_a_rising_number(root):
    first = export(root).manifest
    with writing(root) as writer:
        assert writer.previous == first
        second, third = (writer.commit(manifest(writer, label)).manifest for label in ("ash", "elm"))
    chain = [(each.number, each.parent) for each in (first, second, third)]
    assert chain == [(1, None), (2, first.id), (3, second.id)]


def test_nothing_is_visible_before_the_commit(root):
    old = export(root)
    with writing(root) as writer:
        content = manifest(writer, "ash")
        assert open_bundle(root) == old
        writer.commit(content)
        assert open_bundle(root).manifest.recognition.labels == ("ash",)


def test_only_the_files_of_recent_versions_are_kept(root):
    versions = [export(root, f"wood {number}").manifest for number in range(KEPT_VERSIONS + 2)]
    kept = set().union(*(each.files() for each in versions[2:]))
    assert {name for name in contents(root) if name.startswith(FOLDERS)} == kept
    assert len(list((root / "versions").glob("0*"))) == KEPT_VERSIONS


def test_an_interrupted_export_leaves_the_old_version_whole(root):
    export(root)
    before = contents(root)
    with contextlib.suppress(KeyboardInterrupt), writing(root) as writer:
        manifest(writer, "ash")
        raise KeyboardInterrupt
    assert contents(root) == before


@pytest.mark.parametrize("step", STEPS)
def test_a_full_disk_leaves_the_old_version_whole(root, monkeypatch, step):
    export(root)
    before = contents(root)
    fill_the_disk_at(monkeypatch, step)
    with pytest.raises(InputError, match="cannot be written: No space left"):
        export(root, "ash")
    assert contents(root) | {HISTORY: b""} == before | {HISTORY: b""}
    assert [each.manifest.number for each in versions(root)] == [1]


@pytest.mark.parametrize("step", STEPS)
def test_a_failed_first_export_leaves_no_folder(root, monkeypatch, step):
    fill_the_disk_at(monkeypatch, step)
    with pytest.raises(InputError, match="No space left"):
        export(root)
    assert not root.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda part: replace(part, arrays=f"arrays/{'0' * 64}.npz"),
        lambda part: replace(part, settings=replace(part.settings, unknown_threshold=float("nan"))),
    ],
    ids=["a file that was never stored", "not a number"],
)
def test_a_version_that_would_not_open_never_becomes_current(root, change):
    old = export(root)
    with writing(root) as writer:
        content = manifest(writer, "ash")
        with pytest.raises(InputError):
            writer.commit(replace(content, recognition=change(content.recognition)))
    assert open_bundle(root) == old


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "photos/a.png", "versions/1.json", ".git/HEAD"])
def test_a_folder_that_is_not_a_bundle_is_left_alone(root, name):
    (root / name).parent.mkdir(parents=True)
    (root / name).write_text("{}")
    before = set(root.rglob("*"))
    with pytest.raises(InputError, match="is not a bundle, so it was left alone"):
        export(root)
    assert set(root.rglob("*")) == before
    assert contents(root) == {name: b"{}"}


@pytest.mark.parametrize(("inside", "cause"), [("", "is not a bundle"), ("deeper", "cannot be written")])
def test_a_file_in_the_way_is_left_alone(root, inside, cause):
    root.write_text("mine")
    with pytest.raises(InputError, match=cause):
        export(root / inside)
    assert root.read_text() == "mine"


def test_a_read_only_bundle_is_refused_in_words(root, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, "Read-only file system")

    old = export(root)
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.raises(InputError, match="cannot be written: Read-only file system"):
        export(root, "ash")
    assert open_bundle(root) == old


@pytest.mark.parametrize("litter", [[], [".DS_Store", "Thumbs.db"]])
def test_an_empty_folder_becomes_a_bundle(root, litter):
    root.mkdir()
    for name in litter:
        (root / name).touch()
    assert export(root) == open_bundle(root)


@pytest.mark.parametrize("name", ["notes.txt", "photos/mine.png", "photos/download.partial", "versions/notes.json"])
def test_what_a_user_keeps_in_a_bundle_stays(root, name):
    export(root)
    (root / name).write_text("mine")
    for number in range(KEPT_VERSIONS + 1):
        export(root, f"wood {number}")
    assert (root / name).read_text() == "mine"


@pytest.mark.parametrize("name", [f"{folder}/{'a' * 32}.partial" for folder in (".", "versions", "photos")])
def test_what_a_killed_export_left_is_swept(root, name):
    export(root)
    (root / name).touch()
    export(root)
    assert not (root / name).exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda root: (root / "manifest.json").unlink(),
        lambda root: (root / "manifest.json").write_text("{"),
        lambda root: min((root / "models").iterdir()).write_text("rot"),
        lambda root: min((root / "versions").iterdir()).write_text("{"),
        lambda root: shutil.rmtree(root / "versions"),
    ],
)
def test_exporting_again_mends_a_bundle(root, damage):
    export(root)
    damage(root)
    export(root, "ash")
    assert open_bundle(root).manifest.number == 2


def test_a_copy_of_only_the_current_version_can_be_written(root, tmp_path):
    export(root)
    copy = shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "versions"))
    assert export(copy, "ash").manifest.parent == open_bundle(root).manifest.id


def test_a_newer_format_is_not_overwritten(root):
    export(root)
    (root / "manifest.json").write_text(json.dumps({"format": FORMAT + 1}))
    before = contents(root)
    with pytest.raises(NewerFormatError):
        export(root, "ash")
    assert contents(root) == before


@pytest.mark.parametrize("first_commits", [True, False])
def test_a_second_writer_waits_for_the_first(root, monkeypatch, first_commits):
    waiting = Event()
    monkeypatch.setattr(writer_module.log, "info", lambda *args: waiting.set())
    with ThreadPoolExecutor(1) as pool:
        with writing(root) as writer:
            content = manifest(writer)
            second = pool.submit(export, root, "ash")
            assert waiting.wait(60)
            parent = writer.commit(content).manifest.id if first_commits else None
        assert second.result(60).manifest.parent == parent
    assert open_bundle(root) == second.result()
