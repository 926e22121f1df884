"""What comes into a service: its first data, requests, and new data."""

import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab.data.tables.archives import unpack
from unlearnlab.data.tables.cells import fold
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.sheets import WORKBOOKS, open_sheet
from unlearnlab.data.tables.signatures import format_of
from unlearnlab.data.tables.table import ROUNDED
from unlearnlab.erasure.state import State, Ticket
from unlearnlab.erasure.vault import Vault

MAX_IDS = 1_000_000


def request(
    vault: Vault, identities: Iterable[str], received: date, form: str | None = None
) -> dict[str, tuple[Ticket, bool]]:
    """Each id's ticket, and whether it is new. `form` is the Prefect run into whose form the ids were typed."""
    if (received - datetime.now(UTC).date()).days > 1:
        raise InputError(f"received: {received} is in the future; give the day on which the request arrived")
    people = {identity: vault.pseudonym(identity) for identity in map(normalised, identities)}
    if not people or "" in people or len(people) > MAX_IDS:
        raise InputError(f"give from 1 to {MAX_IDS:,} ids, none of them empty, as arguments or with --file")
    with vault.ledger() as ledger:  # the rows cannot be replaced while this is open
        state = State.of(ledger.events)
        known, sizes = (
            {each.person for each in state.tickets.values()},
            Counter(vault.rows(state.data, ["person"])["person"].to_pylist()),
        )
        due = received + timedelta(days=state.settings["deadline_days"])
        new = [person for person in dict.fromkeys(people.values()) if person not in known]
        for number, person in enumerate(new, start=len(state.tickets) + 1):
            ledger.append(
                "requested",
                request=f"request-{number}",
                person=person,
                received=str(received),
                due=str(due),
                rows=sizes[person],
            )
        tickets = {each.person: each for each in State.of(ledger.events).tickets.values()}
        if form:
            ledger.append("typed", run=form, requests=[tickets[person].request for person in people.values()])
    return {identity: (tickets[person], person not in known) for identity, person in people.items()}


def normalised(identity: str) -> str:
    """As the table's reader leaves an id. Letter case and leading zeros count."""
    return unicodedata.normalize("NFC", identity.strip())


def ids_in(path: Path, column: str) -> list[str]:
    """One id to a line, or a table whose header names the identity `column`."""
    rows = _records(path, column)
    wide = next((place for place, row in enumerate(rows) if any(row[1:])), None)  # past any title
    names = [] if wide is None else [fold(cell) for cell in rows[wide]]
    if wide is not None and fold(column) not in names:
        raise InputError(f"--file: {path} has several columns; head the ids' with {column!r}, or give one id to a line")
    at = names.index(fold(column)) if names else 0
    cells = (row[at] if at < len(row) else "" for row in rows[wide or 0 :])
    ids = [cell for cell in cells if fold(cell) != fold(column)]
    if rounded := next((each for each in ids if re.fullmatch(ROUNDED, each.strip())), None):
        raise InputError(f"--file: a spreadsheet has rounded the id {rounded!r} in {path}; save the ids as text")
    return ids


def _records(path: Path, column: str) -> list[list[str]]:
    spec = TableData(path=path, label=column)
    try:
        content, notes = unpack(path.read_bytes(), spec)
        sheet = open_sheet(content, spec) if format_of(content) in WORKBOOKS else None
        text = "" if sheet else content.decode("utf-8-sig")
    except InputError as error:
        raise InputError(f"--file: {error}") from None
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--file: {path} cannot be read ({type(error).__name__}); give UTF-8 text or xlsx") from None
    for note in notes + (sheet.notes if sheet else []):
        warnings.warn(note, stacklevel=1)
    if sheet:
        return sheet.records
    lines = [line for line in text.splitlines() if line.strip(" ,;\t")]
    separator = next((found[0] for line in lines if (found := re.search("[,;\t]", re.sub('"[^"]*"', "", line)))), ",")
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
