"""What every method is, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from numpy.typing import NDArray
from pydantic import Field, JsonValue, model_validator

from unlearnlab._settings import Settings
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.network import Network
from unlearnlab.models.rows import Index, Rows
from unlearnlab.models.settings import Training


@dataclass(frozen=True)
class Request:
    """The rows that a method may read, and how the models were built and trained."""

    retain: Rows
    forget: Rows
    validation: Rows
    network: Network
    training: Training
    # For a method that stops on an attack, one per model: from logits and labels to confidences, above 0 for "in".
    attacks: Sequence[Callable[[NDArray[Any], Index], NDArray[Any]]] = ()

    def __post_init__(self) -> None:
        """A method's training steps augment images as the model's did."""
        for part in ("retain", "forget", "validation"):
            object.__setattr__(self, part, self.training.as_trained(getattr(self, part)))


class Range(Settings):
    """The values that tuning may give one setting."""

    low: int | float | None = Field(
        None, description="The lower end, included. If both ends are whole numbers, only whole numbers are tried."
    )
    high: int | float | None = Field(None, description="The upper end, included.")
    log: bool = Field(False, description="Whether to search on a logarithmic scale.")
    choices: list[JsonValue] | None = Field(
        None, min_length=1, description="The values to try, in place of `low` and `high`."
    )

    @model_validator(mode="after")
    def _is_searchable(self) -> Self:
        if self.choices is not None and self.low is None and self.high is None:
            return self
        if self.choices is not None or self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give low and a larger high, or else choices")
        if self.log and self.low <= 0:
            raise ValueError("a logarithmic range must start above 0")
        if self.whole and (self.low, self.high) == (0, 1):
            raise ValueError("0 to 1 would try those two values only; write 0.0 and 1.0, or choices: [0, 1]")
        return self

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


def log_range(low: float, high: float) -> Range:
    return Range(low=low, high=high, log=True)


# Every method that takes gradient steps is tuned over the same learning rates, schedules and lengths.
STEPPING = {
    "epochs": log_range(1.0, 100.0),
    "lr": log_range(3e-4, 5e-2),
    "schedule": Range(choices=["constant", "linear"]),
}

Harm = Literal["damage", "cost"]  # a loss of utility, or more work than retraining
Limits = dict[str, Literal["lower", "raise", "set", "change"]]  # settings, and what to do with each


class Method(Settings):
    """What every unlearning method has."""

    citation: ClassVar[str]
    declared: ClassVar[dict[str, Range]] = {}  # what tuning searches, unless the study says otherwise
    gentler: ClassVar[Limits] = {}  # what limits its damage, the surest first
    cheaper: ClassVar[Limits] = {}  # what limits its cost
    retain_only: ClassVar[bool] = False  # whether it never reads a forget row
    version: ClassVar[int] = 1  # raise it when a change alters the method's results

    kind: str
    name: str | None = Field(
        None,
        min_length=1,
        max_length=100,
        description="The method's name in the results. Without one, it is named by its `kind`.",
    )
    ranges: dict[str, Range] = Field(
        {},
        description="For each setting named here, the values that tuning may give it, in place of the method's own "
        "range.",
    )

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        """Change `ensemble` in place."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return self.name or self.kind

    @property
    def stacks(self) -> bool:
        """Whether it takes many models at once. If not, it is given ensembles of one."""
        return True

    @property
    def attacked(self) -> bool:
        """Whether it stops on an attack, which its request must then hold."""
        return False

    @property
    def regresses(self) -> bool:
        """Whether it makes sense for a numeric label."""
        return False

    @property
    def moves_inputs(self) -> bool:
        """Whether it follows a gradient with respect to the inputs, which tokens do not have."""
        return False

    def limits(self, harm: Harm) -> Limits:
        """The settings that a note on this harm names."""
        declared = self.gentler if harm == "damage" else self.cheaper
        return {key: "set" if getattr(self, key) is None else change for key, change in declared.items()}

    def content(self) -> dict[str, Any]:
        """What its results depend on."""
        return self.keyed(mode="json", exclude={"name", "ranges"}) | {"version": self.version}

    def searched(self) -> dict[str, Range]:
        """The ranges for tuning. A setting that the study gives stays fixed, unless it also gives a range."""
        return {key: each for key, each in self.declared.items() if key not in self.model_fields_set} | self.ranges

    def with_settings(self, chosen: dict[str, Any]) -> Self:
        return self.model_validate(self.model_dump() | chosen)
