"""Checking a service against its ledger."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab._words import counted
from unlearnlab.erasure import signing
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault, sha256
from unlearnlab.store.home import Home


def problems(home: Home, vault: Vault, copies: Sequence[Path]) -> Iterator[str]:
    if missing := next((path for path in copies if not path.is_file()), None):
        raise InputError(f"--receipt: there is no file {missing}; correct the path")
    try:
        with vault.ledger() as ledger:  # which checks the chain, and keeps new receipts out meanwhile
            state = State.of(ledger.after(0))
            ledger.check_file()
            stored = vault.receipts(state.receipts)
            places = {path: signing.issued_at(vault, path.read_bytes()) for path in copies}
            signed = {path for path, place in places.items() if place and ledger.hash_at(place[0]) == place[1]}
    except AlteredError as error:
        yield str(error)
        return
    if state.unconfirmed or state.restoring:
        yield "the service was restored, and does not serve yet; `erasure status` says how to go on"
        return
    if state.prepared or not state.created or (state.holds_model and not state.releases):
        yield "the ledger ends in the middle of a release: it was cut short, or a command was; run that command again"
        return
    for digest in state.objects(state.kept):
        try:
            vault.get(digest)
        except AlteredError as error:
            yield str(error)
    for name in sorted(stored.keys() | (state.receipts.keys() - state.lost_receipts)):
        if name not in stored or sha256(stored[name]) != state.receipts.get(name):
            yield f"the receipt {name} is not as the ledger recorded it"
    for path in copies:
        if path not in signed and sha256(path.read_bytes()) not in state.receipts.values():
            yield f"{path} is no receipt that this ledger issued"
    if state.moved or not state.holds_model:
        return
    try:
        yield from _in_mlflow(home, vault, state)
    except OSError as error:
        yield f"the production model cannot be fetched: {error}"


def _in_mlflow(home: Home, vault: Vault, state: State) -> Iterator[str]:
    from unlearnlab.store.registry import ALIAS, registry_of

    with registry_of(home, state.created["name"], state.created["id"]) as registry:
        version, served = registry.production(vault.scratch)
        purged = sorted(registry.releases_held() & set(range(state.kept[0]["number"])))
    if version != state.production["version"]:
        yield f"{ALIAS} points at version {version}, and the ledger released version {state.production['version']}"
    elif served != state.production["served"]:
        yield f"the files of the {ALIAS} model, version {version}, were altered or removed"
    if purged:
        models = f"{counted(len(purged), 'release')} ({', '.join(map(str, purged))})"
        yield f"MLflow still has the model of {models}, which the ledger calls purged; run `erasure retrain`"
