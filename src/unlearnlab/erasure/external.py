"""An external model as a service stores and serves it.

Its folder has `model.json`, the user's code under `code/` and `files/`, whatever their `train` wrote under `model/`,
and the Arrow schemas of what the served function takes and gives.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.models.external import ExternalModel, WrongResultError, one_for_each

FORMAT = 2  # built-in models have 1, and a version that knows no other says to upgrade
ABOUT = "model.json"
INPUTS = "inputs.arrow"
OUTPUTS = "outputs.arrow"
SAVED = "model"


class StoredCode(ExternalModel):
    """A service's copy of the user's code, which lies in another folder at each release."""

    movable: ClassVar[bool] = True

    @classmethod
    def within(cls, folder: Path, stored: dict[str, Any]) -> "StoredCode":
        """`stored` names the code and its files by their places in the `folder`."""
        model = cls.model_validate(stored)
        paths = {name: str(folder / name) for name in model.files}
        code = str(folder / model.code) if model.code.endswith(".py") else model.code
        placed = model.with_texts(lambda text: paths.get(text, text))
        return placed.model_copy(update={"code": code, "files": list(paths.values())})


@dataclass(frozen=True)
class External:
    folder: Path
    code: StoredCode
    serves: str  # `predict`, or `score` if the code has none
    requirements: list[str]
    reading: dict[str, Any]  # as in `Deployed`, and `typed` if the source declares its columns' types
    inputs: pa.Schema
    outputs: pa.Schema

    @classmethod
    def load(cls, folder: Path) -> "External":
        folder = folder.resolve()
        about = about_of((folder / ABOUT).read_bytes())
        inputs, outputs = (schema_of((folder / name).read_bytes()) for name in (INPUTS, OUTPUTS))
        code = StoredCode.within(folder, about["model"])
        return cls(folder, code, about["serves"], about["requirements"], about["reading"], inputs, outputs)

    def served(self, rows: pa.Table) -> pa.Table:
        """`rows` have the columns of `inputs`."""
        return answer(self.code, self.serves, self.folder / SAVED, rows)


def answer(code: ExternalModel, name: str, folder: Path, rows: pa.Table) -> pa.Table:
    """What the function `name` gives for the `rows`. It gets no seed, so torch is not needed."""
    function = code.function(name)
    assert function
    result = function(folder, rows, **code.arguments())
    if name == "score":
        return pa.table({"score": one_for_each(name, result, len(rows))})
    try:
        table = pa.table(result)
    except (TypeError, ValueError, AttributeError, pa.ArrowException):
        table = None
    if table is None or len(table) != len(rows) or not table.num_columns:
        raise WrongResultError(
            "predict must return an Arrow table, a DataFrame or a dict of columns, with a row for each that it is given"
        )
    return table.select([each for each in table.column_names if not each.startswith("__index_level_")])


def is_external(about: bytes) -> bool:
    return bool(json.loads(about).get("kind") == "external")


def about_of(content: bytes) -> dict[str, Any]:
    about: dict[str, Any] = json.loads(content)
    if about["format"] > FORMAT:
        raise InputError("this model was written by a newer unlearnlab; upgrade")
    return about


def schema_of(content: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(content))


def schema_bytes(schema: pa.Schema) -> bytes:
    return bytes(schema.remove_metadata().serialize())
