"""The settings of an attribute, and the latent Gaussian columns behind it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from unlearnlab._settings import Settings

MAX_LATENT_COLUMNS = 256
RESERVED_NAMES = ("identity", "temperature", "label")

Location = Annotated[float, Field(ge=-1e6, le=1e6)]
Name = Annotated[str, Field(min_length=1)]


class Favored(Settings):
    """A categorical value that one class prefers."""

    label: int = Field(ge=0, description="The class, counted from 0.")
    value: Name = Field(description="The value's name. Unnamed values are called `v0`, `v1` and so on.")
    strength: float = Field(
        1.5,
        gt=0,
        le=100,
        description="The mean of that value's latent column in that class, where all other means are 0. A row takes "
        "the value whose column is largest.",
    )


class Attribute(Settings):
    """One column of the table, or `count` columns that are alike."""

    name: Name | None = Field(
        None,
        description="The column's name. With a `count`, the columns are `NAME_0`, `NAME_1` and so on. Left out, they "
        "are `x0`, `x1` and so on, by position.",
    )
    kind: Literal["continuous", "ordinal", "categorical"] = Field(
        "continuous",
        description="`continuous` is a real number, `ordinal` the number of a bin, and `categorical` one of several "
        "names.",
    )
    role: Literal["fixed", "stable", "standard"] = Field(
        "standard",
        description="How it varies among one person's rows: `fixed` is constant, `stable` stays near the first row, "
        "and `standard` is drawn anew.",
    )
    count: int = Field(1, ge=1, le=MAX_LATENT_COLUMNS, description="How many such attributes to make.")
    center: Location | tuple[Location, ...] | None = Field(
        None,
        description="Added to the fitted means: one number, or one for each class. It does not apply to a "
        "`categorical` attribute.",
    )
    bins: int | None = Field(
        None,
        ge=2,
        le=1000,
        description="For an `ordinal` attribute: the number of bins, which hold equal shares of the rows.",
    )
    values: Annotated[int, Field(ge=2, le=MAX_LATENT_COLUMNS)] | tuple[Name, ...] | None = Field(
        None, description="For a `categorical` attribute: the number of values, or their names."
    )
    favored: tuple[Favored, ...] = Field(
        (), description="For a `categorical` attribute: the value that a class prefers, at most one for each class."
    )

    @property
    def value_names(self) -> tuple[str, ...]:
        """A categorical attribute's values; empty for the other kinds."""
        if isinstance(self.values, int):
            return tuple(f"v{index}" for index in range(self.values))
        return self.values or ()

    @property
    def latent_names(self) -> tuple[str, ...]:
        """The latent columns of an attribute that `expand` has named."""
        return tuple(f"{self.name}={value}" for value in self.value_names) or (str(self.name),)

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        for key, kind in (("bins", "ordinal"), ("values", "categorical")):
            if self.kind == kind and getattr(self, key) is None:
                raise ValueError(f"kind {kind} needs {key}; add, for example, {key}: 3")
            if self.kind != kind and getattr(self, key) is not None:
                raise ValueError(f"{key} does not apply to kind {self.kind}; remove it or set kind: {kind}")
        if self.favored and self.kind != "categorical":
            raise ValueError(f"favored does not apply to kind {self.kind}; use a center per class instead")
        if self.center is not None and self.kind == "categorical":
            raise ValueError("center does not apply to kind categorical; use favored to prefer a value")
        return self

    @model_validator(mode="after")
    def _values_are_usable(self) -> Self:
        names = self.value_names
        if self.kind == "categorical" and (len(names) < 2 or repeated(names)):
            raise ValueError(f"values is {list(names)}; list at least two names, each once")
        for favored in self.favored:
            if favored.value not in names:
                raise ValueError(f"favored value {favored.value!r} is unknown; use one of {', '.join(names)}")
        if labels := repeated(str(favored.label) for favored in self.favored):
            raise ValueError(f"favored lists class {labels[0]} twice; keep one value per class")
        return self


def repeated(names: Iterable[str]) -> list[str]:
    """The names that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def expand(attributes: Sequence[Attribute]) -> tuple[Attribute, ...]:
    """One named attribute, with a count of 1, per column of the table."""
    columns: list[Attribute] = []
    for attribute in attributes:
        for index in range(attribute.count):
            if attribute.name is None:
                name = f"x{len(columns)}"
            else:
                name = attribute.name if attribute.count == 1 else f"{attribute.name}_{index}"
            columns.append(attribute.model_copy(update={"name": name, "count": 1}))
    return tuple(columns)


def latent_slices(columns: Sequence[Attribute]) -> list[tuple[Attribute, slice]]:
    """Each expanded attribute with its place among the latent columns."""
    places = []
    start = 0
    for column in columns:
        places.append((column, slice(start, start + len(column.latent_names))))
        start += len(column.latent_names)
    return places


def check_width(attributes: Sequence[Attribute]) -> None:
    """Counted before they are expanded, since a short list can stand for millions of columns."""
    width = sum(each.count * (len(each.value_names) or 1) for each in attributes)
    if not 1 <= width <= MAX_LATENT_COLUMNS:
        raise ValueError(
            f"attributes make {width:,} latent columns (a categorical one makes one per value); "
            f"use between 1 and {MAX_LATENT_COLUMNS}"
        )


def check_columns(columns: Sequence[Attribute], classes: int) -> None:
    """Refuse expanded attributes that share a name, or name classes that do not exist."""
    latent = [name for column in columns for name in column.latent_names]
    names = [str(column.name).casefold() for column in columns]  # SQL ignores case
    if clashes := repeated([*names, *RESERVED_NAMES]) or repeated(latent):
        raise ValueError(
            f"the column name {clashes[0]!r} is used twice; rename the attribute (case is ignored, unnamed "
            f"attributes take x0, x1, ..., and {', '.join(RESERVED_NAMES)} are reserved)"
        )
    for column in columns:
        if isinstance(column.center, tuple) and len(column.center) != classes:
            raise ValueError(
                f"{column.name} has {len(column.center)} centers for {classes} classes; "
                "give one number, or one per class"
            )
        if any(favored.label >= classes for favored in column.favored):
            raise ValueError(f"{column.name} is favored in an unknown class; use labels 0 to {classes - 1}")
