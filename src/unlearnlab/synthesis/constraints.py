"""The settings of soft constraints on the fitted means and covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from unlearnlab._settings import Settings
from unlearnlab.synthesis.attributes import Attribute, Location, repeated


class MeanConstraint(Settings):
    """A mean that the fitted Gaussians should have."""

    column: str = Field(description="An attribute's name, or `NAME=VALUE` for one value of a categorical attribute.")
    value: Location = Field(description="The wanted mean, with the attribute's `center` included.")
    label: int | None = Field(None, ge=0, description="The class, counted from 0. Left out, it holds for every class.")


class CovarianceConstraint(Settings):
    """A wanted covariance, or a variance if the same column is named twice."""

    columns: tuple[str, str] = Field(
        description="Two attributes' names, with `NAME=VALUE` for one value of a categorical attribute."
    )
    value: float = Field(ge=-1e12, le=1e12, description="The wanted covariance.")
    label: int | None = Field(None, ge=0, description="The class, counted from 0. Left out, it holds for every class.")

    @model_validator(mode="after")
    def _a_variance_is_positive(self) -> Self:
        if self.columns[0] == self.columns[1] and self.value < 1e-12:
            raise ValueError(f"the variance of {self.columns[0]} is {self.value:g}; use at least 1e-12")
        return self


@dataclass(frozen=True)
class Entry:
    """One constrained number: a class's mean (one column) or covariance (two columns)."""

    label: int
    columns: tuple[str, ...]
    value: float

    def __str__(self) -> str:
        names = sorted(set(self.columns))
        kind = "mean" if len(self.columns) == 1 else "variance" if len(names) == 1 else "covariance"
        return f"the {kind} of {' and '.join(names)} in class {self.label}"


class Constraints(Settings):
    """Wanted means and covariances, which the fit trades against `kl` or `bayes_accuracy`."""

    weight: float = Field(
        1.0,
        ge=1e-6,
        le=1e6,
        description="How much the constraints' mean squared miss counts in the fit, where the miss of `kl` counts 1.",
    )
    means: tuple[MeanConstraint, ...] = Field((), description="The wanted means.")
    covariances: tuple[CovarianceConstraint, ...] = Field((), description="The wanted variances and covariances.")

    def entries(self, classes: int) -> tuple[Entry, ...]:
        """Every constrained number, class by class."""
        wanted: list[tuple[int | None, tuple[str, ...], float]] = [
            *((mean.label, (mean.column,), mean.value) for mean in self.means),
            *((pair.label, pair.columns, pair.value) for pair in self.covariances),
        ]
        return tuple(
            Entry(each, columns, value)
            for label, columns, value in wanted
            for each in (range(classes) if label is None else [label])
        )


def check_entries(entries: Sequence[Entry], columns: Sequence[Attribute], classes: int) -> None:
    """Refuse constraints on numbers that do not exist or are set elsewhere."""
    latent = [name for column in columns for name in column.latent_names]
    pinned = {name for column in columns if column.favored for name in column.latent_names}
    for entry in entries:
        if unknown := [name for name in entry.columns if name not in latent]:
            raise ValueError(f"constraints name the column {unknown[0]!r}; use one of {', '.join(latent)}")
        if entry.label >= classes:
            raise ValueError(f"constraints name class {entry.label}; use labels 0 to {classes - 1}")
        if len(entry.columns) == 1 and entry.columns[0] in pinned:
            raise ValueError(f"{entry} is set by favored and by constraints; keep one of them")
    if twice := repeated(map(str, entries)):
        raise ValueError(f"constraints set {twice[0]} twice; keep one value")
