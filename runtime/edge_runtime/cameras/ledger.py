"""Which of a watched folder's files have been inspected. It is on disk, so months of them cost no memory."""

import contextlib
import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edge_galleries.cache import cache_folder
from edge_runtime.inputs.names import as_text

log = logging.getLogger(__name__)

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, size, modified, changed, checksum) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_content ON files (checksum) WHERE checksum IS NOT NULL;
PRAGMA user_version = 1;
"""


class Version(NamedTuple):
    """A file as it was at one moment. Its times are only compared with each other, so no clock need be right."""

    size: int
    modified: int
    changed: int
    checksum: int | None = None

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        # Cameras with no clock give dates that would overflow SQLite's integers.
        return cls(status.st_size, status.st_mtime_ns // 1000, status.st_ctime_ns // 1000)

    def same_status(self, other: "Version | None") -> bool:
        return other is not None and self[:3] == other[:3]


class Ledger:
    """For one thread. Without a `key` it lasts only for this run."""

    def __init__(self, *key: str) -> None:
        self._unsaved: dict[str, Version] = {}  # Not inspected yet, or the disk is full.
        self._inspected: dict[str, Version] = {}
        digest = hashlib.sha256(os.fsencode("\0".join(key))).hexdigest()
        path = cache_folder().with_name("surface-edge-watched") / f"{digest[:32]}.sqlite"
        try:
            self._database = _connect(path if key else None)
        except (OSError, sqlite3.Error) as error:
            log.warning("Cannot use %s (%s), so a restart will inspect the same files again.", as_text(path), error)
            self._database = _connect(None)

    def get(self, name: str) -> Version | None:
        if name in self._unsaved:
            return self._unsaved[name]
        query = "SELECT size, modified, changed, checksum FROM files WHERE name = ?"
        row = self._database.execute(query, [os.fsencode(name)]).fetchone()
        return row and Version(*row)

    def names_of(self, version: Version) -> list[str]:
        """The files that had this content and date."""
        content = version.checksum, version.size, version.modified
        rows = self._database.execute(
            "SELECT name FROM files WHERE checksum = ? AND size = ? AND modified = ?", content
        )
        unsaved = [name for name, each in self._unsaved.items() if (each.checksum, *each[:2]) == content]
        return unsaved + [os.fsdecode(name) for (name,) in rows]

    def hold(self, name: str, version: Version) -> None:
        """Known from now on, but not after a restart until it is `done`."""
        self._unsaved[name] = version

    def done(self, name: str, version: Version) -> None:
        latest = self.get(name)
        if latest and latest.checksum == version.checksum:  # Its dates may have changed while it waited.
            version = latest
        self._unsaved.setdefault(name, version)
        self._inspected[name] = version

    def save(self) -> None:
        rows = ((os.fsencode(name), *version) for name, version in self._inspected.items())
        with contextlib.suppress(sqlite3.OperationalError):  # A full disk. The next call tries again.
            with self._database:
                self._database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)
            for name, version in self._inspected.items():
                if self._unsaved.get(name) == version:
                    del self._unsaved[name]
            self._inspected.clear()

    def names(self) -> Iterator[str]:
        """A few at a time, so that the table may change meanwhile."""
        last, query = b"", "SELECT name FROM files WHERE name > ? ORDER BY name LIMIT 256"
        while rows := self._database.execute(query, [last]).fetchall():
            yield from (os.fsdecode(name) for (name,) in rows)
            last = rows[-1][0]

    def forget(self, name: str) -> None:
        with contextlib.suppress(sqlite3.OperationalError), self._database:
            self._database.execute("DELETE FROM files WHERE name = ?", [os.fsencode(name)])

    def close(self) -> None:
        self.save()
        self._database.close()


def _connect(path: Path | None) -> sqlite3.Connection:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path or "", timeout=0)
    try:
        database.executescript(_SCHEMA)
    except sqlite3.Error:
        database.close()
        raise
    return database
