"""A service's folder: its key, its ledger, and its rows and models, each under the SHA-256 of its content."""

import hashlib
import hmac
import json
import re
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from unlearnlab._errors import InputError
from unlearnlab._files import drafted, make_folder, remove_folder, sync, write_whole
from unlearnlab.data.tables.cells import normalised
from unlearnlab.erasure.index import MOVING, Index
from unlearnlab.erasure.ledger import AlteredError, Event, Ledger, read, transaction
from unlearnlab.erasure.state import State

PENDING = "pending"  # the folder in which a receipt waits for its event
Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Vault:
    path: Path

    @property
    def name(self) -> str:
        """The service's name as its folder spells it, in lower case. This needs no ledger."""
        return self.path.name.partition(".")[0]

    @property
    def exists(self) -> bool:
        return (self.path / "key").exists() or (self.path / "ledger.sqlite").exists()

    def lock(self) -> FileLock:
        """Held by whatever changes the rows or the models. The system frees it if its holder dies."""
        make_folder(self.path.parent, durable=True)
        return FileLock(self.path.with_name(f"{self.path.name}.lock"), thread_local=False)

    @contextmanager
    def releasing(self, command: str) -> Iterator[None]:
        """The lock, and a mark that stays if the command is killed, so that `status` can name the release."""
        with self.lock():
            with self.ledger() as ledger:
                mark = {"command": command, "number": Index(ledger).summary.releases + 1}
            self.mark.write_text(json.dumps(mark))
            try:
                yield
            except Exception:  # which the command reports itself
                self.mark.unlink()
                raise
            self.mark.unlink()

    @property
    def mark(self) -> Path:
        return self.path / "releasing.json"

    def create(self) -> None:
        """It replaces an `init` that did not finish. A service with no model is whole before its first release."""
        if self.exists and (state := self.state()).created and not state.holds_model:
            raise self.taken(state)
        self.destroy()
        self.path.mkdir(mode=0o700)
        write_whole(self.path / "key", secrets.token_bytes(32), durable=True)
        sync(self.path.parent)
        vars(self).pop("_key", None)  # that of an earlier, unfinished attempt

    @staticmethod
    def taken(state: State) -> InputError:
        name = state.created["name"]
        return InputError(f"name: the service {name!r} exists; change it with `erasure update`, or choose another name")

    def destroy(self) -> None:
        if self.path.exists():
            remove_folder(self.path)

    def ledger(self) -> AbstractContextManager[Ledger]:
        return transaction(self.path / "ledger.sqlite", self._key)

    def read(self) -> Iterator[Event]:
        return read(self.path / "ledger.sqlite", self._key)

    def append(self, kind: str, **body: object) -> None:
        with self.ledger() as ledger:
            ledger.check_if_small()
            ledger.append(kind, **body)
            if kind in MOVING:
                Index(ledger)  # so that the next request need not catch up

    def state(self) -> State:
        return State.of(self.read())

    def state_for(self, requests: Collection[str], person: str | None = None) -> State:
        """With only the tickets of these requests and this pseudonym, so that a million others take no memory."""
        return State.of(self.read(), lambda asked: asked["request"] in requests or asked["person"] == person)

    def catch_up(self, state: State) -> list[Event]:
        """As `State.catch_up`, for a caller who has no transaction open."""
        with self.ledger() as ledger:
            return state.catch_up(ledger)

    def ready(self) -> State:
        """The state of a service whose `init` has finished."""
        state = self.state()
        self.check_ready(state, len(state.releases))
        return state

    def between_releases(self) -> State:
        """The state of a service that has a model, and no unfinished release."""
        state = self.ready()
        state.check_model()
        state.check_active()
        state.check_between_releases()
        return state

    def check_ready(self, state: State, releases: int) -> None:
        if not state.created:
            raise AlteredError(f"the ledger in {self.path} is empty; restore it, or finish an interrupted `init`")
        if state.holds_model and not releases:
            raise InputError(f"the `init` of {state.created['name']} did not finish; run it again")

    @property
    def scratch(self) -> Path:
        return self.folder("scratch")  # among the objects, so that `keep_only` clears it

    def pseudonym(self, identity: str) -> str:
        return hmac.digest(self._key, b"person " + canonical(identity).encode(), "sha256").hex()[:32]

    def derived(self, purpose: str) -> bytes:
        """A secret of 32 bytes for one purpose. It goes wherever the service's key goes."""
        return hmac.digest(self._key, b"secret " + purpose.encode(), "sha256")

    def put(self, files: Files) -> str:
        """The files are on the disk when this returns, and nothing reads them until the ledger names them."""
        folder = self.folder(digest := digest_of(files))
        if files_in(folder) != files:
            shutil.rmtree(folder, ignore_errors=True)
            with drafted(folder, durable=True) as draft:
                for name, content in files.items():
                    write_whole(draft / name, content)
        return digest

    def folder(self, digest: str) -> Path:
        return self.path / "objects" / digest

    def checked_folder(self, digest: str) -> Path:
        self.get(digest)
        return self.folder(digest)

    def get(self, digest: str) -> Files:
        if digest_of(files := files_in(self.folder(digest))) != digest:
            raise AlteredError(f"{self.folder(digest)} was altered or removed; restore it from a backup")
        return files

    def put_rows(self, rows: pa.Table) -> str:
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink, compression="zstd")
        return self.put({"rows.parquet": sink.getvalue().to_pybytes()})

    def rows(self, digest: str, columns: list[str] | None = None) -> pa.Table:
        return rows_of(self.get(digest), columns)

    def receipts(self, issued: Collection[str]) -> dict[str, bytes]:
        """The stored receipts, with those of the `issued` that a crash left on their way."""
        stored = files_in(self.path / "receipts")
        for name in [each for each in stored if each.startswith(f"{PENDING}/")]:
            content = stored.pop(name)
            if Path(name).name in issued:
                stored.setdefault(Path(name).name, content)
        return stored

    def keep_only(self, digests: Collection[str]) -> None:
        for folder in self.path.glob("objects/*"):
            if folder.name not in digests:
                remove_folder(folder)
        make_folder(self.path / "objects", durable=True)
        sync(self.path / "objects")  # so that a power cut brings back nothing that the ledger calls purged

    def drop_other_rows(self, digest: str) -> None:
        """Delete the rows that a killed command left beside these, unless another command is at work on them."""
        with suppress(Timeout), self.lock().acquire(timeout=0):
            for folder in set(self.path.glob("objects/*/")) - {self.folder(digest), self.scratch}:
                if folder.is_dir() and all(each.name.startswith("rows.parquet") for each in folder.iterdir()):
                    remove_folder(folder)
                    sync(folder.parent)

    @cached_property
    def _key(self) -> bytes:
        try:
            return (self.path / "key").read_bytes()
        except FileNotFoundError:
            raise AlteredError(f"{self.path / 'key'} is gone; restore it from a backup") from None


def canonical(identity: str) -> str:
    """12.0 is 12, since programs write whole numbers so when a column has a gap."""
    identity = normalised(identity)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", identity) if "." in identity else identity


def rows_of(files: Files, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(files["rows.parquet"])).read(columns)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_of(files: Files) -> str:
    return sha256(json.dumps({name: sha256(content) for name, content in files.items()}, sort_keys=True).encode())


def files_in(folder: Path) -> dict[str, bytes]:
    found = (each for each in sorted(folder.rglob("*")) if each.is_file() and "__pycache__" not in each.parts)
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in found}
