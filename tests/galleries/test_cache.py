import os

import numpy as np
import pytest

from edge_galleries.cache import Entry, forget_unused

# Larger than zipfile's read-ahead, past which it checks a member's checksum only on reaching its end.
VALUE = {"first": np.arange(900), "second": np.ones(2)}


def plain(arrays):
    return {name: (array.dtype, array.tolist()) for name, array in arrays.items()}


def test_a_value_is_built_once():
    assert plain(Entry("index", "a", 1).get(lambda: VALUE)) == plain(VALUE)
    assert plain(Entry("index", "a", 1).get(lambda: pytest.fail("built again"))) == plain(VALUE)


def test_an_empty_value_is_not_a_missing_one():
    Entry("verified").write({})
    assert Entry("verified").read() == {}


@pytest.mark.parametrize("other", [("graph", "a", 1), ("index", "a", 2), ("index", "a", "1"), ("index", "a1")])
def test_another_key_has_another_value(other):
    Entry("index", "a", 1).write(VALUE)
    assert Entry(*other).read() is None


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:500], lambda data: bytes(len(data))],
    ids=["empty", "a byte short", "truncated", "zeroed"],
)
def test_a_damaged_value_is_built_and_stored_again(damage):
    entry = Entry("index")
    entry.write({"stale": np.arange(900)})
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert plain(entry.get(lambda: VALUE)) == plain(VALUE)
    assert plain(entry.read()) == plain(VALUE)


def test_no_flipped_bit_gives_a_wrong_value():
    entry = Entry("index")
    entry.write(VALUE)
    data = entry.path.read_bytes()
    for place in (*range(200), len(data) // 2, *range(len(data) - 400, len(data))):
        for bit in (1, 64):
            entry.path.write_bytes(data[:place] + bytes([data[place] ^ bit]) + data[place + 1 :])
            found = entry.read()
            assert found is None or plain(found) == plain(VALUE), place


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert plain(Entry("index").get(lambda: VALUE)) == plain(VALUE)
    assert Entry("index").read() is None


def test_only_entries_that_nothing_has_used_are_forgotten(tmp_path):
    unused, used = Entry("index", 1), Entry("index", 2)
    unused.write(VALUE)
    used.write(VALUE)
    foreign = tmp_path / "cache" / "mine" / "notes.txt"
    foreign.parent.mkdir()
    foreign.touch()
    for path in (unused.path, used.path, foreign):
        os.utime(path, (0, 0))
    used.read()
    forget_unused()
    assert [path.exists() for path in (unused.path, used.path, foreign)] == [False, True, True]
