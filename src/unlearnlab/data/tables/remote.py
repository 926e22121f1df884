"""Tables that are no local file: Parquet on S3, and the result of a SQL query. Each is then read as Parquet is.

A password never stands in these settings, which get stored. It comes from the environment, and no message holds it.
"""

import os
import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, ValidationInfo, field_validator

from unlearnlab._errors import InputError
from unlearnlab.data.tables.parquet import MAX_CELLS
from unlearnlab.data.tables.settings import TableData

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem
    from sqlalchemy import URL

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET = re.compile(r"pass|pwd|secret|token|credential|odbc_connect|(private|api|access)_?key", re.IGNORECASE)
_STAND_IN = "0000"  # for a variable, while an address is checked. It is digits, since it may stand for the port.
_EXAMPLE = "postgresql://reader:${DB_PASSWORD}@host/clinic"
_ROWS_AT_A_TIME = 10_000
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__")  # the last stands for a missing value


class RemoteTable(TableData):
    def read_bytes(self) -> bytes:
        """It is fetched once, so that all who read these settings see the same rows."""
        return self._fetched

    @cached_property
    def _fetched(self) -> bytes:
        sink = pa.BufferOutputStream()
        pq.write_table(self._table(), sink)
        return bytes(sink.getvalue())

    def _table(self) -> pa.Table:
        raise NotImplementedError


class S3Table(RemoteTable):
    """A Parquet file, or a folder of them, in a bucket. The keys and the endpoint come from AWS's usual variables."""

    kind: Literal["s3"] = "s3"  # type: ignore[assignment]
    path: str = Field(  # type: ignore[assignment]
        description="The address of a Parquet file or of a folder of them, as `s3://BUCKET/KEY`."
    )

    @field_validator("path")
    @classmethod
    def _names_only_a_place(cls, path: str) -> str:
        if not re.fullmatch(r"s3://[\w.-]+(/[^?]*)?", path):
            raise ValueError(
                "write s3://BUCKET/KEY and no more; keys and the endpoint belong in AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )
        return path

    def _table(self) -> pa.Table:
        import pyarrow.fs

        place = self.path.removeprefix("s3://").rstrip("/")
        try:
            bucket, _ = pyarrow.fs.FileSystem.from_uri(f"s3://{place.partition('/')[0]}")
            return parquet_under(bucket, place)
        except FileNotFoundError:
            cause = "there is nothing there"
        except (OSError, pa.ArrowException) as error:
            cause = str(error)
        raise InputError(
            f"data.path: cannot read {self.path} as Parquet ({cause}); check the address, and AWS_ENDPOINT_URL, "
            "AWS_REGION and the keys"
        )


class SqlTable(RemoteTable):
    """The rows that a SQL query gives, from any database for which SQLAlchemy has a driver."""

    kind: Literal["sql"] = "sql"  # type: ignore[assignment]
    path: str = Field("the query's result", description="What messages call the table.")  # type: ignore[assignment]
    url: str = Field(
        description=f"The database's address for SQLAlchemy, as in `{_EXAMPLE}`. `${{NAME}}` stands for an "
        "environment variable, which a password must be."
    )
    query: str = Field(min_length=1, description="A `SELECT`, in the database's own dialect.")

    @field_validator("url")
    @classmethod
    def _holds_no_password(cls, given: str, info: ValidationInfo) -> str:
        if _VARIABLE.fullmatch(given):
            return given
        url = _parsed(_VARIABLE.sub(_STAND_IN, given))
        if not url:
            raise ValueError(f"it is no address of a database; write one like {_EXAMPLE}")
        if any(secret != _STAND_IN for secret in _secrets(url)):
            raise ValueError(
                f"it holds a password, which would be stored; put that in an environment variable, as in {_EXAMPLE}"
            )
        if (file := _sqlite_file(url)) and info.context and not _VARIABLE.search(given):
            return url.set(database=str(info.context["folder"] / file.expanduser())).render_as_string()
        return given

    def _table(self) -> pa.Table:
        from sqlalchemy import NullPool, create_engine

        url = self._address()
        if (file := _sqlite_file(url)) and not file.is_file():  # SQLite would make an empty one
            raise InputError(f"data.url: there is no file {file}; a path is relative to the service file")
        key, fix = "data.url", "check the address, the password, and that the database's driver is installed"
        try:
            with create_engine(url, poolclass=NullPool).connect() as connection:  # which commits nothing
                key, fix = "data.query", "correct it"
                result = connection.execution_options(no_parameters=True).exec_driver_sql(self.query)
                names = list(result.keys())
                rows: list[Sequence[Any]] = []
                for some in result.partitions(_ROWS_AT_A_TIME):
                    rows += some
                    _check_cells(key, len(rows) * len(names))
            if not rows:
                raise InputError("data.query: it gives no row; correct it, or wait until the table is filled")
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise InputError(f"data.query: two of its columns are called {repeated!r}; rename one with AS")
            return pa.table([_column(values) for values in zip(*rows, strict=True)], names)
        except InputError:
            raise
        except Exception as error:  # each driver has errors of its own
            cause = " ".join(str(getattr(error, "orig", None) or error).split())
        for secret in _secrets(url):
            cause = cause.replace(secret, "***").replace(quote(secret, safe=""), "***")
        raise InputError(f"{key}: {cause[:300]}; {fix}")  # out here, so that it carries no earlier error

    def _address(self) -> "URL":
        whole = _VARIABLE.fullmatch(self.url)

        def value(variable: re.Match[str]) -> str:
            if not (text := os.environ.get(variable[1])):
                raise InputError(f"data.url: the environment variable {variable[1]} is not set; set it")
            return text if whole else quote(text, safe="")

        url = _parsed(_VARIABLE.sub(value, self.url))
        # After a bare @, the rest of a password would be taken for the host, which the driver's error then names.
        if not url or (url.password and "@" in f"{url.host}{url.database}{list(url.query)}"):
            raise InputError(
                "data.url: with its variables filled in, it is no address of a database; correct them, and write an "
                "@ in a password as %40"
            )
        return url


def parquet_under(system: "FileSystem", place: str) -> pa.Table:
    """A file, or all of a folder's. Left to itself, Arrow takes the first file's types, and reads 007 as 7."""
    import pyarrow.dataset

    if not (found := pyarrow.dataset.dataset(place, filesystem=system)).files:
        raise FileNotFoundError(place)
    try:
        stored = pa.unify_schemas(
            [each.physical_schema for each in found.get_fragments()], promote_options="permissive"
        )
    except pa.ArrowTypeError as error:
        raise InputError(f"data.path: its files differ in a column's type ({error}); save it alike in all") from None
    numbers: dict[str, bool] = defaultdict(lambda: True)  # for each name in folders such as year=2008
    for file in found.files:
        for name, value in re.findall(r"([^/=]+)=([^/]*)/", file.removeprefix(place)):
            numbers[unquote(name)] &= bool(_PLAIN_NUMBER.fullmatch(value))
    keys = [
        pa.field(name, pa.int64() if numbers[name] else pa.string()) for name in numbers if name not in stored.names
    ]
    folders = pyarrow.dataset.partitioning(pa.schema(keys), flavor="hive") if keys else None
    found = pyarrow.dataset.dataset(place, pa.schema([*stored, *keys]), filesystem=system, partitioning=folders)
    _check_cells("data.path", found.count_rows() * len(found.schema))
    return found.to_table()


def _parsed(text: str) -> "URL | None":
    """SQLAlchemy's own error may quote the text."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        return make_url(text)
    except (ArgumentError, ValueError):
        return None


def _secrets(url: "URL") -> list[str]:
    options = [(key, value) for key, values in url.normalized_query.items() for value in values]
    hidden = [value for key, value in options if _SECRET.search(key) or ("=" in value and _SECRET.search(value))]
    return [each for each in (url.password, *hidden) if each]


def _sqlite_file(url: "URL") -> Path | None:
    named = url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query
    return Path(str(url.database)) if named else None


def _column(values: Sequence[Any]) -> pa.Array:
    """A column of mixed types, which SQLite allows, becomes text. So do UUIDs."""
    try:
        if not any(isinstance(each, uuid.UUID) for each in values):
            return pa.array(values)
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if each is None else str(each) for each in values], pa.string())


def _check_cells(key: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{key}: the table has over {MAX_CELLS:,} cells, which is the limit; take fewer rows or columns"
        )
