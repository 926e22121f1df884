"""The keys of a service file."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from unlearnlab._settings import Settings
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.tables.remote import S3Table, SqlTable
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.common_keys import DEADLINE_DAYS, WARN_DAYS, AfterRelease, DeadlineDays, Name, WarnDays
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
    """The people on whom a service does not train, so that it can measure its models."""

    validation: float = Field(
        0.1, gt=0, lt=0.5, description="The share of people whose accuracy decides whether a model needs recovery."
    )
    test: float = Field(
        0.1, gt=0, lt=0.5, description="The share of people on whom `min_accuracy` and `max_drop` are measured."
    )


class Recovery(Settings):
    """Further training on retained rows, when an approximate method has cost a built-in model accuracy."""

    drop: float = Field(
        0.005,
        ge=0,
        le=1,
        description="Recover when validation accuracy is more than this below the last exact model's, or is below "
        "`min_accuracy`.",
    )
    steps: int = Field(200, ge=1, le=10**9, description="Batches of retained rows in one recovery.")
    lr: float | None = Field(
        None, gt=0, description="The learning rate, which falls linearly to zero. Without it, the model's is used."
    )
    rounds: int = Field(
        3,
        ge=0,
        le=100,
        description="The most rounds in one release. Each recovers if it must, and then unlearns again anyone in "
        "quarantine whom the stopping attack detects.",
    )


class Policy(Settings):
    """The keys of a service that `erasure update` may change."""

    method: AnyMethod = Field(
        ClassClown(),
        description="What `erasure process` does to the model. `retrain` and `sisa` erase people exactly, and any "
        "other method only suppresses them. An external model's service that names none uses `retrain`.",
    )
    min_accuracy: float = Field(
        0, ge=0, le=1, description="No model is released whose test accuracy, or external utility, is below this."
    )
    max_drop: float = Field(
        0.05,
        ge=0,
        le=1,
        description="An approximate release is held if its test accuracy is more than this below the last exact "
        "model's.",
    )
    recovery: Recovery = Field(Recovery(), description="How accuracy is won back after an approximate method.")
    attacks: int = Field(
        3,
        ge=1,
        le=100,
        description="Shadow models that calibrate a release's evidence, besides that of the stopping attack. Each "
        "trains on half of the people, at the first approximate release after an exact one.",
    )
    deadline_days: DeadlineDays = DEADLINE_DAYS
    warn_days: WarnDays = WARN_DAYS
    after_release: AfterRelease = Field([])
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


class Service(Policy):
    """An erasure service that holds data and a model, takes people out of both, and serves the model from MLflow."""

    name: Name
    data: Data = Field(description="The rows, of which the service keeps a copy. A table needs `identity`.")
    model: AnyModel = Field(Mlp(), description="What is trained and served. Built-in models compute on the CPU.")
    weights: Path | None = Field(
        None,
        description="A trained model to adopt as the first release: a `state_dict` in `.safetensors` or `.pt`, or an "
        "external model's folder. It may also stand under `model`.",
    )
    encoder: Path | None = Field(
        None,
        description="How rows become the inputs of the adopted `weights`, in a file like the `encoder.json` that "
        "`erasure export` writes. It may also stand under `model`.",
    )
    held_out_path: Path | None = Field(
        None,
        description="A table of people whom an adopted model never saw. Half of them become the validation set, and "
        "half the test set.",
    )
    split: HeldOut = Field(HeldOut(), description="The shares of people who are held out of training.")
    seed: int = Field(0, ge=0, description="Seeds who is held out, every training, and synthetic data.")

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
        address = data.get("path") if isinstance(data, dict) else data
        if re.search(r"://[^/]*@", str(address)):  # checked first, since a later error would quote it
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
