"""Taking requests, and matching each id to exactly one person."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import normalised
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.index import Index
from unlearnlab.erasure.state import State, Ticket
from unlearnlab.erasure.vault import Vault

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
    distinct = dict.fromkeys(map(normalised, identities))
    if not distinct or "" in distinct or len(distinct) > MAX_IDS:
        raise InputError(f"give from 1 to {MAX_IDS:,} ids, none of them empty")
    people = {identity: vault.pseudonym(identity) for identity in distinct}
    with vault.ledger() as ledger:  # the rows cannot be replaced while this is open
        ledger.check_if_small()
        index = Index(ledger)
        state = index.summary.state
        vault.check_ready(state, index.summary.releases)
        state.check_here()
        tickets = {person: ticket for person in people.values() if (ticket := index.ticket_of(person))}
        asked = set(tickets)
        if state.holds_model:
            sizes = _sizes(vault, state, index, people, asked)
            if not all(person in sizes or person in asked for person in people.values()):
                vault.drop_other_rows(state.data)  # or someone could be `not_found`, and yet have a row on the disk
        else:
            sizes = Counter()
            _check_single(people)
        due = str(received + timedelta(days=state.settings["deadline_days"]))
        absent = 0 if state.holds_model and not index.summary.leaving else None  # 0 says that no model knows them
        for person in people.values():
            if person not in tickets:
                tickets[person] = index.add(person, str(received), due, sizes.get(person, absent))
        if form:
            ledger.append("typed", run=form, requests=[tickets[person].request for person in people.values()])
        index.save()
    return {identity: (tickets[person], person not in asked) for identity, person in people.items()}


def _sizes(vault: Vault, state: State, index: Index, people: dict[str, str], asked: set[str]) -> Counter[str]:
    """Everyone's count of rows, once it is clear that no id was meant for someone else."""
    rows = vault.rows(state.data, ["person", "identity", "batch"])
    sizes = Counter(rows["person"].to_pylist())
    spellings = rows.group_by(["person", "batch"]).aggregate([("identity", "count_distinct")]).to_pylist()
    merged = {each["person"] for each in spellings if each["identity_count_distinct"] > 1} - asked
    source = state.created["source"]
    table = TableData.model_validate(source) if source.get("identity_pattern") else None

    def known(identity: str) -> bool:
        return (person := vault.pseudonym(identity)) in sizes or bool(index.ticket_of(person))

    for place, (identity, person) in enumerate(people.items(), start=1):
        if person in merged:  # `init` and `add` refuse such a table, but the first release took it
            raise InputError(
                f"id {place} fits two people in the data, whose ids differ only by a final .0; make a new "
                "service from a table that tells them apart, or that writes them alike if they are one"
            )
        if person in sizes or person in asked:
            continue
        if len(parts := re.split(r"[,;\s]+", identity)) > 1 and any(map(known, parts)):
            raise InputError(f"id {place} matches no one, but a part of it does; give each id by itself")
        if table and known(table.person(identity)):
            raise InputError(
                f"id {place} names only some of a person's rows; give the part that data.identity_pattern takes"
            )
    return sizes


def _check_single(identities: Iterable[str]) -> None:
    """With no data to match, only its look tells a list of ids from one id such as `Lee, Ann`."""
    for place, identity in enumerate(identities, start=1):
        parts = re.split(r"[,;\t\r\n]", identity)
        if len(parts) > 1 and ("\n" in identity or all(re.search(r"[\d@]|^\s*$", part) for part in parts)):
            raise InputError(f"id {place} looks like a list of ids; give each id by itself")


def ready(vault: Vault) -> State:
    """The service without its tickets and releases, in a time that does not grow with them."""
    with vault.ledger() as ledger:
        summary = Index(ledger).summary
    vault.check_ready(summary.state, summary.releases)
    return summary.state


def is_known(vault: Vault, identity: str) -> bool:
    """Whether someone with this id has rows in the service, or has made a request."""
    person = vault.pseudonym(identity)
    with vault.ledger() as ledger:
        index = Index(ledger)
        return bool(index.ticket_of(person)) or _has_rows(vault, index.summary.state, person)


def ticket_for(vault: Vault, state: State, given: str) -> Ticket:
    """By a person's id, or else by a request's name. Someone whose id looks like such a name never gets another's."""
    person = vault.pseudonym(given)
    if ticket := next((each for each in state.tickets.values() if each.person == person), None):
        return ticket
    if (ticket := state.tickets.get(given.strip())) and not _has_rows(vault, state, person):
        return ticket
    status = f"unlearnlab erasure status {state.created['name']}"
    raise InputError(f"no request was made for the id {given!r}; `{status}` lists the requests")


def _has_rows(vault: Vault, state: State, person: str) -> bool:
    return state.holds_model and not state.moved and person in vault.rows(state.data, ["person"])["person"].to_pylist()
