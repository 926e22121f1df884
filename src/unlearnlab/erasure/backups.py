"""A service in one zip file, and its ledger alone in another file."""

import json
import sqlite3
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unlearnlab._errors import InputError
from unlearnlab._files import drafted
from unlearnlab.erasure.ledger import AlteredError, Row, as_file, checked, rows_in, stored_rows
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Files, Vault, digest_of, sha256


@dataclass(frozen=True)
class Backup:
    """It stays in memory, since it may hold people who were erased after it was made."""

    key: bytes
    rows: list[Row]
    state: State
    objects: Mapping[str, Files]  # by digest
    receipts: Files


def write_backup(vault: Vault, path: Path) -> None:
    """The caller holds the lock. The event comes last, so the service's ledger is always newer than the backup's."""
    _check_outside(vault, path)
    key = (vault.path / "key").read_bytes()
    if path.exists() and _key_in(path) != key:
        raise InputError(f"{path} exists, and is no backup of this service; name another file")
    with vault.ledger() as ledger:
        rows = ledger.rows()
    state = State.of(checked(rows, key))
    receipts = vault.receipts(state.receipts)
    vault.check_ready(state, len(state.releases))
    state.check_active()
    state.check_between_releases()
    with drafted(path, durable=True) as draft:
        draft.touch(0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("key", key)
            archive.writestr("ledger.sqlite", as_file(rows))
            for digest in sorted(state.objects(state.kept[-1:])):
                for name, content in vault.get(digest).items():
                    archive.writestr(f"objects/{digest}/{name}", content)
            for name in receipts.keys() & state.receipts.keys():
                archive.writestr(f"receipts/{name}", receipts[name])
    vault.append("backed_up")


def read_backup(path: Path) -> Backup:
    if not path.is_file():
        raise InputError(f"there is no file {path}; give what `unlearnlab erasure backup` wrote")
    try:
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
        if any(name.startswith("/") or ".." in PurePosixPath(name).parts for name in files):
            raise AlteredError("a file's name leads out of its folder")
        rows = rows_in(files["ledger.sqlite"])
        state = State.of(checked(rows, files["key"]))
        objects = {digest: _under(files, f"objects/{digest}/") for digest in state.objects(state.kept[-1:])}
        if not state.created or any(digest_of(each) != digest for digest, each in objects.items()):
            raise AlteredError("its rows or its model are not those that its ledger names")
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); allow that") from None
    except Exception as error:  # zipfile, zlib and sqlite3 each have their own kinds
        why = str(error).partition(";")[0]
        raise InputError(f"{path} is no backup, or is damaged or altered ({why}); use another") from None
    stored = _under(files, "receipts/")
    receipts = {name: each for name, each in stored.items() if sha256(each) == state.receipts.get(name)}
    return Backup(files["key"], rows, state, objects, receipts)


def write_ledger(vault: Vault, path: Path) -> int:
    """Returns the number of events. An earlier copy is replaced only if this one has all that it has."""
    _check_outside(vault, path)
    with vault.ledger() as ledger:
        rows = ledger.rows()
    state = State.of(checked(rows, (vault.path / "key").read_bytes()))
    vault.check_ready(state, len(state.releases))
    if path.exists() and not ((earlier := _rows_if_any(path)) and begins(rows, earlier)):
        raise InputError(f"{path} exists, and is no earlier copy of this ledger; keep it, and name another file")
    with drafted(path, durable=True) as draft:
        draft.touch(0o600)
        draft.write_bytes(as_file(rows))
    return len(rows)


def read_ledger(path: Path, backup: Backup) -> tuple[list[Row], State]:
    """A ledger that continues the backup's."""
    if not (rows := _rows_if_any(path)):
        raise InputError(f"--ledger: {path} is no ledger; give what `unlearnlab erasure copy-ledger` wrote")
    try:
        state = State.of(checked(rows, backup.key))
    except AlteredError as error:
        if is_anothers(rows, backup):
            raise InputError(f"--ledger: {path} is another service's; give that of the service in the backup") from None
        raise InputError(f"--ledger: in {path}, {str(error).partition(';')[0]}; give another copy") from None
    if len(rows) < len(backup.rows) and begins(backup.rows, rows):
        raise InputError(f"--ledger: {path} is older than the backup's own; give the newest, or leave it out")
    if not begins(rows, backup.rows):
        raise InputError(
            f"--ledger: {path} does not continue the backup's ledger, so it belongs to a copy of the service; give "
            "a backup and a ledger of the same one"
        )
    return rows, state


def begins(rows: Sequence[Row], start: Sequence[Row]) -> bool:
    """Whether one sound ledger begins with the whole of another. A hash stands for all the events up to its own."""
    return not start or (len(start) <= len(rows) and rows[len(start) - 1] == start[-1])


def is_anothers(rows: Sequence[Row], backup: Backup) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        return bool(json.loads(rows[0][3])["id"] != backup.state.created["id"])
    return False


def _rows_if_any(path: Path) -> list[Row]:
    with suppress(OSError, sqlite3.Error):
        return stored_rows(path) if path.is_file() else []
    return []


def _key_in(path: Path) -> bytes:
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.read("key")
    return b""


def _under(files: Files, folder: str) -> dict[str, bytes]:
    return {name.removeprefix(folder): content for name, content in files.items() if name.startswith(folder)}


def _check_outside(vault: Vault, path: Path) -> None:
    if path.resolve().is_relative_to(home := vault.path.parents[1].resolve()):
        raise InputError(f"{path} lies in the home {home}, and would be lost with it; name a place outside")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
