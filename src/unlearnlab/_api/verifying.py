"""Checking a service against its ledger."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import PENDING, Vault, files_in, sha256
from unlearnlab.store.home import Home
from unlearnlab.store.registry import ALIAS, registry_of


def problems(home: Home, vault: Vault, copies: Sequence[Path]) -> Iterator[str]:
    if missing := next((path for path in copies if not path.is_file()), None):
        raise InputError(f"--receipt: there is no file {missing}; correct the path")
    try:
        with vault.ledger() as ledger:  # which checks the chain, and keeps new receipts out meanwhile
            state = State.of(ledger.events)
            stored = files_in(vault.path / "receipts")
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
    for name in [each for each in stored if each.startswith(f"{PENDING}/")]:  # a crash left these on their way
        content = stored.pop(name)
        if Path(name).name in state.receipts:
            stored.setdefault(Path(name).name, content)
    for name in sorted({*stored, *state.receipts}):
        if name not in stored or sha256(stored[name]) != state.receipts.get(name):
            yield f"the receipt {name} is not as the ledger recorded it"
    for path in copies:
        if sha256(path.read_bytes()) not in state.receipts.values():
            yield f"{path} is no receipt that this ledger issued"
    try:
        yield from _in_mlflow(home, vault, state)
    except OSError as error:
        yield f"the {ALIAS} model cannot be fetched: {error}"


def _in_mlflow(home: Home, vault: Vault, state: State) -> Iterator[str]:
    with registry_of(home, state.created["name"], state.created["id"]) as registry:
        version, served = registry.production(vault.scratch)
        purged = sorted(registry.releases_held() & set(range(state.kept[0]["number"])))
    if version != state.production["version"]:
        yield f"{ALIAS} points at version {version}, and the ledger released version {state.production['version']}"
    elif served != state.production["served"]:
        yield f"the files of the {ALIAS} model, version {version}, were altered or removed"
    if purged:
        yield f"MLflow still has the model of release(s) {purged}, which the ledger calls purged; run `erasure retrain`"
