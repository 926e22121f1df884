"""Immutable artifacts in a folder or on S3.

An artifact with the key `stage/name` is a manifest, `stage/name.json`, and the files that it lists. Each
file has its own digest in its name and the manifest is moved into place last. So an artifact appears whole
or not at all, two writers cannot mix their files, and no lock is needed.
"""

import json
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from unlearnlab._errors import InputError
from unlearnlab.store.keys import digest, digest_of

FORMAT = 1


class DamagedError(RuntimeError):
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
class Store:
    address: str

    def put(self, key: str, manifest: Manifest, files: Mapping[str, bytes] = {}) -> None:
        digests = {name: digest(content) for name, content in files.items()}
        for name, content in files.items():
            self._write(_file(key, name, digests[name]), content)
        body = asdict(manifest) | {"files": digests}
        self._write(f"{key}.json", json.dumps({"format": FORMAT, "digest": digest_of(body), **body}).encode())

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
        stated = (manifest or self.manifest(key)).files[name]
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
        system, root = self._open()
        found = system.get_file_info(pyarrow.fs.FileSelector(f"{root}/{stage}", allow_not_found=True))
        names = (each.base_name for each in found if each.base_name.endswith(".json"))
        return sorted(f"{stage}/{name.removesuffix('.json')}" for name in names if "+" not in name)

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
