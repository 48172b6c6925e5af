import errno
from pathlib import Path

import pytest

from edge_galleries.atomic import write_whole


@pytest.mark.parametrize("durable", [False, True])
def test_replaces_the_content_and_leaves_nothing_else(tmp_path, durable):
    path = tmp_path / "new" / "file"
    write_whole(path, b"old and longer", durable=durable)
    write_whole(path, b"new", durable=durable)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"new"]


def test_a_disk_that_fills_half_way_leaves_the_old_content(tmp_path, monkeypatch):
    def write_half(path, data):
        path.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")

    write_whole(tmp_path / "file", b"old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        write_whole(tmp_path / "file", b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
