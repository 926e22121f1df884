"""Putting a backup into a home, under the newest ledger, without anyone whom that names.

A ledger and a backup's rows know people by the same pseudonyms, so their rows are found without an id. They are taken
out in memory, and so is a model that learnt from them: neither is ever written to the home.
"""

import re
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from unlearnlab._errors import InputError
from unlearnlab._files import make_folder, put_in_place, sync, write_whole
from unlearnlab.erasure.backups import Backup, begins, is_anothers
from unlearnlab.erasure.index import Index
from unlearnlab.erasure.ledger import AlteredError, Ledger, Row, as_file, checked, surviving, transaction
from unlearnlab.erasure.state import OPEN, State
from unlearnlab.erasure.templates import template_files
from unlearnlab.erasure.vault import Files, Vault, rows_of, sha256

SET_ASIDE = "set-aside"  # the folder for a damaged ledger, and for receipts that the restored ledger does not know


@dataclass(frozen=True)
class Place:
    """Where the service is restored to."""

    home: str
    registry: str  # as `created` has it
    address: str  # of that MLflow
    has_own_mlflow: bool
    release: int  # the newest of this service's that the MLflow has, or 0


@dataclass
class _History:
    rows: list[Row]  # the ledger that goes on
    other: list[Row] = field(default_factory=list)  # one that parted from it, or is damaged; its requests are kept
    longer: bool = False  # whether the damaged one had more events


def check_same_service(vault: Vault, backup: Backup) -> None:
    path = vault.path / "ledger.sqlite"
    rows = []
    with suppress(AlteredError):
        if path.exists():
            with transaction(path, backup.key) as ledger:
                rows = ledger.rows()
    key = vault.path / "key"
    ours = key.exists() and key.read_bytes() == backup.key
    if not ours and (is_anothers(rows, backup) or (key.exists() and path.exists() and not rows)):
        raise InputError(f"this home has another service called {backup.state.created['name']}; give another --home")


def restore(vault: Vault, backup: Backup, given: list[Row], trusted: bool, place: Place) -> dict[str, Any]:
    """`given` continues the backup's ledger, and is `trusted` to be the newest. The caller holds the lock."""
    was_here = (vault.path / "ledger.sqlite").exists()
    vault.path.mkdir(mode=0o700, exist_ok=True)
    sync(vault.path.parent)
    write_whole(vault.path / "key", backup.key, durable=True)
    _mend_file(vault, backup.key)
    with vault.ledger() as ledger:  # which keeps a request from slipping in between
        history = _history(backup, given, here := ledger.rows())
        if history.other is here:
            write_whole(vault.path / SET_ASIDE / f"ledger-{uuid.uuid4().hex[:8]}.sqlite", as_file(here), durable=True)
        if history.rows is not here:
            ledger.replace(history.rows)
        models = _carry_over(ledger, history.other, backup.key)
        state = State.of(ledger.after(0))
        body: dict[str, Any] = _rows_and_model(vault, backup, state) if state.holds_model else {"start": None}
        for name, content in backup.receipts.items():
            write_whole(vault.path / "receipts" / name, content, durable=True)
        stored = {name: sha256(content) for name, content in vault.receipts(state.receipts).items()}
        strays = [name for name, digest in stored.items() if digest != state.receipts.get(name)]
        begun = len(state.releases) + bool(state.prepared or state.restoring)
        stale = history.longer or place.release > begun or any(_is_later(name, history) for name in strays)
        stale |= not here and any(vault.path.glob(f"{SET_ASIDE}/ledger-*"))  # no one knows what that one held
        if history.rows is here and state.unconfirmed and (last := state.newest.get("restored")):
            stale |= last.body["stale"]  # the same ledger again settles nothing
        body |= {
            "stale": stale,
            "unconfirmed": stale or not trusted,
            "known_until": state.known_until if state.unconfirmed else history.rows[-1][1],
            "lost_receipts": sorted(state.receipts.keys() - (stored.keys() - set(strays)) - state.lost_receipts),
            "models": [each for each in models if each not in state.stated.models],
            "left_behind": _left_behind(state, place, was_here),
            "home": place.home,
            "registry": place.registry,
            "address": place.address,
        }
        # Whatever the newest ledger calls purged goes before that ledger is this home's.
        held = {*state.objects(state.kept), body.get("data"), *map((body["start"] or {}).get, ("model", "attacks"))}
        vault.keep_only(set(filter(None, held)))
        ledger.append("restored", **body)
        state = _prepare_if_unchanged(ledger)
    for name in strays:
        if (path := vault.path / "receipts" / name).exists():
            make_folder(vault.path / SET_ASIDE, durable=True)
            put_in_place(path, vault.path / SET_ASIDE / path.name, durable=True)
    vault.keep_only(state.objects([state.prepared] if state.prepared else []))
    vault.mark.unlink(missing_ok=True)
    return body | {"requests": len(state.tickets)}


def confirm(vault: Vault, models: Sequence[str]) -> None:
    with vault.lock(), vault.ledger() as ledger:
        state = State.of(ledger.after(0))
        state.check_here()
        if models and (state.holds_model or not state.unconfirmed):
            raise InputError("models: they are for a service with no model of its own, while it awaits confirmation")
        if state.unconfirmed:
            ledger.append("confirmed", models=[each for each in models if each not in state.stated.models])
            _prepare_if_unchanged(ledger)


def _is_later(receipt: str, history: _History) -> bool:
    """Whether a stored receipt names an event that the ledger lacks, which shows that there was a newer ledger."""
    found = re.search(r"-at-(\d+)\.json$", receipt)
    return bool(found and int(found[1]) >= len(history.rows))


def _prepare_if_unchanged(ledger: Ledger) -> State:
    """If no one has to go, the model is released again as it is. Otherwise the next release builds one."""
    state = State.of(ledger.after(0))
    release = state.restoring and state.restoring["release"]
    if release and not state.unconfirmed and not state.having(*OPEN):
        state.prepared = ledger.append("prepared", **release | {"data": state.data}).body
    Index(ledger)
    return state


def _mend_file(vault: Vault, key: bytes) -> None:
    """Replace a file that SQLite calls damaged by one with the events that can still be read from it."""
    path = vault.path / "ledger.sqlite"
    rows: list[Row] = []
    try:
        with transaction(path, key) as ledger:
            rows = ledger.rows()
            ledger.check_file()
    except AlteredError:
        make_folder(vault.path / SET_ASIDE, durable=True)
        shutil.copy(path, vault.path / SET_ASIDE / f"ledger-{uuid.uuid4().hex[:8]}.sqlite")
        write_whole(path, as_file(rows), durable=True)


def _history(backup: Backup, given: list[Row], here: list[Row]) -> _History:
    """The home's own ledger may know more than the one that was given, and no request of either may be lost."""
    try:
        state = State.of(checked(here, backup.key))
    except AlteredError:
        return _History(given, here, longer=bool(here) and here[-1][0] > len(given))
    if begins(here, given):
        return _History(here)
    if begins(given, here):
        return _History(given)
    if begins(here, backup.rows) and not state.unconfirmed:  # it has gone on by itself, and may have issued receipts
        return _History(here, given)
    return _History(given, here)


def _carry_over(ledger: Ledger, other: list[Row], key: bytes) -> list[str]:
    """Make the other ledger's requests again, with their dates. Returns the models that only it may know."""
    if not other:
        return []
    index = Index(ledger)
    ours = {each[4] for each in ledger.rows()}
    models = []
    for event in (each for each in surviving(other, key) if each.hash not in ours):
        body = event.body
        if event.kind == "requested" and not index.ticket_of(body["person"]):
            index.add(body["person"], body["received"], body["due"], body["rows"])
        elif event.kind == "prepared" and "stated" in body:
            models.append(body["stated"]["address"])
    index.save()
    return models


def _rows_and_model(vault: Vault, backup: Backup, state: State) -> dict[str, Any]:
    """The newest rows that are left, and their own model if no one has to be taken out of it."""

    def found(digest: str) -> Files:
        with suppress(AlteredError):
            return backup.objects.get(digest) or vault.get(digest)
        return {}

    newest = state.data if found(state.data) else backup.state.data
    rows = rows_of(found(newest))
    named = pa.array([each.person for each in state.tickets.values()], pa.string())
    kept = rows.filter(pc.invert(pc.is_in(rows["person"], named)))
    data = vault.put(found(newest)) if len(kept) == len(rows) else vault.put_rows(kept)
    # A model goes only with the rows of its own time: someone whom it knows, and who has no row, could not be found.
    releases = [backup.state.production] * (newest == backup.state.data)
    if newest == state.data and not state.prepared:
        releases.insert(0, state.restoring["release"] if state.restoring else state.production)
    whole = (each for each in releases if each and all(map(found, filter(None, (each["model"], each["attacks"])))))
    release = next(whole, None) if len(kept) == len(rows) and not state.having(*OPEN) else None
    if release:
        start = {key: release[key] and vault.put(found(release[key])) for key in ("model", "attacks")}
        start["release"] = _again(release, data)
    else:
        template = template_files(backup.objects[backup.state.production["model"]])
        start = {"model": vault.put(template), "attacks": None, "release": None}
    lost = 0 if newest == state.data else state.batch - backup.state.batch
    return {"data": data, "start": start, "rows_removed": len(rows) - len(kept), "additions_lost": lost}


def _again(release: dict[str, Any], data: str) -> dict[str, Any]:
    own = ("time", "number", "version", "served", "purged_versions", "left")
    return {key: value for key, value in release.items() if key not in own} | {
        "command": "restore",
        "method": "restore",
        "model_before": release["model"],
        "data_before": data,
        "settings": {},
        "notes": ["No one who has asked is in this model, so it was released again as it was."],
        "seconds": 0.0,
        "outcomes": {},
    }


def _left_behind(state: State, place: Place, was_here: bool) -> str | None:
    """The address of an MLflow that still has this service's models, and that it will no longer use."""
    address, first_home = state.registry
    has_them = was_here and place.release > 0  # an earlier attempt at this restore makes a folder, but no release
    travelled = has_them and place.has_own_mlflow and address == f"sqlite:///{first_home}/mlflow/mlflow.db"
    stays = address == place.address or travelled
    return None if stays or not state.holds_model or (state.moved and state.moved.get("vacated")) else address
