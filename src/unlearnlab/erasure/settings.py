"""The keys of a service file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from unlearnlab._settings import Settings
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.tables.remote import S3Table, SqlTable
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.state import EXACT
from unlearnlab.methods.catalog import AnyMethod, steps_of
from unlearnlab.methods.class_clown import ClassClown
from unlearnlab.methods.custom import Custom
from unlearnlab.methods.gradients import NO_INPUT_GRADIENT
from unlearnlab.methods.retrain import Retrain
from unlearnlab.models.external import AnyModel, ExternalModel
from unlearnlab.models.settings import Mlp, Model
from unlearnlab.synthesis.settings import SyntheticData

Data = Annotated[SyntheticData | TableData | S3Table | SqlTable | ImageData, Field(discriminator="kind")]


class HeldOut(Settings):
    validation: float = Field(0.1, gt=0, lt=0.5, description="Share of identities that recovery is watched on.")
    test: float = Field(0.1, gt=0, lt=0.5, description="Share of identities that the gates are measured on.")


class Recovery(Settings):
    drop: float = Field(0.005, ge=0, le=1, description="Recover when validation accuracy has fallen by more.")
    steps: int = Field(200, ge=1, le=10**9, description="Batches of retained rows in one recovery.")
    lr: float | None = Field(None, gt=0, description="By default the model's. It decays linearly to zero.")
    rounds: int = Field(3, ge=0, le=100, description="The most rounds of recovering and re-checking.")


class Policy(Settings):
    """What `erasure update` may change."""

    method: AnyMethod = Field(ClassClown(), description="For an external model, the default is retrain.")
    min_accuracy: float = Field(0, ge=0, le=1, description="No model is released below this test accuracy.")
    max_drop: float = Field(
        0.05, ge=0, le=1, description="Nor, by an approximate method, this far below the last exact."
    )
    recovery: Recovery = Recovery()
    attacks: int = Field(3, ge=1, le=100, description="Shadow models that calibrate a release's evidence.")
    deadline_days: int = Field(30, ge=0, le=36_500, description="From receiving a request to its due date.")
    warn_days: int = Field(7, ge=0, le=36_500, description="An open request is announced so long before it is due.")
    after_release: list[str] = Field(
        [],
        description="A command and its arguments, run after each release. No shell. The ledger keeps it.",
    )
    require_audit: bool = Field(
        False, description="Hold an approximate release unless `erasure audit` found no leak in its method."
    )

    @property
    def exact(self) -> bool:
        return self.method.kind in EXACT

    @model_validator(mode="after")
    def _held_out_rows_stay_unseen(self) -> Self:
        steps = steps_of(self.method)
        if any(isinstance(step, ClassClown) and step.recover_on == "new" for step in steps):
            raise ValueError("method.recover_on: a service trains on no held-out row; use retain, and `erasure add`")
        return self

    @field_validator("method", mode="before")
    @classmethod
    def _a_word_is_a_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    @field_validator("after_release", mode="before")
    @classmethod
    def _is_a_list_of_words(cls, given: Any, info: ValidationInfo) -> Any:
        return command_of(given, info)


def command_of(given: Any, info: ValidationInfo) -> Any:
    """The hook runs in whatever folder a worker has, so a file beside the service file gets its whole path."""
    if isinstance(given, str):
        raise ValueError(
            "give the command and its arguments as a list, as in [systemctl, restart, scorer]; no shell reads it"
        )
    if not (info.context and isinstance(given, list)):
        return given
    folder = info.context["folder"]

    def located(word: Any) -> Any:
        with suppress(OSError):  # any text may be tried, such as one too long for a name
            if isinstance(word, str) and set(word) & set("./") and (folder / word).is_file():
                return str((folder / word).absolute())
        return word

    return list(map(located, given))


class Service(Policy):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$", description="Also the model's name in MLflow.")
    data: Data
    model: AnyModel = Mlp()
    weights: Path | None = Field(
        None, description="Adopt these weights (.safetensors or .pt, or an external model's folder), and do not train."
    )
    encoder: Path | None = Field(None, description="How the adopted model's inputs are made, as `export` writes it.")
    held_out_path: Path | None = Field(None, description="A table of people whom an adopted model never saw.")
    split: HeldOut = HeldOut()
    seed: int = Field(0, ge=0)

    @property
    def policy(self) -> dict[str, Any]:
        return self.keyed(mode="json", include=set(Policy.model_fields))

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        """Kinds may be left out as in a study, and an adopted model's files may stand under `model`."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        data = given.get("data")
        if re.search(
            r"://[^/]*@", str(data.get("path") if isinstance(data, dict) else data)
        ):  # a later error would quote it
            raise ValueError(
                "data: an address may hold no password; a database goes in data.url, and S3's keys in AWS's variables"
            )
        if isinstance(data, dict):
            given["data"] = data | {"kind": _kind_of(data)}
        if isinstance(model := given.get("model"), dict):
            given["model"] = model = {
                "kind": "custom" if "factory" in model else "external" if "code" in model else "mlp"
            } | model
            if model["kind"] == "external":
                given.setdefault("method", Retrain())
            given |= {key: model.pop(key) for key in ("weights", "encoder") if key in model}
        return given

    @field_validator("data", "weights", "encoder", "held_out_path")
    @classmethod
    def _relative_to_the_file(cls, value: Any, info: ValidationInfo) -> Any:
        if not info.context or value is None:
            return value
        if isinstance(value, Path):
            return info.context["folder"] / value.expanduser()
        paths = {key: path.expanduser() for key, path in value if isinstance(path, Path)}
        return value.model_copy(update={key: info.context["folder"] / path for key, path in paths.items()})

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if isinstance(self.model, ExternalModel):
            self._check_external(self.model)
        else:
            self._check_built_in(self.model)
        if isinstance(self.data, TableData) and not self.data.identity:
            raise ValueError("data.identity: requests name people; give the column that says whose row it is")
        if self.encoder and not self.weights:
            raise ValueError("encoder: it belongs to an adopted model; give its weights too, or remove the key")
        if self.held_out_path and not isinstance(self.data, TableData):
            raise ValueError("held_out_path: it is for tables; for images use data.test_path")
        return self

    def _check_built_in(self, model: Model) -> None:
        if isinstance(self.data, TableData) and not self.data.label:
            raise ValueError("data.label: this key is required; add it")
        if isinstance(self.data, TableData) and self.data.task == "regression":
            raise ValueError("data.task: a service's gates measure accuracy, so it needs classes; use data.bins")
        if model.kind in ("cnn", "resnet18") and not isinstance(self.data, ImageData):
            raise ValueError(
                f"model.kind: {model.kind} slides filters over images, and this data is a table; use kind: mlp"
            )
        if self.method.moves_inputs and model.kind == "custom" and model.inputs == "tokens":
            raise ValueError(f"method: {self.method.kind} {NO_INPUT_GRADIENT}")
        if model.private:
            raise ValueError(
                "model.private: a service fits its encoder on everyone, keeps the seed of its noise and releases many "
                "models, so DP-SGD's promise would not hold; remove it"
            )

    def _check_external(self, model: ExternalModel) -> None:
        if isinstance(self.data, ImageData):
            raise ValueError(
                "data.kind: an external model's service takes a table; put each image's bytes in a column of Parquet"
            )
        if self.encoder:
            raise ValueError("encoder: an external model gets its rows as they are; remove the key")
        if self.recovery != Recovery():
            raise ValueError("recovery: only your method can train an external model further; remove the key")
        for step in steps_of(self.method):
            if not isinstance(step, Custom | Retrain):
                raise ValueError(
                    f"method: {step.kind} needs a built-in model's weights; for an external model use retrain, or "
                    'write it as {kind: custom, function: "job.py:unlearn"}'
                )
            if isinstance(step, Retrain) and step.content() != Retrain().content():
                raise ValueError("method: retrain calls train with model.params, and has no settings here; remove them")
        for key, code in (("model", model), *(("method", step) for step in steps_of(self.method))):
            if isinstance(code, ExternalModel | Custom) and code.outputs:
                raise ValueError(
                    f"{key}.outputs: no purge could reach what your code writes there; remove the key, and write "
                    "in the model's folder or the working folder"
                )


def _kind_of(data: dict[str, Any]) -> Any:
    kind = data.get("kind", "sql" if {"url", "query"} & data.keys() else "table" if "path" in data else "synthetic")
    return "s3" if kind == "table" and str(data.get("path")).startswith("s3://") else kind
