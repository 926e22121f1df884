"""Checking a service against its ledger."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import PENDING, Vault, files_in, sha256
from unlearnlab.store.home import Home
from unlearnlab.store.registry import ALIAS, Registry, reachable


def problems(home: Home, vault: Vault, copies: Sequence[Path]) -> Iterator[str]:
    if missing := next((path for path in copies if not path.is_file()), None):
        raise InputError(f"--receipt: there is no file {missing}; correct the path")
    try:
        with vault.ledger() as ledger:  # which checks the chain, and keeps new receipts out meanwhile
            state, stored = State.of(ledger.events), files_in(vault.path / "receipts")
    except AlteredError as error:
        yield str(error)
        return
    if state.prepared or not state.releases:
        yield "the ledger ends in the middle of a release: it was cut short, or a command was; run that command again"
        return
    for digest in state.objects(state.kept):
        try:
            vault.get(digest)
        except AlteredError as error:
            yield str(error)
    waiting = {
        name.removeprefix(f"{PENDING}/"): stored.pop(name) for name in list(stored) if name.startswith(f"{PENDING}/")
    }
    stored = {name: content for name, content in waiting.items() if name in state.receipts} | stored
    for name in sorted({*stored, *state.receipts}):
        if name not in stored or sha256(stored[name]) != state.receipts.get(name):
            yield f"the receipt {name} is not as the ledger recorded it"
    yield from (
        f"{path} is no receipt that this ledger issued"
        for path in copies
        if sha256(path.read_bytes()) not in state.receipts.values()
    )
    yield from _of_production(home, vault, state)


def _of_production(home: Home, vault: Vault, state: State) -> Iterator[str]:
    try:
        with reachable():
            version, served = Registry(home, state.created["name"], state.created["id"]).production(vault.scratch)
    except OSError as error:
        yield f"the {ALIAS} model cannot be fetched: {error.__cause__ or error}"
        return
    if version != state.production["version"]:
        yield f"{ALIAS} points at version {version}, and the ledger released version {state.production['version']}"
    elif served != state.production["served"]:
        yield f"the files of the {ALIAS} model, version {version}, were altered"
