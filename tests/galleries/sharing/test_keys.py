import subprocess

import pytest

from edge_galleries.errors import InputError
from edge_galleries.sharing.keys import read_private_key, read_public_key, write_keys
from mqtt_broker import program


@pytest.fixture
def pair(tmp_path):
    return tmp_path / "plant.key", write_keys(tmp_path / "plant.key")


def test_only_its_owner_can_read_a_private_key(pair):
    assert pair[0].stat().st_mode & 0o077 == 0
    assert pair[1].name == "plant.key.pub"


@pytest.mark.parametrize("kept", [0, 1])
def test_neither_half_is_overwritten(pair, kept):
    pair[1 - kept].unlink()
    before = pair[kept].read_bytes()
    with pytest.raises(InputError, match="exists, so it was left alone"):
        write_keys(pair[0])
    assert pair[kept].read_bytes() == before
    assert not pair[1 - kept].exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", " \n\n    "])
def test_keys_work_as_people_copy_them(pair, encoding, newline):
    public = read_public_key(pair[1])
    for path in pair:
        path.write_bytes(path.read_text().strip().replace("\n", newline).encode(encoding))
    assert read_private_key(pair[0]).public_key() == read_public_key(pair[1]) == public


def test_openssl_reads_ours_and_its_other_kinds_are_refused(pair, tmp_path):
    def openssl(*arguments):
        return subprocess.run([program("openssl"), *arguments], capture_output=True, check=True).stdout

    assert openssl("pkey", "-in", pair[0], "-pubout") == pair[1].read_bytes()
    for options, cause in ((["ed448"], "not an Ed25519 key"), (["ed25519", "-aes128", "-pass", "pass:x"], "phrase")):
        pair[0].write_bytes(openssl("genpkey", "-algorithm", *options))
        with pytest.raises(InputError, match=cause):
            read_private_key(pair[0])


def test_a_wrong_file_is_named_for_what_it_is(pair, tmp_path):
    (tmp_path / "photo").write_bytes(b"\xff\xd8\xff")
    for read, path, cause in (
        (read_private_key, pair[1], "is a public key"),
        (read_public_key, pair[0], "is a private key"),
        (read_public_key, tmp_path / "photo", "not an Ed25519 key"),
        (read_public_key, tmp_path / "absent", "cannot be read"),
    ):
        with pytest.raises(InputError, match=cause):
            read(path)
