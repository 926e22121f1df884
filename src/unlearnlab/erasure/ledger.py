"""A service's events, in SQLite, each signed together with the one before. It never holds an id or a row."""

import hmac
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError

FORMAT = 1
_TABLE = "create table if not exists events (number integer primary key, time text, kind text, body text, hash text)"
_NOTES = "create table if not exists notes (name text primary key, text text, hash text) without rowid"
_PERSON = """substr(body, instr(body, '"person": "') + 11, 32)"""
_BY_PERSON = f"create index if not exists requests on events ({_PERSON}) where kind = 'requested'"
_CHUNK = 10_000  # events; a writer can take its turn between two chunks
_SMALL = 1_000_000  # bytes of a ledger that takes no noticeable time to check whole

Row = tuple[int, str, str, str, str]  # an event as it is stored


class AlteredError(OSError):
    """Something that a service stored is not as it was written."""


@dataclass(frozen=True, slots=True)
class Event:
    number: int  # from 1
    time: str  # ISO 8601, UTC
    kind: str
    body: dict[str, Any]
    hash: str


class Ledger:
    """One transaction. No other process writes until it ends, and then all of its events count, or none.

    Every event is checked as it is read. Only `after` and `rows` read many, and so take longer in a long ledger.
    """

    def __init__(self, database: sqlite3.Connection, key: bytes) -> None:
        self._database = database
        self._key = key
        self.length, self.head = self._newest()

    def after(self, number: int) -> Iterator[Event]:
        return _checked(_rows(self._database, number), self._key, number, self.hash_at(number))

    def hash_at(self, number: int) -> str:
        found = self._database.execute("select hash from events where number = ?", [number]).fetchone()
        return str(found[0]) if found else ""

    def request_of(self, person: str) -> Event | None:
        query = f"select * from events where kind = 'requested' and {_PERSON} = ?"
        if not (row := self._database.execute(query, [person]).fetchone()):
            return None
        (event,) = _checked([row], self._key, row[0] - 1, self.hash_at(row[0] - 1))
        if event.body["person"] != person:
            raise AlteredError("the ledger's index of requests was altered; restore it from a backup")
        return event

    def append(self, kind: str, **body: Any) -> Event:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        text = json.dumps(body, allow_nan=False)
        self.length += 1
        self.head = _signature(self._key, self.head, time, kind, text)
        self._database.execute("insert into events values (?, ?, ?, ?, ?)", (self.length, time, kind, text, self.head))
        return Event(self.length, time, kind, json.loads(text), self.head)

    def rows(self) -> list[Row]:
        """The events as they are stored, unchecked."""
        return list(_rows(self._database, 0))

    def replace(self, rows: Iterable[Row]) -> None:
        """Become another copy of this service's ledger."""
        self._database.execute("delete from events")
        self._database.executemany("insert into events values (?, ?, ?, ?, ?)", rows)
        self.length, self.head = self._newest()

    def note(self, name: str, era: str = "") -> Any:
        """What `keep_notes` stored under this name and `era`, or None if that is absent or was altered."""
        found = self._database.execute("select text, hash from notes where name = ?", [name]).fetchone()
        return json.loads(found[0]) if found and found[1] == self._sealed(name, era, found[0]) else None

    def keep_notes(self, notes: Iterable[tuple[str, Any]], era: str = "") -> None:
        """Store values that follow from the events. They are signed, but no part of the chain or of a copy."""
        texts = ((name, json.dumps(value)) for name, value in notes)
        rows = ((name, text, self._sealed(name, era, text)) for name, text in texts)
        self._database.executemany("replace into notes values (?, ?, ?)", rows)

    def check_if_small(self) -> None:
        (size,) = self._database.execute("select page_count * page_size from pragma_page_count, pragma_page_size")
        if size[0] < _SMALL:
            list(self.after(0))  # reading an event checks it

    def check_file(self) -> None:
        """SQLite's own check, which also compares its index of requests with the events."""
        if (found := self._database.execute("pragma integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(found)

    def _sealed(self, *fields: object) -> str:
        return hmac.digest(self._key, b"note " + json.dumps(list(map(str, fields))).encode(), "sha256").hex()[:32]

    def _newest(self) -> tuple[int, str]:
        found = self._database.execute("select number, hash from events order by number desc limit 1").fetchone()
        return found or (0, "")


@contextmanager
def transaction(path: Path, key: bytes) -> Iterator[Ledger]:
    with _connected(path) as database:
        database.execute("begin immediate")
        for statement in (_TABLE, _BY_PERSON, _NOTES):
            database.execute(statement)
        yield Ledger(database, key)
        database.execute("commit")


def read(path: Path, key: bytes) -> Iterator[Event]:
    """Every event, checked, without keeping writers waiting."""
    with _connected(path) as database:
        database.execute(_TABLE)
        yield from _checked(_rows(database, 0), key, 0, "")


def stored_rows(path: Path) -> list[Row]:
    """The unchecked events of an existing file."""
    with _connected(path) as database:
        return list(_rows(database, 0))


def as_file(rows: Iterable[Row]) -> bytes:
    """The content of a ledger that has these events and nothing else."""
    with closing(sqlite3.connect(":memory:")) as database:
        with database:
            database.execute(_TABLE)
            database.executemany("insert into events values (?, ?, ?, ?, ?)", rows)
        return database.serialize()


def rows_in(content: bytes) -> list[Row]:
    """The reverse of `as_file`."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(content)
        return list(_rows(database, 0))


def checked(rows: Iterable[Row], key: bytes) -> Iterator[Event]:
    return _checked(rows, key, 0, "")


def surviving(rows: Iterable[Row], key: bytes) -> Iterator[Event]:
    """The events whose signatures hold, in a ledger whose chain may be broken elsewhere."""
    previous = ""
    for number, time, kind, body, signed in rows:
        if signed == _signature(key, previous, time, kind, body):
            yield Event(number, time, kind, json.loads(body), signed)
        previous = signed


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=600, isolation_level=None)) as database:
            database.execute("pragma synchronous = extra")  # with less, a power cut can undo the last commit
            database.execute("pragma cache_size = -100000")  # kB; a large request writes all over the index
            yield database
    except sqlite3.OperationalError as error:
        raise OSError(f"the ledger {path} cannot be used ({error}); nothing in it was changed") from error
    except sqlite3.DatabaseError as error:
        raise AlteredError(f"the ledger {path} is damaged ({error}); restore it from a backup") from error


def _rows(database: sqlite3.Connection, after: int) -> Iterator[Row]:
    query = "select * from events where number > ? order by number limit ?"
    last = after or float("-inf")  # a row that was planted before the first is read, and so found out
    while rows := database.execute(query, [last, _CHUNK]).fetchall():
        yield from rows
        last = rows[-1][0]


def _checked(rows: Iterable[Row], key: bytes, after: int, previous: str) -> Iterator[Event]:
    for expected, (number, time, kind, body, signed) in enumerate(rows, start=after + 1):
        if number != expected or signed != _signature(key, previous, time, kind, body):
            raise AlteredError(f"the ledger was altered at event {expected}; restore it from a backup")
        event = Event(number, time, kind, json.loads(body), signed)
        if number == 1 and event.body["format"] > FORMAT:
            raise InputError("this service was made by a newer unlearnlab; upgrade")
        yield event
        previous = signed


def _signature(key: bytes, *fields: object) -> str:
    return hmac.digest(key, b"event " + json.dumps(list(map(str, fields))).encode(), "sha256").hex()
