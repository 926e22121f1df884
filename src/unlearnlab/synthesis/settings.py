"""Everything that a user can say about a synthetic data set."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from unlearnlab._settings import Settings
from unlearnlab.synthesis.attributes import Attribute, check_columns, check_width, expand
from unlearnlab.synthesis.constraints import Constraints, check_entries

MIN_KL = 1e-4
MAX_KL = 1e5
MAX_COVARIANCE_ENTRIES = 1_000_000
MAX_ROWS = 10**10
MAX_LEVELS = 1_000
POPULATION_KEYS = ("identities", "identities_per_class", "rows_per_class")

Count = Annotated[int, Field(ge=1, le=10**9)]


class TemperatureLevel(Settings):
    """A group of people whose labels are equally changeable from row to row."""

    temperature: float = Field(
        ge=1e-6,
        le=1e6,
        description="How much a person's label changes from row to row. Near 0 they keep one class, and at 5 their "
        "labels are almost random.",
    )
    count: Count = Field(description="The number of people at this temperature.")


@dataclass(frozen=True)
class Group:
    """Consecutive identities that are drawn alike: at one temperature, or else all of one class."""

    count: int
    temperature: float = float("nan")
    label: int = -1


class SyntheticData(Settings):
    """People drawn from one Gaussian per class. The defaults are the data of Gianusso (2025), section 5."""

    kind: Literal["synthetic"] = Field("synthetic", description="Selects generated data.")
    classes: int = Field(3, ge=2, le=100, description="The number of classes.")
    kl: float | tuple[tuple[float, ...], ...] | None = Field(
        20.8,
        description="How far apart the classes lie, as a KL divergence in nats: one number for every pair, or a "
        "matrix in which `[p][q]` is KL(p‖q).",
    )
    bayes_accuracy: float | None = Field(
        None,
        gt=0,
        le=0.999,
        description="In place of `kl`: the best accuracy that any classifier could reach on rows of the fitted "
        "Gaussians.",
    )
    covariance: Literal["free", "shared"] = Field(
        "free", description="`free` gives each class a covariance matrix of its own, and `shared` gives one to all."
    )
    priors: tuple[Annotated[float, Field(gt=0, le=1e12)], ...] | None = Field(
        None,
        description="A positive weight for each class, scaled to sum to 1. Left out, the classes are equally likely.",
    )
    attributes: tuple[Attribute, ...] = Field(
        (Attribute(role="fixed", count=2), Attribute(role="stable", count=2), Attribute(count=2)),
        description="The table's columns, in order.",
    )
    constraints: Constraints = Field(
        Constraints(), description="Means and covariances that the fitted Gaussians should have."
    )
    identities: tuple[TemperatureLevel, ...] | None = Field(
        (
            TemperatureLevel(temperature=0.01, count=10),
            TemperatureLevel(temperature=1, count=20),
            TemperatureLevel(temperature=5, count=10),
        ),
        description="How many people to draw at each temperature.",
    )
    identities_per_class: Count | tuple[Count, ...] | None = Field(
        None,
        description="In place of `identities`: people who keep one class in all their rows. Give one count, or one "
        "for each class.",
    )
    rows_per_class: Count | tuple[Count, ...] | None = Field(
        None,
        description="In place of `identities`: independent rows, each a person of its own. Give one count, or one "
        "for each class.",
    )
    rows_per_identity: Count | tuple[Count, Count] = Field(
        200, description="Each person's number of rows, or `[fewest, most]` to draw it uniformly for each."
    )
    variance_ratio: float = Field(
        100.0,
        ge=1e-6,
        le=1e12,
        description="Within one person, a `stable` attribute's variance is the absolute value in their first row "
        "over this.",
    )
    fixed_dataset: bool = Field(
        True, description="Whether all seeds of a study use the same data set. If not, each draws its own."
    )

    @property
    def columns(self) -> tuple[Attribute, ...]:
        """One named attribute per column of the table."""
        return expand(self.attributes)

    @property
    def latent_names(self) -> tuple[str, ...]:
        """The Gaussians' dimensions, in order."""
        return tuple(name for column in self.columns for name in column.latent_names)

    @property
    def row_range(self) -> tuple[int, int]:
        """The fewest and the most rows that an identity can have."""
        rows = self.rows_per_identity
        return (rows, rows) if isinstance(rows, int) else rows

    @property
    def most_rows(self) -> int:
        return self.row_range[1] * sum(group.count for group in self.groups())

    @property
    def row_bytes(self) -> int:
        """The most that a row's attributes take in Arrow."""
        return sum(max((4 + len(name.encode()) for name in each.value_names), default=8) for each in self.columns)

    def groups(self) -> tuple[Group, ...]:
        """The identities, in id order."""
        counts = self.identities_per_class or self.rows_per_class
        if counts is None:
            return tuple(Group(level.count, level.temperature) for level in self.identities or ())
        each = (counts,) * self.classes if isinstance(counts, int) else counts
        return tuple(Group(count, label=label) for label, count in enumerate(each))

    def temperatures(self) -> NDArray[np.float64]:
        """Each identity's temperature, in id order; NaN for identities that keep their class."""
        groups = self.groups()
        return np.repeat([group.temperature for group in groups], [group.count for group in groups])

    def class_priors(self) -> tuple[float, ...]:
        """The classes' weights in the mixture: `priors`, or the proportions of the counts per class."""
        counts = [group.count for group in self.groups() if group.label >= 0]
        weights = self.priors or counts or [1] * self.classes
        return tuple(weight / sum(weights) for weight in weights)

    def fit_settings(self) -> dict[str, Any]:
        """All that the fit reads, as JSON values. Roles, identities and rows are not among them."""
        keys = {"classes", "kl", "bayes_accuracy", "covariance", "constraints"}
        return {
            **self.model_dump(mode="json", include=keys),
            "priors": list(self.class_priors()),
            "attributes": [column.model_dump(mode="json", exclude={"role"}) for column in self.columns],
        }

    @model_validator(mode="before")
    @classmethod
    def _alternatives_replace_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        implied: dict[str, int | None] = {}
        if given.get("bayes_accuracy") is not None:
            implied["kl"] = None
        if given.get("identities_per_class") is not None:
            implied["identities"] = None
        if given.get("rows_per_class") is not None:
            implied.update(identities=None, rows_per_identity=1)
        return {**implied, **given}

    @model_validator(mode="after")
    def _one_population(self) -> Self:
        given = [key for key in POPULATION_KEYS if getattr(self, key)]
        if len(given) != 1:
            found = f"{' and '.join(given)} are given together" if given else "there are no identities"
            raise ValueError(f"{found}; give one of {', '.join(POPULATION_KEYS)} (null unsets a key)")
        for key in ("priors", "identities_per_class", "rows_per_class"):
            if isinstance(value := getattr(self, key), tuple) and len(value) != self.classes:
                raise ValueError(f"{key} has {len(value)} entries for {self.classes} classes; give one each")
        if (levels := len(self.identities or ())) > MAX_LEVELS:
            raise ValueError(f"identities lists {levels:,} temperatures; use at most {MAX_LEVELS:,}")
        if self.priors and not self.identities:
            raise ValueError(f"{given[0]} sets the class sizes; remove priors and give it a count per class")
        return self

    @model_validator(mode="after")
    def _rows_are_possible(self) -> Self:
        fewest, most = self.row_range
        if fewest > most:
            raise ValueError(f"rows_per_identity runs backwards; write [{most}, {fewest}]")
        if self.rows_per_class and most != 1:
            raise ValueError(
                "rows_per_class makes each row its own identity; remove rows_per_identity, or use identities_per_class"
            )
        if self.most_rows > MAX_ROWS:
            raise ValueError(f"this makes up to {self.most_rows:,} rows; use fewer, at most {MAX_ROWS:,}")
        return self

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.kl is None) == (self.bayes_accuracy is None):
            raise ValueError("give either kl or bayes_accuracy as the target (null unsets a key)")
        if self.kl is not None:
            _check_kl(self.kl, self.classes, self.covariance)
        chance = max(self.class_priors())
        if self.bayes_accuracy is not None and self.bayes_accuracy <= chance:
            raise ValueError(
                f"bayes_accuracy is {self.bayes_accuracy:g}, but always guessing the largest class scores "
                f"{chance:.4g}; ask for more than that"
            )
        return self

    @model_validator(mode="after")
    def _columns_are_usable(self) -> Self:
        check_width(self.attributes)
        check_columns(self.columns, self.classes)
        check_entries(self.constraints.entries(self.classes), self.columns, self.classes)
        if (size := self.classes * len(self.latent_names) ** 2) > MAX_COVARIANCE_ENTRIES:
            raise ValueError(
                f"classes × latent columns² is {size:,}, over the limit of {MAX_COVARIANCE_ENTRIES:,}; "
                "use fewer classes or attributes"
            )
        if self.covariance == "shared" and any(c.label is not None for c in self.constraints.covariances):
            raise ValueError("a shared covariance cannot be constrained in one class; remove the label")
        return self


def _check_kl(kl: float | tuple[tuple[float, ...], ...], classes: int, covariance: str) -> None:
    if isinstance(kl, tuple) and [len(row) for row in kl] != [classes] * classes:
        raise ValueError(f"kl is not a {classes} × {classes} matrix; give a row and a column per class")
    matrix = np.array(kl) if isinstance(kl, tuple) else kl * (1 - np.eye(classes))
    if matrix.diagonal().any():
        raise ValueError("a class does not diverge from itself; put 0 on the diagonal of kl")
    for value in matrix[~np.eye(classes, dtype=bool)]:
        if not MIN_KL <= value <= MAX_KL:
            raise ValueError(f"kl of {value:g} is out of range; use {MIN_KL:g} to {MAX_KL:g} between classes")
    if covariance == "shared" and not np.array_equal(matrix, matrix.T):
        raise ValueError("a shared covariance makes KL symmetric; use a symmetric kl, or covariance: free")
