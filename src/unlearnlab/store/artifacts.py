"""Immutable artifacts in a folder or on S3.

An artifact with the key `stage/name` is a manifest, `stage/name.json`, and the files that it lists. Each
file has its own digest in its name and the manifest is moved into place last. So an artifact appears whole
or not at all, two writers cannot mix their files, and no lock is needed.
"""

import hashlib
import io
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from unlearnlab._errors import NO_ROOM, InputError, not_written
from unlearnlab._files import drafted
from unlearnlab.store.keys import digest, digest_of

FORMAT = 1
_CHUNK = 2**24  # bytes that are copied at a time
_SIZES = "file_sizes"  # the fact that gives each file's size, which early manifests of format 1 lack

Content = bytes | Path  # a file that may be too large for memory is given by its path


class StoreError(OSError):
    """The store cannot be read or written."""


class UnreachableError(StoreError):
    """A store on S3 did not answer as it should. That may pass."""


class DamagedError(StoreError):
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

    def put(self, key: str, manifest: Manifest, files: Mapping[str, Content] = {}) -> None:
        digests = {name: _digest(content) for name, content in files.items()}
        for name, content in files.items():
            self.write(_file(key, name, digests[name]), content)
        sizes = {_SIZES: {name: _length(content) for name, content in files.items()}} if files else {}
        body = vars(manifest) | {"files": digests, "facts": manifest.facts | sizes}
        self.write(f"{key}.json", json.dumps({"format": FORMAT, "digest": digest_of(body), **body}).encode())

    def manifest(self, key: str) -> Manifest:
        return self._manifest_and_sizes(key)[0]

    def _manifest_and_sizes(self, key: str) -> tuple[Manifest, dict[str, int] | None]:
        try:
            body = json.loads(self._read(f"{key}.json"))
            version = body.pop("format")
            stated = body.pop("digest")
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(f"{key}.json") from error
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"{self.address} was written by a newer unlearnlab; upgrade, or use another home")
        if digest_of(body) != stated:
            raise self._damaged(f"{key}.json")
        return Manifest(**body), body["facts"].pop(_SIZES, None)

    def read(self, key: str, name: str, manifest: Manifest | None = None) -> bytes:
        if (stated := (manifest or self.manifest(key)).files.get(name)) is None:
            raise self._damaged(f"{key}+{name}")
        try:
            if digest(content := self._read(_file(key, name, stated))) == stated:
                return content
        except FileNotFoundError:
            pass
        raise self._damaged(_file(key, name, stated))

    def fetch(self, key: str, name: str, destination: Path) -> None:
        """As `read`, into a file."""
        path = _file(key, name, stated := self.manifest(key).files.get(name, ""))
        try:
            with destination.open("wb") as sink, self._reading(path) as stream:
                shutil.copyfileobj(stream, sink, _CHUNK)
        except FileNotFoundError:
            raise self._damaged(path) from None
        if _digest(destination) != stated:
            raise self._damaged(path)

    def table(self, key: str, name: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.read(key, name))).read(use_threads=False)

    def has(self, key: str, verify: bool = False) -> bool:
        """Whether the artifact's files are there at their sizes, and with `verify`, every byte as it was written."""
        try:
            manifest, sizes = self._manifest_and_sizes(key)
            for name, stated in manifest.files.items():
                if verify or sizes is None:
                    self.read(key, name, manifest)
                elif self._size(_file(key, name, stated)) != sizes[name]:
                    return False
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

    def write(self, path: str, content: Content) -> None:
        """The file appears whole or not at all."""
        try:
            self._write(path, content)
        except OSError as error:
            raise self._error(str(not_written(f"the store {self.address}", error))) from error

    def delete(self, path: str) -> None:
        system, root = self._open()
        with suppress(FileNotFoundError):
            system.delete_file(f"{root}/{path}")

    def holds(self, path: str) -> bool:
        return self._size(path) is not None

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
        with self._reading(path) as stream:
            return bytes(stream.read())

    @contextmanager
    def _reading(self, path: str) -> Iterator[pa.NativeFile]:
        system, root = self._open()
        try:
            with system.open_input_stream(f"{root}/{path}", compression=None) as stream:
                yield stream
        except OSError as error:
            if isinstance(error, FileNotFoundError) or error.errno in NO_ROOM:  # the disk that a copy goes to is full
                raise
            fix = "restore it or its permissions, then repeat the command"
            raise self._error(f"the store {self.address} cannot be read ({error}); {fix}") from error

    def _size(self, path: str) -> int | None:
        system, root = self._open()
        size: int | None = system.get_file_info(f"{root}/{path}").size
        return size

    def _write(self, path: str, content: Content) -> None:
        with ExitStack() as opened:
            source = opened.enter_context(content.open("rb") if isinstance(content, Path) else io.BytesIO(content))
            if self.on_s3:  # there an object appears only when its upload is complete
                system, root = self._open()
                sink = opened.enter_context(system.open_output_stream(f"{root}/{path}", compression=None))
            else:
                sink = opened.enter_context(opened.enter_context(drafted(Path(self.address, path))).open("wb"))
            shutil.copyfileobj(source, sink, _CHUNK)

    def _error(self, message: str) -> StoreError:
        return UnreachableError(message) if self.on_s3 and "ACCESS_DENIED" not in message else StoreError(message)

    def _damaged(self, path: str) -> DamagedError:
        return DamagedError(f"{self.address}/{path} is gone or damaged; run the study again to restore it")


def keys_in(inputs: str | list[Any] | Mapping[str, Any]) -> list[str]:
    """The keys among a recipe's inputs."""
    if isinstance(inputs, str):
        return [inputs]
    return [key for each in (inputs if isinstance(inputs, list) else inputs.values()) for key in keys_in(each)]


def parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


@cache
def _s3(address: str) -> tuple[pyarrow.fs.FileSystem, str]:
    system, root = pyarrow.fs.FileSystem.from_uri(address)
    return system, root.rstrip("/")


def _digest(content: Content) -> str:
    if isinstance(content, bytes):
        return digest(content)
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _length(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _file(key: str, name: str, content_digest: str) -> str:
    return f"{key}+{content_digest[:8]}.{name}"
