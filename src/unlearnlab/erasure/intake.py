"""Taking requests, and matching each id to exactly one person."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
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
from unlearnlab.erasure.vault import Vault, normalised

MAX_IDS = 1_000_000


def request(
    vault: Vault, identities: Iterable[str], received: date | None, form: str | None = None
) -> dict[str, tuple[Ticket, bool]]:
    """Each id's ticket, and whether it is new. `form` is the Prefect run into whose form the ids were typed.

    No message here quotes an id, since Prefect would store it.
    """
    today = datetime.now(UTC).date()
    received = received or today
    if (received - today).days > 1:
        raise InputError(f"received: {received} is in the future; give the day on which the request arrived")
    people = {identity: vault.pseudonym(identity) for identity in map(normalised, identities)}
    if not people or "" in people or len(people) > MAX_IDS:
        raise InputError(f"give from 1 to {MAX_IDS:,} ids, none of them empty")
    with vault.ledger() as ledger:  # the rows cannot be replaced while this is open
        state = State.of(ledger.events)
        asked = {each.person for each in state.tickets.values()}
        rows = vault.rows(state.data, ["person", "identity", "batch"])
        sizes = Counter(rows["person"].to_pylist())
        spellings = rows.group_by(["person", "batch"]).aggregate([("identity", "count_distinct")]).to_pylist()
        merged = {each["person"] for each in spellings if each["identity_count_distinct"] > 1} - asked
        known = asked | sizes.keys()
        source = state.created["source"]
        table = TableData.model_validate(source) if source.get("identity_pattern") else None
        for place, (identity, person) in enumerate(people.items(), start=1):
            if person in merged:  # `init` and `add` refuse such a table, but the first release took it
                raise InputError(
                    f"id {place} fits two people in the data, whose ids differ only by a final .0; make a new "
                    "service from a table that tells them apart, or that writes them alike if they are one"
                )
            if person not in known and not known.isdisjoint(map(vault.pseudonym, re.split(r"[,;\s]+", identity))):
                raise InputError(f"id {place} matches no one, but a part of it does; give each id by itself")
            if person not in known and table and vault.pseudonym(table.person(identity)) in known:
                raise InputError(
                    f"id {place} names only some of a person's rows; give the part that data.identity_pattern takes"
                )
        dates = {"received": str(received), "due": str(received + timedelta(days=state.settings["deadline_days"]))}
        new = [person for person in dict.fromkeys(people.values()) if person not in asked]
        for number, person in enumerate(new, start=len(state.tickets) + 1):
            ledger.append("requested", request=f"request-{number}", person=person, **dates, rows=sizes[person])
        tickets = {each.person: each for each in State.of(ledger.events).tickets.values()}
        if form:
            ledger.append("typed", run=form, requests=[tickets[person].request for person in people.values()])
    return {identity: (tickets[person], person not in asked) for identity, person in people.items()}


def is_known(vault: Vault, state: State, identity: str) -> bool:
    """Whether someone with this id has rows in the service, or has made a request."""
    people = [*vault.rows(state.data, ["person"])["person"].to_pylist(), *(t.person for t in state.tickets.values())]
    return vault.pseudonym(identity) in people


def ticket_for(vault: Vault, state: State, given: str) -> Ticket:
    """By a person's id, or else by a request's name. Someone whose id looks like such a name never gets another's."""
    person = vault.pseudonym(given)
    if ticket := next((each for each in state.tickets.values() if each.person == person), None):
        return ticket
    if (ticket := state.tickets.get(given.strip())) and not is_known(vault, state, given):
        return ticket
    status = f"unlearnlab erasure status {state.created['name']}"
    raise InputError(f"no request was made for the id {given!r}; `{status}` lists the requests")


def ids_in(path: Path, column: str, is_person: Callable[[str], bool] = lambda _: False) -> list[str]:
    """One id to a line, or a table whose header names the identity `column`."""
    rows = _records(path, column)
    wide = next((place for place, row in enumerate(rows) if any(row[1:])), None)  # past any title
    names = [] if wide is None else [fold(cell) for cell in rows[wide]]
    if wide is not None and fold(column) not in names:
        raise InputError(f"--file: {path} has several columns; head the ids' with {column!r}, or give one id to a line")
    at = names.index(fold(column)) if names else 0
    ids = [row[at] if at < len(row) else "" for row in rows[wide or 0 :]]
    if ids and fold(ids[0]) == fold(column):
        header = ids.pop(0)
        if wide is None and is_person(header) and normalised(header) not in map(normalised, ids):
            raise InputError(
                f"--file: {path} starts with {header!r}, which is both the column's name and a person's id; "
                "delete that line if it is a header, and write it twice if it is the person"
            )
    if repeated := {each for each in set(ids) if fold(each) == fold(column) and not is_person(each)}:
        warnings.warn(f"No one has the id {min(repeated)!r}, so it was read as a repeated header.", stacklevel=1)
        ids = [each for each in ids if each not in repeated]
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
