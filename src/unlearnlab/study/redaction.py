"""The `redaction` key of a study: the experiments of Felps et al. (2020) on chosen points of Full."""

from typing import Literal

from pydantic import Field

from unlearnlab._settings import Settings
from unlearnlab.methods.redactor import Redacting


class Redaction(Settings):
    points: int = Field(200, ge=1, le=100_000, description="Training points to redact, taken evenly from the classes.")
    choose: Literal["random", "vulnerable"] = Field(
        "random", description="Among the points that the attack detects: any, or those that it is surest of."
    )
    sequence: bool = Field(False, description="Redact them all from one model, and not each from its own copy of Full.")
    attacks: int = Field(0, ge=0, le=1_000, description="Independent attack models that judge the result.")
    remove: bool = Field(False, description="Also train a Remove model, without the points' identities.")
    test_rows: int | None = Field(None, ge=1, description="Track accuracy on this many test rows, and not on all.")
    method: Redacting = Field(Redacting(), description="The settings of class_clown.")
