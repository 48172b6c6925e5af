import json
import os
import shutil

import pytest

from edge_galleries.bundle import is_bundle, open_bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import FOLDERS, FORMAT
from edge_galleries.sealing import NewerFormatError
from galleries.manifests import contents, export


@pytest.fixture
def root(tmp_path):
    return export(tmp_path / "bundle").root


def edit(change):
    def apply(path):
        fields = json.loads(path.read_bytes())
        change(fields)
        path.write_text(json.dumps(fields))

    return apply


def flip_a_bit(path):
    data = path.read_bytes()
    path.write_bytes(bytes([data[0] ^ 1]) + data[1:])
    os.utime(path, (1, 1))  # The file system's clock may not have ticked since the file was written.


def replace_with_a_folder(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize("label", ["oak", "Eiche geölt", "橡木", 'a "b"\\c'])
def test_a_copy_elsewhere_opens_as_it_was_written(tmp_path, label):
    written = export(tmp_path / "bundle", label)
    opened = open_bundle(str(shutil.copytree(written.root, tmp_path / "станция")))
    assert opened.manifest == written.manifest
    assert opened.version == written.manifest.id[:8]
    assert opened.read(opened.manifest.recognition.photos[0].copy) == f"copy of {label}".encode()
    assert not any(tmp_path.name.encode() in data for data in contents(written.root).values())


def test_the_manifest_names_every_stored_file(root):
    assert open_bundle(root).manifest.files() == {name for name in contents(root) if name.startswith(FOLDERS)}


def test_other_spacing_and_line_endings_are_the_same_version(root):
    before, path = open_bundle(root), root / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent=4, sort_keys=True), newline="\r\n")
    assert open_bundle(root) == before


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (os.remove, "is missing"),
        (lambda path: os.truncate(path, 2), "does not match its hash"),
        (flip_a_bit, "does not match its hash"),
        (replace_with_a_folder, "cannot be read"),
    ],
)
def test_a_damaged_file_is_named_even_after_a_clean_check(root, folder, damage, cause):
    opened, path = open_bundle(root), min((root / folder).iterdir())
    damage(path)
    with pytest.raises(InputError, match=f"is damaged: {folder}/{path.name} {cause}"):
        open_bundle(root)
    with pytest.raises(InputError, match=cause):
        opened.read(f"{folder}/{path.name}")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (os.remove, "is missing"),
        (lambda path: os.truncate(path, 0), "cannot be read"),
        (lambda path: os.truncate(path, 300), "cannot be read"),
        (lambda path: path.write_bytes(b'{"id": "\xff"}'), "cannot be read"),
        (lambda path: path.write_text("[]"), "cannot be read"),
        (edit(lambda fields: fields.pop("models")), "cannot be read.*models"),
        (edit(lambda fields: fields.update(surprise=1)), "cannot be read.*surprise"),
        (edit(lambda fields: fields.update(format="1")), "cannot be read.*format"),
        (edit(lambda fields: fields["recognition"].update(arrays="../other.npz")), "cannot be read.*arrays"),
        (edit(lambda fields: fields["recognition"].update(labels=["ash"])), "was changed"),
    ],
)
def test_a_damaged_manifest_is_refused_by_name(root, damage, cause):
    damage(root / "manifest.json")
    with pytest.raises(InputError, match=f"is damaged: manifest.json {cause}") as caught:
        open_bundle(root)
    assert str(root) in str(caught.value)


def test_a_newer_format_is_not_called_damaged(root):
    edit(lambda fields: fields.update(format=FORMAT + 1, surprise=1))(root / "manifest.json")
    with pytest.raises(NewerFormatError, match=f"newer format {FORMAT + 1}.*Upgrade"):
        open_bundle(root)


@pytest.mark.parametrize("name", ["absent", "photo.png", "."])
def test_what_is_not_a_bundle(tmp_path, name):
    (tmp_path / "photo.png").touch()
    assert not is_bundle(tmp_path / name)
    with pytest.raises(InputError, match="There is no bundle at"):
        open_bundle(tmp_path / name)


def test_a_read_only_bundle_opens_untouched(root):
    """Permissions do not bind the superuser, so the time stamps are checked too."""
    paths = [root, *root.rglob("*")]
    for path in paths:
        path.chmod(0o555)
        os.utime(path, (1, 1))
    try:
        assert open_bundle(root).manifest.number == 1
        assert {path: path.stat().st_mtime for path in (root, *root.rglob("*"))} == dict.fromkeys(paths, 1)
    finally:
        for path in paths:
            path.chmod(0o755)
