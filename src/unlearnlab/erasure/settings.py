"""The keys of a service file."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from unlearnlab._settings import Settings
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.state import EXACT
from unlearnlab.methods.catalog import AnyMethod, steps_of
from unlearnlab.methods.class_clown import ClassClown
from unlearnlab.methods.gradients import NO_INPUT_GRADIENT
from unlearnlab.models.settings import Mlp, Model
from unlearnlab.synthesis.settings import SyntheticData

Data = Annotated[SyntheticData | TableData | ImageData, Field(discriminator="kind")]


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

    method: AnyMethod = ClassClown()
    min_accuracy: float = Field(0, ge=0, le=1, description="No model is released below this test accuracy.")
    max_drop: float = Field(
        0.05, ge=0, le=1, description="Nor, by an approximate method, this far below the last exact."
    )
    recovery: Recovery = Recovery()
    attacks: int = Field(3, ge=1, le=100, description="Shadow models that calibrate a release's evidence.")
    deadline_days: int = Field(30, ge=0, le=36_500, description="From receiving a request to its due date.")
    warn_days: int = Field(7, ge=0, le=36_500, description="An open request is announced so long before it is due.")
    after_release: list[str] = Field([], description="A command and its arguments, run after each release. No shell.")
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
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$", description="Also the model's name in MLflow.")
    data: Data
    model: Model = Mlp()
    weights: Path | None = Field(None, description="Adopt these weights (.safetensors or .pt), and do not train.")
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
        if isinstance(data := given.get("data"), dict):
            given["data"] = {"kind": "table" if "path" in data else "synthetic"} | data
        if isinstance(model := given.get("model"), dict):
            given["model"] = model = {"kind": "custom" if "factory" in model else "mlp"} | model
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
        if isinstance(self.data, TableData) and not self.data.label:
            raise ValueError("data.label: this key is required; add it")
        if isinstance(self.data, TableData) and self.data.task == "regression":
            raise ValueError("data.task: a service's gates measure accuracy, so it needs classes; use data.bins")
        if isinstance(self.data, TableData) and not self.data.identity:
            raise ValueError("data.identity: requests name people; give the column that says whose row it is")
        if self.model.kind in ("cnn", "resnet18") and not isinstance(self.data, ImageData):
            raise ValueError(
                f"model.kind: {self.model.kind} slides filters over images, and this data is a table; use kind: mlp"
            )
        if self.method.moves_inputs and self.model.kind == "custom" and self.model.inputs == "tokens":
            raise ValueError(f"method: {self.method.kind} {NO_INPUT_GRADIENT}")
        if self.model.private:
            raise ValueError(
                "model.private: a service fits its encoder on everyone, keeps the seed of its noise and releases many "
                "models, so DP-SGD's promise would not hold; remove it"
            )
        if self.encoder and not self.weights:
            raise ValueError("encoder: it belongs to an adopted model; give its weights too, or remove the key")
        if self.held_out_path and not isinstance(self.data, TableData):
            raise ValueError("held_out_path: it is for tables; for images use data.test_path")
        return self
