import json
import random
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from edge_galleries.bundle import Store, current_id, open_bundle
from edge_galleries.errors import InputError
from edge_galleries.history import HISTORY, KEPT_VERSIONS
from edge_galleries.versions import rollback, versions
from edge_galleries.writer import writing
from galleries.manifests import export, manifest


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


def edit(root, label):
    with writing(root) as writer:
        return writer.commit(replace(manifest(writer, label), base=writer.previous.base or writer.previous.id))


def labels(root):
    return [each.manifest.recognition.labels[0] for each in versions(root)]


def test_each_rollback_goes_further_back_to_the_same_id(root):
    made = [export(root, label) for label in ("oak", "ash", "elm")]
    assert rollback(root) == made[1] == open_bundle(root)
    assert [(each.current, each.rolled_back) for each in versions(root)] == [(0, 0), (1, 0), (0, 1)]
    assert rollback(root) == made[0]
    with pytest.raises(InputError, match="no version before the current one"):
        rollback(root)


def test_a_rollback_never_returns_to_what_another_left(root):
    export(root), export(root, "bad"), rollback(root)
    assert export(root, "elm").manifest.number > 2
    assert labels(root) == ["oak", "elm"]


def test_quick_edits_do_not_push_out_the_base(root):
    base = export(root)
    for number in range(2 * KEPT_VERSIONS):
        edit(root, f"wood {number}")
    assert len(versions(root)) == KEPT_VERSIONS + 1
    assert [rollback(root) for _ in range(KEPT_VERSIONS)][-1] == base


@pytest.mark.parametrize("history", [True, False], ids=["whole", "a copy of the current version alone"])
def test_a_version_in_use_is_pruned_only_once_its_program_has_ended(root, history):
    first = export(root).manifest
    if not history:
        shutil.rmtree(root / "versions")
    code = f"from edge_galleries.bundle import open_bundle; b = open_bundle({str(root)!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as station:
        station.stdout.readline()
        for number in range(KEPT_VERSIONS + 1):
            export(root, f"wood {number}")
        assert not Store(root).lacking(first.files())
        assert "oak" not in labels(root)
        station.kill()
    export(root, "ash")
    assert Store(root).lacking(first.files()) == first.recognition.files()


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_text("[{")])
def test_a_bundle_with_only_its_manifests_can_roll_back(root, lose):
    first, _ = export(root), export(root, "ash")
    lose(root / HISTORY)
    assert rollback(root) == first


def test_the_current_id_is_read_however_the_manifest_is_spelt(root):
    assert current_id(root) is None
    made, path = export(root).manifest, root / "manifest.json"
    assert current_id(root) == made.id
    path.write_text(json.dumps(json.loads(path.read_bytes()), sort_keys=True))
    assert current_id(root) == made.id


def test_any_mix_of_changes_and_rollbacks_behaves_as_a_stack(root):
    rng, stack = random.Random(6), [export(root)]
    for number in range(40):
        if rng.random() < 0.4 and sum(not each.rolled_back for each in versions(root)) > 1:
            left, now = stack.pop(), rollback(root)
            assert now == stack[-1] != left
        else:
            stack.append(export(root, f"wood {number}"))
            assert stack[-1].manifest.parent == stack[-2].manifest.id
            stack = stack[-KEPT_VERSIONS:]
        assert open_bundle(root) == stack[-1]
