"""The settings of a user's table."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, field_validator, model_validator

from unlearnlab._settings import Settings

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


class TableData(Settings):
    """Your own table, in a file. A person may have several rows."""

    kind: Literal["table"] = "table"
    path: Path = Field(
        description="The file: delimited text, Parquet, a workbook, JSON, ARFF, or SPSS, Stata or SAS. It may be "
        "packed, as in a zip."
    )
    test_path: Path | None = Field(
        default=None, description="A table of other people to test on, in place of the share `split.test`."
    )
    member: str | None = Field(default=None, description="The file to read, where an archive has several tables.")
    sheet: str | None = Field(default=None, description="The sheet to read, where a workbook has several tables.")
    # To the form it is plain text, since nearly everyone fills it in. A choice of None would hide its box behind a tab.
    label: Annotated[str | None, Field(min_length=1), WithJsonSchema({"type": "string", "minLength": 1})] = Field(
        default_factory=lambda: None, description="The column to learn. Only an external model needs none."
    )
    task: Literal["classification", "regression"] = Field(
        default="classification", description="Whether the label is a class, or a number to predict."
    )
    bins: Annotated[int, Field(ge=2, le=1_000)] | tuple[float, ...] | None = Field(
        default=None,
        description="Make classes of a numeric label: how many of equal size, or a list of the edges between them.",
    )
    identity: str | None = Field(
        default=None, description="The column that says whose row it is. Without one, each row is a person."
    )
    identity_pattern: str | None = Field(
        default=None,
        description="A regular expression whose group takes the person from a longer id, as "
        r"`(\d+)_` takes `309` from `309_12`.",
    )
    drop: tuple[str, ...] = Field(default=(), description="Columns to leave out, such as a row's id.")
    header: bool = Field(
        default=True, description="Whether the file has a header. Without one, the columns are numbered from 1."
    )
    columns: tuple[str, ...] | None = Field(
        default=None, min_length=2, description="Names for the columns of a file that has no header."
    )
    text: tuple[str, ...] = Field(
        default=(), description="Columns to read as categories whatever they hold, such as postcodes."
    )
    missing: tuple[str, ...] = Field(
        default=(),
        description=f"Values that mean missing in every column, besides a blank and `{'`, `'.join(MISSING)}`.",
    )
    not_missing: tuple[str, ...] = Field(
        default=(), description="Values that are real although they usually mean missing, such as `NA` for Namibia."
    )
    encoding: str = Field(
        default="utf-8", description="The text's encoding, such as `cp1252` or `utf-16`. It is never detected."
    )
    separator: str | None = Field(
        default=None,
        pattern=r'^[^"\r\n]$',
        description="The character between cells. A comma, semicolon, tab or bar needs no setting.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. It is needed only where the file leaves it open, as in `1,234`."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None,
        description="The order of day, month and year. It is needed only where a column leaves it open, as in "
        "`01/02/2024`.",
    )

    @property
    def gaps(self) -> set[str]:
        """Every value that means missing."""
        return {""} | (set(MISSING) - set(self.not_missing)) | set(self.missing)

    @property
    def numeric_label(self) -> bool:
        return bool(self.bins) or self.task == "regression"

    @property
    def landmark(self) -> str:
        """A name that the header must hold, by which it is told from titles and other sheets. No cell holds a NUL."""
        return self.label or self.identity or "\0"

    @property
    def of_test_file(self) -> "TableData | None":
        return self.of_file(self.test_path) if self.test_path else None

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def of_file(self, path: Path, member: str | None = None, sheet: str | None = None) -> "TableData":
        """Another file, which is read as the first table is. That one's place, member and sheet were its own."""
        shared = {key: getattr(self, key) for key in self.model_fields_set & TableData.model_fields.keys()}
        return TableData(
            **shared | {"kind": "table", "path": path, "test_path": None, "member": member, "sheet": sheet}
        )

    def person(self, identity: str) -> str:
        """Whose id this is, by `identity_pattern`. It is empty if the pattern does not fit."""
        if not self.identity_pattern:
            return identity
        found = re.search(self.identity_pattern, identity)
        return (found[found.re.groups] or "").strip() if found else ""

    def content(self) -> dict[str, Any]:
        """What decides the table that the file gives, for a cache key. The file counts by its bytes, not its path."""
        from unlearnlab.data.tables.formats import reader_revision

        revision = reader_revision(self)
        own = self.keyed(mode="json", exclude={"path", "test_path"}) | ({"reader": revision} if revision > 1 else {})
        return own | ({"test_reader": reader_revision(test)} if (test := self.of_test_file) else {})

    @field_validator("bins")
    @classmethod
    def _edges_rise(cls, bins: int | tuple[float, ...] | None) -> int | tuple[float, ...] | None:
        if isinstance(bins, tuple) and (list(bins) != sorted(set(bins)) or not 0 < len(bins) < 1_000):
            raise ValueError("give a number of classes, or 1 to 999 edges that rise, as in [18, 65]")
        return bins

    @field_validator("identity_pattern")
    @classmethod
    def _has_one_group(cls, pattern: str | None) -> str | None:
        try:
            groups = re.compile(pattern or "").groups
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression ({error}); correct it") from None
        if groups > 1:
            raise ValueError(f"it has {groups} groups; keep the one around the person, and write others as (?:...)")
        return pattern or None

    @model_validator(mode="after")
    def _pattern_has_a_column(self) -> Self:
        if self.identity_pattern and not self.identity:
            raise ValueError("data.identity_pattern needs data.identity; name the column of ids")
        return self

    @model_validator(mode="after")
    def _a_number_is_binned_or_predicted(self) -> Self:
        if self.bins and self.task == "regression":
            raise ValueError("data.bins makes classes of the label, and a regression predicts it as it is; remove one")
        return self

    @field_validator("columns")
    @classmethod
    def _names_differ(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name, count in Counter(map(str.strip, names or ())).items():
            if name and count > 1:
                raise ValueError(f"more than one column is named {name!r}; give each its own name")
        return names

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
