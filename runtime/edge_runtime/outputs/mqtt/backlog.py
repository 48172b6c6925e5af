"""Messages that the broker has not yet acknowledged: in memory, with a copy on disk for the next start."""

import itertools
import logging
import sqlite3
import threading
from collections import deque
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)


class Message(NamedTuple):
    number: int  # Rising by one. Those of earlier runs are negative.
    topic: str
    payload: bytes

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.payload)


class Backlog:
    """Oldest first, within `limit` bytes. Any thread may call it."""

    def __init__(self, limit: float) -> None:
        self._limit, self._size, self._next, self.given_up = limit, 0, 0, 0
        self._messages: deque[Message] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._messages)

    @property
    def span(self) -> range:
        """The numbers of the messages that are waiting."""
        with self._lock:
            return range(self._next - len(self._messages), self._next)

    def add(self, topic: str, payload: bytes) -> bool:
        """False if the oldest had to make room."""
        with self._lock:
            self._messages.append(Message(self._next, topic, payload))
            self._next += 1
            self._size += self._messages[-1].size
            return self._trim()

    def restore(self, messages: list[Message], given_up: int) -> None:
        with self._lock:
            self._messages.extendleft(reversed(messages))
            self._size += sum(message.size for message in messages)
            self.given_up += given_up
            self._trim()

    def take(self, numbers: range) -> list[Message]:
        """Those that are still waiting. They stay until they are released."""
        with self._lock:
            first = self._next - len(self._messages)
            wanted = range(max(numbers.start, first), min(numbers.stop, self._next))
            return [self._messages[number - first] for number in wanted]

    def release(self, number: int, *, refused: bool) -> None:
        with self._lock:
            if self._messages and self._messages[0].number == number:
                self._size -= self._messages.popleft().size
                self.given_up += refused

    def _trim(self) -> bool:
        fitted = True
        while self._size > self._limit and len(self._messages) > 1:
            self._size -= self._messages.popleft().size
            self.given_up += 1
            fitted = False
        return fitted


class BacklogFile:
    """The copy. Publishing never waits for it, and a message that is acknowledged promptly is never written."""

    def __init__(self, path: Path, backlog: Backlog) -> None:
        self._path, self._backlog = path, backlog
        self._database: sqlite3.Connection | None = None
        self._rows: deque[tuple[int, int]] = deque()  # Each saved message's number and row.
        self._saved_until = self._seen_until = self._given_up = 0

    @property
    def whole(self) -> bool:
        return self._saved_until >= self._backlog.span.stop

    def load(self) -> None:
        try:
            rows = self._connect().execute("select id, topic, payload from messages order by id").fetchall()
        except sqlite3.OperationalError:
            raise  # The disk's trouble, not the file's.
        except sqlite3.DatabaseError:
            self.close()
            damaged = self._path.replace(self._path.with_name(self._path.name + ".damaged"))
            log.warning("The MQTT backlog could not be read, and is now %s.", damaged.name)
            return
        (self._given_up,) = self._connect().execute("pragma user_version").fetchone()
        messages = [Message(number, topic, payload) for number, (_, topic, payload) in enumerate(rows, -len(rows))]
        self._rows.extend((message.number, row[0]) for message, row in zip(messages, rows, strict=True))
        self._backlog.restore(messages, self._given_up)

    def update(self, *, everything: bool) -> None:
        """Forgets what was released, and saves what was already waiting at the last call."""
        span, given_up = self._backlog.span, self._backlog.given_up
        until, self._seen_until = span.stop if everything else self._seen_until, span.stop
        done = list(itertools.takewhile(lambda row: row[0] < span.start, self._rows))
        database = self._connect()
        with database:  # On its own, so that it can make room on a full disk.
            if done:
                database.execute("delete from messages where id between ? and ?", (done[0][1], done[-1][1]))
            if given_up != self._given_up:
                database.execute(f"pragma user_version = {given_up % 2**31}")
        self._given_up = given_up
        for _ in done:
            self._rows.popleft()
        for start in range(max(self._saved_until, span.start), until, 1000):
            numbers = range(start, min(start + 1000, until))
            with database:
                insert = "insert into messages (topic, payload) values (?, ?)"
                rows = [
                    (each.number, database.execute(insert, each[1:]).lastrowid or 0)
                    for each in self._backlog.take(numbers)
                ]
            self._rows.extend(rows)
            self._saved_until = numbers.stop

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _connect(self) -> sqlite3.Connection:
        if not self._database:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = _open(self._path)
        return self._database


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=0, check_same_thread=False)
    try:
        # The lock is kept, so that two stations in one folder never publish each other's results.
        database.executescript(
            "pragma locking_mode = exclusive; pragma auto_vacuum = full; pragma journal_size_limit = 0;"
            "begin exclusive;"
            "create table if not exists messages (id integer primary key autoincrement, topic text, payload blob);"
            "commit"
        )
    except sqlite3.Error:
        database.close()
        raise
    return database
