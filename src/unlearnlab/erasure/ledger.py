"""A service's events, in SQLite, each signed together with the one before. It never holds an id or a row."""

import hmac
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError

FORMAT = 1
_TABLE = "create table if not exists events (number integer primary key, time text, kind text, body text, hash text)"


class AlteredError(OSError):
    """Something that a service stored is not as it was written."""


@dataclass(frozen=True)
class Event:
    number: int  # from 1
    time: str  # ISO 8601, UTC
    kind: str
    body: dict[str, Any]
    hash: str


class Ledger:
    """One transaction. No other process writes until it ends, and then all of its events count, or none."""

    def __init__(self, database: sqlite3.Connection, key: bytes) -> None:
        self._database = database
        self._key = key
        self.events: list[Event] = []
        for number, time, kind, body, signed in database.execute("select * from events order by number"):
            if number != len(self.events) + 1 or signed != self._signature(time, kind, body):
                raise AlteredError(f"the ledger was altered at event {len(self.events) + 1}; restore it from a backup")
            self.events.append(Event(number, time, kind, json.loads(body), signed))
        if self.events and self.events[0].body["format"] > FORMAT:
            raise InputError("this service was made by a newer unlearnlab; upgrade")

    def append(self, kind: str, **body: Any) -> Event:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        text = json.dumps(body, allow_nan=False)
        event = Event(len(self.events) + 1, time, kind, json.loads(text), self._signature(time, kind, text))
        self._database.execute(
            "insert into events values (?, ?, ?, ?, ?)", (event.number, time, kind, text, event.hash)
        )
        self.events.append(event)
        return event

    def _signature(self, *fields: object) -> str:
        signed = [self.events[-1].hash if self.events else "", *map(str, fields)]
        return hmac.new(self._key, b"event " + json.dumps(signed).encode(), "sha256").hexdigest()


@contextmanager
def transaction(path: Path, key: bytes) -> Iterator[Ledger]:
    try:
        with closing(sqlite3.connect(path, timeout=600, isolation_level=None)) as database:
            database.execute("pragma synchronous = extra")  # with less, a power cut can undo the last commit
            database.execute("begin immediate")
            database.execute(_TABLE)
            yield Ledger(database, key)
            database.execute("commit")
    except sqlite3.OperationalError as error:
        raise OSError(f"the ledger {path} cannot be used ({error}); nothing in it was changed") from error
    except sqlite3.DatabaseError as error:
        raise AlteredError(f"the ledger {path} is damaged ({error}); restore it from a backup") from error
