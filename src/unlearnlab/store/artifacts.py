"""Immutable artifacts in a folder or on S3.

An artifact with the key `stage/name` is a manifest, `stage/name.json`, and the files that it lists. Each
file has its own digest in its name and the manifest is moved into place last. So an artifact appears whole
or not at all, two writers cannot mix their files, and no lock is needed.
"""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from unlearnlab._errors import InputError, not_written
from unlearnlab.store.keys import digest, digest_of

FORMAT = 1


class DamagedError(OSError):
    """An artifact that should be there is gone or altered."""


@dataclass(frozen=True)
class Manifest:
    facts: dict[str, Any] = field(default_factory=dict)  # small results
    files: dict[str, str] = field(default_factory=dict)  # name → digest
    recipe: dict[str, Any] = field(default_factory=dict)  # what its key is the digest of
    seconds: float = 0.0
    failure: str | None = None
    retry: bool = False  # the failure may not happen again, so the next run does not count it as cached


@dataclass(frozen=True)
class File:
    path: str  # within the store
    size: int
    modified: float  # seconds since 1970


@dataclass(frozen=True)
class Store:
    address: str

    def put(self, key: str, manifest: Manifest, files: Mapping[str, bytes] = {}) -> None:
        digests = {name: digest(content) for name, content in files.items()}
        for name, content in files.items():
            self.write(_file(key, name, digests[name]), content)
        body = asdict(manifest) | {"files": digests}
        self.write(f"{key}.json", json.dumps({"format": FORMAT, "digest": digest_of(body), **body}).encode())

    def manifest(self, key: str) -> Manifest:
        try:
            body = json.loads(self._read(f"{key}.json"))
            version, stated = body.pop("format"), body.pop("digest")
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(f"{key}.json") from error
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"{self.address} was written by a newer unlearnlab; upgrade, or use another home")
        if digest_of(body) != stated:
            raise self._damaged(f"{key}.json")
        return Manifest(**body)

    def read(self, key: str, name: str, manifest: Manifest | None = None) -> bytes:
        if (stated := (manifest or self.manifest(key)).files.get(name)) is None:
            raise self._damaged(f"{key}+{name}")
        try:
            if digest(content := self._read(_file(key, name, stated))) == stated:
                return content
        except FileNotFoundError:
            pass
        raise self._damaged(_file(key, name, stated))

    def table(self, key: str, name: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.read(key, name))).read(use_threads=False)

    def has(self, key: str) -> bool:
        """Whether the artifact is there, with every byte as it was written."""
        try:
            manifest = self.manifest(key)
            for name in manifest.files:
                self.read(key, name, manifest)
        except DamagedError:
            return False
        return not manifest.retry

    def keys(self, stage: str) -> list[str]:
        paths = (file.path for file in self.files(stage))
        return sorted(path.removesuffix(".json") for path in paths if path.endswith(".json") and "+" not in path)

    def files(self, folder: str) -> list[File]:
        system, root = self._open()
        found = system.get_file_info(pyarrow.fs.FileSelector(f"{root}/{folder}", allow_not_found=True))
        return [File(f"{folder}/{each.base_name}", each.size, each.mtime_ns / 1e9) for each in found if each.is_file]

    def write(self, path: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        try:
            self._write(path, content)
        except OSError as error:
            raise not_written(f"the store {self.address}", error) from error

    def delete(self, path: str) -> None:
        system, root = self._open()
        with suppress(FileNotFoundError):
            system.delete_file(f"{root}/{path}")

    @property
    def exists(self) -> bool:
        system, root = self._open()
        return bool(system.get_file_info(root).type != pyarrow.fs.FileType.NotFound)

    @property
    def on_s3(self) -> bool:
        return self.address.startswith("s3://")

    def _open(self) -> tuple[pyarrow.fs.FileSystem, str]:
        return _s3(self.address) if self.on_s3 else (pyarrow.fs.LocalFileSystem(), self.address)

    def _read(self, path: str) -> bytes:
        system, root = self._open()
        with system.open_input_stream(f"{root}/{path}", compression=None) as stream:
            return bytes(stream.read())

    def _write(self, path: str, content: bytes) -> None:
        system, root = self._open()
        target = f"{root}/{path}"
        if self.on_s3:  # where an object appears only when its upload is complete
            with system.open_output_stream(target, compression=None) as stream:
                stream.write(content)
            return
        partial = f"{target}.{uuid.uuid4().hex}.partial"
        system.create_dir(target.rpartition("/")[0])
        try:
            with system.open_output_stream(partial, compression=None) as stream:
                stream.write(content)
            system.move(partial, target)
        except OSError:
            if system.get_file_info(partial).is_file:
                system.delete_file(partial)
            raise

    def _damaged(self, path: str) -> DamagedError:
        return DamagedError(f"{self.address}/{path} is gone or damaged; run the study again to restore it")


def parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


@cache
def _s3(address: str) -> tuple[pyarrow.fs.FileSystem, str]:
    system, root = pyarrow.fs.FileSystem.from_uri(address)
    return system, root.rstrip("/")


def _file(key: str, name: str, content_digest: str) -> str:
    return f"{key}+{content_digest[:8]}.{name}"
