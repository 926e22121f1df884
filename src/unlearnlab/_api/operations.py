"""Backing a service up, restoring it and moving it."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab.erasure import backups, restoring
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.home import Home


def restore(home: Home, path: Path, ledger: Path | None) -> dict[str, Any]:
    """All but the release that serves the restored service."""
    backup = backups.read_backup(path)
    rows, state = backups.read_ledger(ledger, backup) if ledger else (backup.rows, backup.state)
    trusted = len(rows) > len(backup.rows) and not state.unconfirmed
    name = state.created["name"]
    with home.vault(name).lock():
        restoring.check_same_service(home.vault(name), backup)
        held = set()
        if state.holds_model:
            _check_original_is_gone(home, state)
            held = _withdraw(home, state, before=max(each["number"] for each in state.releases if each["exact"]))
        place = restoring.Place(
            str(home.path), home.registry, home.mlflow_address, home.has_own_mlflow, max(held, default=0)
        )
        body = restoring.restore(home.vault(name), backup, rows, trusted, place)
    counts = {key: body.get(key, 0) for key in ("requests", "rows_removed", "additions_lost")}
    facts = {key: body[key] for key in ("unconfirmed", "known_until", "left_behind")}
    return {"name": name, **counts, "receipts_lost": len(body["lost_receipts"]), **facts}


def move(home: Home, vault: Vault, folder: Path) -> list[Path]:
    """Nothing is deleted until the backup has been read back, and the ledger is copied once it is final."""
    backup = folder / "backup.zip"
    ledger = folder / "ledger.sqlite"
    with vault.lock():
        state = vault.ready()
        if not state.moved:
            state.check_active()
            if folder.is_file():
                raise InputError(f"{folder} is a file; name a folder")
            if ledger.exists():
                backups.write_ledger(vault, ledger)  # which refuses any other file while that is still harmless
            _claim(home, vault, state)
            backups.write_backup(vault, backup)
            backups.read_backup(backup)
            vault.append("moved", backup=_digest(backup))
        elif not backup.is_file() or _digest(backup) != state.moved["backup"]:
            raise InputError(f"{folder} lacks the backup of the move that was begun; give the same folder as then")
        if not (state.moved and state.moved.get("vacated")):
            if state.holds_model:
                _claim(home, vault, state)
                _withdraw(home, state, before=len(state.releases) + 2)
            vault.keep_only(())
            vault.append("vacated")
        backups.write_ledger(vault, ledger)
    return [backup, ledger]


def _claim(home: Home, vault: Vault, state: State) -> None:
    if state.holds_model:
        from unlearnlab.store.registry import claim_registry

        claim_registry(home, vault, state)


def _withdraw(home: Home, state: State, before: int) -> set[int]:
    """Returns the releases that MLflow still has."""
    from unlearnlab.store.registry import registry_of

    with registry_of(home, state.created["name"], state.created["id"]) as registry:
        registry.withdraw(before)
        return registry.releases_held()


def _check_original_is_gone(home: Home, state: State) -> None:
    """A trial of a backup must not take the model of the running service out of a shared MLflow."""
    address, first_home = state.registry
    owner = Home(Path(state.home or first_home or home.path))
    if address != home.mlflow_address or owner == home or home.has_own_mlflow:
        return
    if not (original := owner.vault(state.created["name"])).exists:
        return
    with suppress(OSError):
        if original.state().moved:
            return
    raise InputError(
        f"the service is still in {owner.path}, and a restore would delete its models from MLflow at {address}; "
        "restore it there, use `erasure move`, or set MLFLOW_TRACKING_URI to another MLflow"
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
