"""The ground truth of a synthetic data set: what was asked for, and what was reached."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnlab._errors import InputError

FORMAT_VERSION = 1

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class ConstraintResult:
    """How far one constrained number was met: a mean (one column) or a covariance (two)."""

    label: int
    columns: tuple[str, ...]
    wanted: float
    reached: float
    met: bool


@dataclass(frozen=True, eq=False)
class Truth:
    """The fitted Gaussians, over the latent columns named in `columns`.

    `bayes_accuracy` is the best possible accuracy on independent rows of these Gaussians, mixed by `priors`,
    for a classifier that sees the latent columns. It ignores identities and what binning loses. It is a
    Monte Carlo estimate, with standard error `bayes_accuracy_error`, from draws that the fit never used.
    """

    columns: tuple[str, ...]
    priors: Floats  # [classes]
    means: Floats  # [classes, columns]
    covariances: Floats  # [classes, columns, columns]
    kl: Floats  # [classes, classes], as reached; [p][q] is KL(p‖q)
    kl_target: Floats | None  # None where the target was an accuracy
    kl_error: float | None  # the worst pair's relative miss
    bayes_accuracy: float
    bayes_accuracy_error: float
    bayes_accuracy_target: float | None
    ordinal_edges: dict[str, Floats]  # per attribute, [bins - 1]
    category_shares: dict[str, Floats]  # per attribute, [classes, values], by Monte Carlo
    constraints: tuple[ConstraintResult, ...]
    notes: tuple[str, ...]  # a sentence for each thing that was not met

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Truth) and self.to_json() == other.to_json()

    def to_json(self) -> str:
        """JSON from which `from_json` restores every number exactly."""
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        return json.dumps(content, indent=1, allow_nan=False, default=np.ndarray.tolist) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Truth":
        """Read what `to_json` wrote."""
        try:
            content = json.loads(text)
            if (version := content.pop("format_version")) != FORMAT_VERSION:
                raise ValueError(f"its format is {version}, and this release reads {FORMAT_VERSION}")
            return cls(**{key: _restore(key, value) for key, value in content.items()})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"the truth cannot be read ({error}); generate the data again") from error


def _restore(key: str, value: Any) -> Any:
    if key == "constraints":
        return tuple(ConstraintResult(**{**each, "columns": tuple(each["columns"])}) for each in value)
    if key in ("columns", "notes"):
        return tuple(value)
    if isinstance(value, dict):
        return {name: np.array(each, dtype=float) for name, each in value.items()}
    return np.array(value, dtype=float) if isinstance(value, list) else value
