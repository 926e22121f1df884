"""A service's folder: its key, its ledger, and its rows and models, each under the SHA-256 of its content."""

import hashlib
import hmac
import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from unlearnlab.erasure.ledger import AlteredError, Ledger, transaction
from unlearnlab.erasure.state import State

PENDING = "pending"  # the folder in which a receipt waits for its event
Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Vault:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "key").exists() or (self.path / "ledger.sqlite").exists()

    def lock(self) -> FileLock:
        """Held by whatever changes the rows or the models. The system frees it if its holder dies."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path.with_name(f"{self.path.name}.lock"), thread_local=False)

    def create(self) -> None:
        self.destroy()
        self.path.mkdir(mode=0o700)
        write_whole(self.path / "key", secrets.token_bytes(32))
        vars(self).pop("_key", None)  # that of an earlier, unfinished attempt

    def destroy(self) -> None:
        if self.path.exists():
            shutil.rmtree(self.path)

    def ledger(self) -> AbstractContextManager[Ledger]:
        return transaction(self.path / "ledger.sqlite", self._key)

    def state(self) -> State:
        with self.ledger() as ledger:
            return State.of(ledger.events)

    def length(self) -> int:
        with self.ledger() as ledger:
            return len(ledger.events)

    @property
    def scratch(self) -> Path:
        return self.folder("scratch")  # among the objects, so that `keep_only` clears it

    def pseudonym(self, identity: str) -> str:
        """12.0 is 12, since programs write whole numbers so when a column has a gap."""
        return hmac.digest(self._key, b"person " + re.sub(r"^(-?\d+)\.0+$", r"\1", identity).encode(), "sha256").hex()[
            :32
        ]

    def put(self, files: Files) -> str:
        """Nothing reads the folder until the ledger names it."""
        digest = digest_of(files)
        for name, content in files.items():
            write_whole(self.folder(digest) / name, content)
        return digest

    def folder(self, digest: str) -> Path:
        return self.path / "objects" / digest

    def get(self, digest: str) -> Files:
        if digest_of(files := files_in(self.folder(digest))) != digest:
            raise AlteredError(f"{self.folder(digest)} was altered or removed; restore it from a backup")
        return files

    def put_rows(self, rows: pa.Table) -> str:
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink, compression="zstd")
        return self.put({"rows.parquet": sink.getvalue().to_pybytes()})

    def rows(self, digest: str, columns: list[str] | None = None) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.get(digest)["rows.parquet"])).read(columns)

    def keep_only(self, digests: Collection[str]) -> None:
        for folder in self.path.glob("objects/*"):
            if folder.name not in digests:
                shutil.rmtree(folder)

    @cached_property
    def _key(self) -> bytes:
        try:
            return (self.path / "key").read_bytes()
        except FileNotFoundError:
            raise AlteredError(f"{self.path / 'key'} is gone; restore it from a backup") from None


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_of(files: Files) -> str:
    return sha256(json.dumps({name: sha256(content) for name, content in files.items()}, sort_keys=True).encode())


def files_in(folder: Path) -> dict[str, bytes]:
    found = (each for each in sorted(folder.rglob("*")) if each.is_file() and "__pycache__" not in each.parts)
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in found}


def write_whole(path: Path, content: bytes) -> None:
    """On the disk before the ledger names it, so that a power cut cannot leave the name without the content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (partial := path.with_name(f"{path.name}.partial")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
