import json
import os

from edits import copy_bundle, write_class
from support import command


def test_a_gallery_is_changed_and_listed_without_torch(tmp_path):
    def gallery(*arguments, status=0):
        done = command("edge-gallery", *arguments, cwd=tmp_path, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
        assert done.returncode == status, done.stderr[-500:]
        assert not {"torch", "openvino"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        return done.stdout

    copy_bundle(tmp_path / "bundle")
    write_class(tmp_path, "red", 5)
    (tmp_path / "red/empty.png").touch()
    lines = [" ".join(line.split()) for line in gallery("add", "red", status=1).splitlines()]
    assert "red 0 -> 5 - -> 100.0%" in lines
    assert "Left out: red/empty.png is empty (0 bytes)." in lines
    short_hash, *_, name = gallery("list", "--label", "red").splitlines()[1].split()
    assert f"removed 1 photo(s): {name}." in gallery("remove", short_hash)
    assert "edge-gallery add out/photos.csv" in gallery("taught", "out")
    listed = json.loads(gallery("list", "--json"))
    assert [(row["label"], row["photos"], row["taught"]) for row in listed["classes"]][1] == ("red", 4, 4)
    assert [(row["number"], row["photos"], row["current"]) for row in listed["versions"]] == [
        (3, 14, True),
        (2, 15, False),
        (1, 10, False),
    ]
    assert f"Bundle {listed['version']}, edited from 802cd3d6" in gallery("list")
