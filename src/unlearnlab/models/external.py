"""`model: {kind: external}`: a model that the user's own code trains and scores. To us it is a folder of files."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, ValidationInfo

from unlearnlab._errors import InputError
from unlearnlab.models.code import beside_study, fingerprint, load
from unlearnlab.models.files import OwnCode
from unlearnlab.models.looped import seeded
from unlearnlab.models.settings import Cnn, CustomModel, Mlp, ResNet18

# What each function takes before its params.
ARGUMENTS = {
    "train": ("rows", "folder", "seed"),
    "score": ("folder", "rows"),
    "utility": ("folder", "rows"),
    "relearn": ("folder", "retain", "seed"),
    "nearby": ("rows", "seed"),
}
REQUIRED = ("train", "score")


class WrongResultError(Exception):
    """One of the user's functions gave something else than it should. The message says what, and the fix."""


def _located(source: str, info: ValidationInfo) -> str:
    if ".py:" in source or not (source.endswith(".py") or all(map(str.isidentifier, source.split(".")))):
        raise ValueError(f"{source!r} names no file or module; write job.py, which defines train and score")
    return beside_study(source, info)


class ExternalModel(OwnCode):
    """A model that your own code trains and scores, in any library. It is stored as a folder of files."""

    revision: ClassVar[int | None] = None
    movable: ClassVar[bool] = False  # as `code.load` means it

    kind: Literal["external"] = "external"
    code: Annotated[str, AfterValidator(_located)] = Field(
        description="A file such as `job.py`, or an installed module. It defines `train(rows, folder, seed)` and "
        "`score(folder, rows)`."
    )
    keep: Literal["models", "scores"] = Field(
        "models",
        description="`models` stores each model's files. `scores` stores only its answers, so a new method or attack "
        "trains it again.",
    )
    check_rows: int = Field(
        100, ge=0, description="Before the long work, each function is tried on about so many rows. 0 skips that check."
    )

    def content(self) -> dict[str, Any]:
        """What its models depend on."""
        return self.keyed(exclude={"check_rows"}) | {"code": fingerprint(f"{self.code}:train")} | self.by_bytes()

    def function(self, name: str) -> Callable[..., Any] | None:
        """A file is run anew for each call, so that one model cannot reach another through its global variables."""
        try:
            return load(f"{self.code}:{name}", self.movable)
        except InputError:
            if name in REQUIRED:
                raise
            return None

    def call(self, function: Callable[..., Any] | None, *arguments: object, seed: int = 0) -> Any:
        assert function
        with seeded(seed, everything=True):
            return function(*arguments, **self.arguments())

    def train(self, rows: pa.Table, folder: Path, seed: int) -> None:
        self.call(self.function("train"), rows, folder, seed_for_code(seed), seed=seed)
        if not any(each.is_file() for each in folder.rglob("*")):
            raise WrongResultError("train left its folder empty; save the model there, for score to read")

    def scores(self, folder: Path, rows: pa.Table) -> NDArray[np.float64]:
        return one_for_each("score", self.call(self.function("score"), folder, rows), len(rows))

    def utilities(self, folder: Path, rows: pa.Table) -> NDArray[np.float64] | None:
        """None if the code has no function for them."""
        function = self.function("utility")
        return one_for_each("utility", self.call(function, folder, rows), len(rows)) if function else None


AnyModel = Annotated[Mlp | Cnn | ResNet18 | CustomModel | ExternalModel, Field(discriminator="kind")]


def seed_for_code(seed: int) -> int:
    """Many libraries take no seed above 2³¹ − 1."""
    return seed % 2**31


def one_for_each(name: str, result: Any, rows: int) -> NDArray[np.float64]:
    try:
        values = np.asarray(result.detach().cpu().double() if hasattr(result, "detach") else result, np.float64)
    except (TypeError, ValueError):
        values = None
    if result is None or values is None or values.shape not in ((rows,), (rows, 1)):
        given = f"a {type(result).__name__}" if result is None or values is None else f"shape {list(values.shape)}"
        raise WrongResultError(f"{name} gave {given} for {rows:,} rows; return one number for each row, in their order")
    if bad := int((~np.isfinite(values)).sum()):
        raise WrongResultError(
            f"{name} gave NaN or infinity for {bad:,} of {rows:,} rows; if the model has not diverged, "
            "clip probabilities away from 0 and 1 before their logarithm"
        )
    return values.reshape(rows)
