"""Releases that the operator's own job trains. The service sees its ids, checks them, and stores none."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab._words import counted
from unlearnlab.data.tables.id_lists import id_text, id_values, ids_in
from unlearnlab.erasure import intake
from unlearnlab.erasure.index import Index
from unlearnlab.erasure.ledger import FORMAT, Ledger
from unlearnlab.erasure.pipeline_settings import PipelineService, checked_address
from unlearnlab.erasure.state import State
from unlearnlab.erasure.stated import METHOD
from unlearnlab.erasure.vault import Vault

Ids = Iterable[Any] | os.PathLike[str]
_Row = dict[str, Any]
_CHECKED = (
    "The request was made before this release was opened.",
    "This person's id is not among the ids that the operator gave as the model's training ids.",
)


def create(vault: Vault, service: PipelineService) -> None:
    with vault.lock():
        if vault.exists and (state := vault.state()).created:
            raise vault.taken(state)
        vault.create()
        facts = {"source": {"identity": service.pipeline.identity}, "models": service.pipeline.models, "registry": ""}
        vault.append("created", format=FORMAT, id=uuid.uuid4().hex, name=service.name, policy=service.policy, **facts)


def update(vault: Vault, service: PipelineService) -> None:
    state = intake.ready(vault)
    made = {"identity": state.created["source"].get("identity"), "models": state.created.get("models")}
    unchanged = {"name": service.name == state.created["name"], "pipeline": dict(service.pipeline) == made}
    for key, same in unchanged.items():
        if not same:
            raise InputError(
                f"{key}: it is fixed when a service is made; put it back, or make a service with another name"
            )
    vault.append("updated", policy=service.policy)


def open_release(vault: Vault) -> _Row:
    """A release that is open already is taken up as it is, so that a job which died can be run again."""
    with _turn(vault) as (ledger, state):
        opened = state.stated.opened or {"through": len(state.tickets)}
        if not state.stated.opened:
            ledger.append("opened", **opened)
    return {
        "release": len(state.releases) + 1,
        "new": not state.stated.opened,
        "requests": opened["through"] - state.stated.excluded,
        "later": len(state.tickets) - opened["through"],
        "models": list(state.stated.models),
    }


def leave_out(vault: Vault, ids: Ids) -> list[Any]:
    """Those of `ids`, as they were given, whose person has ever asked, even since the release was opened."""
    people = _people(vault, ids, "ids")
    with _turn(vault) as (ledger, state):
        _opened(state)
        asked = {each.person: each.request for each in state.tickets.values()}
        matched = {value: asked[person] for value, person in people.items() if person in asked}
        if new := set(matched.values()) - state.stated.matched:
            ledger.append("screened", requests=sorted(new))
    return list(matched)


def record(vault: Vault, address: str, digest: str, trained_on: Ids, retired: Iterable[str]) -> int:
    """Returns the release's number. Recording the last release again changes nothing."""
    (address,) = addresses([address], "address")
    people = set(_people(vault, trained_on, "trained_on").values())
    if len(people) < 2:  # as when a whole list was given as one text, which would match no one
        raise InputError(
            f"trained_on: it has {counted(len(people), 'id')}; give every id that the model trained on, each by itself"
        )
    stated: _Row = {"address": address, "digest": _digest(digest), "trained_on": len(people)}
    given = addresses(retired, "retired")
    fingerprint = hashlib.sha256("".join(sorted(people)).encode()).hexdigest()
    with _turn(vault) as (ledger, state):
        last = state.releases[-1] if state.releases and not state.stated.opened else None
        repeated = last and last["ids"] == fingerprint and stated.items() <= last["stated"].items()
        if repeated and set(given) <= state.stated.retired:
            return len(state.releases)
        through = _opened(state)["through"]
        _check_left_out(state, people, through)
        stated["retired"] = _in_use(state, given)
        if address in state.stated.models and address not in given:
            raise InputError(
                "address: an earlier model has it; give each model its own address, or list this one as retired too "
                "if the new model has overwritten the old"
            )
        if any(each["model"] == stated["digest"] and each["ids"] != fingerprint for each in state.releases):
            raise InputError("digest: an earlier model, trained on other ids, has it; give that of the new model")
        number = len(state.releases) + 1
        ledger.append(
            "prepared",
            command="record",
            method=METHOD,
            model=stated["digest"],
            ids=fingerprint,
            through=through,
            checked_against=len(state.tickets),
            requests=through - state.stated.excluded,
            unmatched=sum(
                f"request-{each}" not in state.stated.matched for each in range(state.stated.excluded + 1, through + 1)
            ),
            checked=_CHECKED,
            stated=stated,
            **dict.fromkeys(("data", "accuracy", "seconds", "attacks")),
            exact=True,
            notes=[],
            outcomes={},
        )
        ledger.append("released", version=number, served=None, purged_versions=[])
    return number


def retire(vault: Vault, given: Iterable[str]) -> None:
    if not (listed := addresses(given, "models")):
        raise InputError("models: give the address of each model that you have retired")
    with _turn(vault) as (ledger, state):
        if retired := _in_use(state, listed):
            checked = ["Every model still in use was checked against this request when it was recorded."]
            ledger.append("retired", stated={"retired": retired}, checked=checked)


def abandon(vault: Vault) -> bool:
    """Whether a release was open."""
    with _turn(vault) as (ledger, state):
        if state.stated.opened:
            ledger.append("abandoned")
    return bool(state.stated.opened)


def addresses(given: Iterable[str], key: str) -> list[str]:
    try:
        listed = [given] if isinstance(given, str | os.PathLike) else given
        return list(dict.fromkeys(checked_address(os.fspath(each)) for each in listed))
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    except TypeError:
        raise InputError(f"{key}: give each model's address as text") from None


@contextmanager
def _turn(vault: Vault) -> Iterator[tuple[Ledger, State]]:
    """No request can arrive between what the block checks and what it writes."""
    with vault.ledger() as ledger:
        state = State.of(ledger.after(0))
        vault.check_ready(state, len(state.releases))
        if state.holds_model:
            name = state.created["name"]
            raise InputError(f"{name} trains its own model; release one with `unlearnlab erasure process {name}`")
        state.check_active()
        yield ledger, state
        Index(ledger)


def _opened(state: State) -> _Row:
    if not state.stated.opened:
        raise InputError(f"no release is open; begin with `unlearnlab erasure open {state.created['name']}`")
    return state.stated.opened


def _check_left_out(state: State, people: set[str], through: int) -> None:
    found = {number: each for number, each in enumerate(state.tickets.values(), start=1) if each.person in people}
    if not found:
        return
    late = sum(number > through for number in found)
    since = f", {late:,} of them after this release was opened" if late else ""
    raise InputError(
        f"trained_on: it has {len(found):,} who asked to be erased{since} "
        f"({_some([each.request for each in found.values()])}), so nothing was recorded. Do not deploy this model, and "
        "delete it. The release stays open: ask again which ids to leave out, train without them, and record that model"
    )


def _in_use(state: State, given: list[str]) -> list[str]:
    """An address that was retired before may be given again. One that was never known is likely misspelt."""
    models = state.stated.models
    if unknown := [each for each in given if each not in models and each not in state.stated.retired]:
        raise InputError(
            f"retired: the service knows no model at {unknown[0]!r}; those in use are: {_some(list(models)) or 'none'}"
        )
    return [each for each in given if each in models]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + ", …" * (len(names) > 10)


def _digest(digest: object) -> str:
    if not (found := re.fullmatch(r"(?:sha256:|([\w-]{1,20}:))?([0-9a-f]{32,128})", str(digest).strip().lower())):
        raise InputError("digest: give a hash of the model's files in hexadecimal, as `sha256sum` prints it")
    return (found[1] or "") + found[2]


def _people(vault: Vault, ids: Ids, key: str) -> dict[Any, str]:
    """Each distinct id, and its pseudonym. Misread ids would match no one, so whatever looks so is refused."""
    values: Any
    if isinstance(ids, os.PathLike):
        column = intake.ready(vault).identity_column
        values = ids_in(Path(ids), column, partial(intake.is_known, vault), key)
    else:
        values = id_values(ids, key)
    texts = {value: id_text(value, key) for value in values}
    if not all(map(str.strip, texts.values())):
        raise InputError(f"{key}: an id is empty, and a row with no id could be anyone's; leave such rows out")
    return {value: vault.pseudonym(text) for value, text in texts.items()}
