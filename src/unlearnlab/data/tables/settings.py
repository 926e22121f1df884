"""The settings of a user's table."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from unlearnlab._settings import Settings

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


class TableData(Settings):
    """A delimited text, Parquet or xlsx file with one row per record."""

    kind: Literal["table"] = "table"
    path: Path = Field(description="A CSV, TSV, Parquet or xlsx file, optionally gzipped or in a zip archive.")
    member: str | None = Field(default=None, description="The file to read, where a zip archive has several tables.")
    sheet: str | None = Field(default=None, description="The sheet to read, where a workbook has several tables.")
    label: str = Field(min_length=1, description="The column that holds each row's class.")
    identity: str | None = Field(
        default=None, description="The column that says whose row it is. Without one, each row is a person."
    )
    drop: tuple[str, ...] = Field(default=(), description="Columns to leave out.")
    columns: tuple[str, ...] | None = Field(
        default=None, min_length=2, description="Names for the columns of a file that has no header."
    )
    text: tuple[str, ...] = Field(default=(), description="Columns to read as categories, whatever they hold.")
    missing: tuple[str, ...] = Field(
        default=(), description=f"Values that mean missing, besides a blank and {', '.join(MISSING)}."
    )
    not_missing: tuple[str, ...] = Field(
        default=(), description="Values that are real although they usually mean missing, such as NA."
    )
    encoding: str = Field(default="utf-8", description="The text encoding, such as cp1252 or utf-16.")
    separator: str | None = Field(
        default=None,
        pattern=r'^[^"\r\n]$',
        description="The character between cells. By default a comma, semicolon, tab or bar.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. Needed only where the file leaves it open, as in 1,234."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order in a date. Needed only where it is open, as in 01/02/2024."
    )

    @property
    def gaps(self) -> set[str]:
        """Every value that means missing."""
        return {""} | (set(MISSING) - set(self.not_missing)) | set(self.missing)

    def content(self) -> dict[str, Any]:
        """What decides the table that the file gives, for a cache key. The file counts by its bytes, not its path."""
        return self.model_dump(mode="json", exclude={"path"})

    @field_validator("separator", mode="before")
    @classmethod
    def _tab_has_a_name(cls, given: object) -> object:
        return "\t" if given in ("tab", r"\t") else given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding; try utf-8, cp1252 or utf-16") from None
        return name
