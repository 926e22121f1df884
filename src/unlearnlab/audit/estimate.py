"""The one form in which the audit reports a number."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["row", "identity"]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. `low` and `high` are None where no honest interval exists."""

    attack: str
    level: Level
    metric: str
    value: float
    low: float | None = None
    high: float | None = None
