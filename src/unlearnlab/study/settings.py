"""The keys of a study file."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from unlearnlab._settings import Settings
from unlearnlab.audit.attack import AuditAttack, Comparison, Design, MembershipAttack, ModelKind, SeedAttack
from unlearnlab.audit.catalog import ATTACKS, AnyAttack, battery
from unlearnlab.audit.judging import CONTROLS
from unlearnlab.audit.loss_mia import LossMia
from unlearnlab.audit.metric_settings import AnyMetric, Asked
from unlearnlab.audit.retained import Retained
from unlearnlab.audit.settings import Audit
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.split import Split
from unlearnlab.data.tables.settings import TableData
from unlearnlab.methods.catalog import AnyMethod
from unlearnlab.methods.finetune import Finetune
from unlearnlab.methods.method import Method
from unlearnlab.methods.neggrad import NegGrad
from unlearnlab.methods.neggrad_plus import NegGradPlus
from unlearnlab.methods.retrain import Retrain
from unlearnlab.models.external import AnyModel, ExternalModel
from unlearnlab.models.settings import Mlp
from unlearnlab.stages.redact import Redaction
from unlearnlab.stages.tune import Tune
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.twin.settings import SUFFIX, TwinData

MAX_SEEDS = 10_000
FIRST_TUNING_SEED = 10**9  # evaluation seeds lie below it
TUNING_GOLDS = 4  # per tuning seed: their mean output is what a trial is compared with

Seed = Annotated[int, Field(ge=0, lt=FIRST_TUNING_SEED)]


class Study(Settings):
    """An experiment: train models with and without some people, unlearn those people, and attack the results."""

    name: str = Field(min_length=1, max_length=200, description="Names the study in the record and in MLflow.")
    description: str = Field("", max_length=5_000, description="A sentence for the report.")
    data: Annotated[SyntheticData | TableData | ImageData | TwinData, Field(discriminator="kind")] = Field(
        description="What the models learn from: synthetic people, a table, images, or a twin of a table."
    )
    split: Split = Field(Split(), description="Whom to forget, and whom to hold out for validation and testing.")
    model: AnyModel = Field(Mlp(), description="The model, and how it is trained.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where the models train. `auto` takes CUDA where there is one."
    )
    methods: list[AnyMethod] = Field(
        [Finetune(), NegGrad(), NegGradPlus()],
        max_length=200,
        description="The unlearning methods to compare. Each is the name of a `kind`, or a `kind` with settings.",
    )
    attacks: list[AnyAttack] = Field(
        [LossMia()],
        max_length=50,
        description="The attacks to run, by name or with settings. Listing one of the audit's attacks makes an audit "
        "with only those that are listed.",
    )
    metrics: list[AnyMetric] = Field(
        [], max_length=100, description="Metrics to measure, besides those that follow from the accuracies."
    )
    groups: list[str] = Field(
        [],
        max_length=20,
        description="Columns of a table, or attributes of synthetic people, whose groups are compared for fairness.",
    )
    audit: Audit | None = Field(
        None,
        description="Attack each person over many models, to reach a verdict. All of the audit's attacks "
        "run, unless `attacks` lists some of them.",
    )
    tune: Tune | None = Field(None, description="Search for each method's best settings before it is evaluated.")
    redaction: Redaction | None = Field(
        None, description="Run Class Clown's experiments on single training rows, apart from the forget set."
    )
    seeds: (
        Annotated[int, Field(ge=1, le=MAX_SEEDS)] | Annotated[list[Seed], Field(min_length=1, max_length=MAX_SEEDS)]
    ) = Field(
        3,
        description="How many seeds to repeat the study with, counted from 0, or a list of them. Each has its split. "
        "A one-run audit's own models take their place, unless you give several.",
    )
    sweep: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] | None = Field(
        None,
        description="Dotted keys, such as `data.kl`, each with a list of values. The study runs once for every "
        "combination, which is called a cell.",
    )

    @property
    def model_kind(self) -> ModelKind:
        if isinstance(self.model, ExternalModel):
            return "external"
        return "regression" if isinstance(self.data, TableData) and self.data.task == "regression" else "classifier"

    @property
    def seed_list(self) -> Sequence[int]:
        given = range(self.seeds) if isinstance(self.seeds, int) else self.seeds
        return given[:1] if self.audit and self.audit.one_run and "seeds" not in self.model_fields_set else given

    @cached_property
    def trains_seeds(self) -> bool:
        """A one-run audit is for costly models, so its own stand in for the seeds' unless the study asks for more."""
        listed = "attacks" in self.model_fields_set and any(isinstance(each, SeedAttack) for each in self.attacks)
        return bool(not (self.audit and self.audit.one_run) or listed or self.redaction or len(self.seed_list) > 1)

    @cached_property
    def seed_attacks(self) -> list[SeedAttack]:
        listed = self._in_order(self.attacks) if self.trains_seeds else []
        return [attack for attack in listed if isinstance(attack, SeedAttack)]

    @property
    def inspects_controls(self) -> bool:
        """Whether a user's code or weights may keep Full from being detected, or let Gold know the candidates."""
        own = isinstance(self.model, ExternalModel) or self.model.kind == "custom" or self.model.pretrained
        return bool(own and self.deciding)

    @cached_property
    def suffixes(self) -> list[str]:
        """How the names of each seed attack's metrics end. The first of a kind has no suffix."""
        kinds = [attack.kind for attack in self.seed_attacks]
        return [f"_{each.variant}" * (each.kind in kinds[:place]) for place, each in enumerate(self.seed_attacks)]

    @property
    def shadows(self) -> int:
        return max((attack.shadows for attack in self.seed_attacks), default=0)

    @cached_property
    def audited(self) -> list[AuditAttack]:
        attacks = [attack for attack in self._in_order(self.attacks) if isinstance(attack, AuditAttack)]
        if self.audit and not attacks and not self.split.forget_classes:
            attacks = [
                each.model_validate({}) for each in battery(self.audit).values() if self.model_kind in each.suits
            ]
        return [*attacks, Retained()] if self.audit and self.audit.retained and Retained() not in attacks else attacks

    @property
    def deciding(self) -> list[MembershipAttack]:
        return [attack for attack in self.audited if isinstance(attack, MembershipAttack)]

    def comparisons(self, design: Design) -> list[Comparison]:
        return [attack for attack in self.audited if isinstance(attack, Comparison) and attack.design == design]

    @property
    def pairs(self) -> bool:
        """Whether the audit needs the models of the paired design."""
        return bool(self.deciding or self.comparisons("paired"))

    @cached_property
    def measured(self) -> Asked:
        return Asked.of(self.metrics, self.groups, self.model_kind == "classifier")

    @cached_property
    def tuned(self) -> list[Method]:
        return [method for method in self.methods if self.tune and method.searched()]

    @staticmethod
    def _in_order(attacks: list[AnyAttack]) -> list[AnyAttack]:
        return sorted(attacks, key=lambda attack: list(ATTACKS).index(attack.kind))

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        """The table's `task` may also stand alone or under `model`. An external model's default method is retrain."""
        if not (isinstance(given, dict) and isinstance(model := given.get("model", {}), dict)):
            return given
        given = dict(given)
        if "code" in model:
            given.setdefault("methods", [Retrain()])
        if isinstance(given.get("data"), dict) and "path" in given["data"]:
            if "task" in model:
                given["model"] = {key: value for key, value in model.items() if key != "task"}
            if task := given.pop("task", model.get("task")):
                given["data"] = given["data"] | {"task": task}
        return given

    @field_validator("data", "model", mode="before")
    @classmethod
    def _kind_may_be_left_out(cls, given: Any, info: ValidationInfo) -> Any:
        return with_kind(str(info.field_name), given) if isinstance(given, dict) else given

    @field_validator("data")
    @classmethod
    def _path_is_relative_to_the_file(cls, data: Any, info: ValidationInfo) -> Any:
        if not info.context:
            return data
        paths = {key: path.expanduser() for key, path in data if isinstance(path, Path)}
        return data.model_copy(update={key: info.context["folder"] / path for key, path in paths.items()})

    @field_validator("methods", "attacks", mode="before")
    @classmethod
    def _a_word_is_a_kind(cls, given: Any) -> Any:
        return (
            [{"kind": each} if isinstance(each, str) else each for each in given] if isinstance(given, list) else given
        )

    @field_validator("metrics", "groups", mode="before")
    @classmethod
    def _one_needs_no_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _label_is_known(self) -> Self:
        if self.data.kind == "table" and not self.data.label and self.model_kind != "external":
            raise ValueError("data.label: this key is required; add it")
        return self

    @model_validator(mode="after")
    def _nothing_repeats(self) -> Self:
        starts = [f"{method.label}_full" for method in self.methods if method.kind == "sisa"]
        if name := _repeated([*CONTROLS, "redaction", *starts, *(method.label for method in self.methods)]):
            raise ValueError(f"methods: the name {name!r} is taken; give the method another with `name:`")
        repeatable = {attack.kind for attack in self.seed_attacks if attack.variant is not None}
        if name := _repeated([attack.kind for attack in self.attacks if attack.kind not in repeatable]):
            raise ValueError(f"attacks: {name} is listed twice; keep one")
        for kind in repeatable:
            own = [suffix for each, suffix in zip(self.seed_attacks, self.suffixes, strict=True) if each.kind == kind]
            if name := _repeated(own):
                raise ValueError(f"attacks: two of {kind} are both called {name[1:]!r}; give one a `name:`")
        if name := _repeated(self.groups):
            raise ValueError(f"groups: {name} is listed twice; keep one")
        if isinstance(self.seeds, list) and (name := _repeated([str(seed) for seed in self.seeds])):
            raise ValueError(f"seeds: {name} is listed twice, which would narrow the intervals; keep one")
        return self


def with_kind(key: str, given: dict[str, Any]) -> dict[str, Any]:
    """A study's `data` or `model`, whose kind may be left out."""
    if key == "model":
        return {"kind": "custom" if "factory" in given else "external" if "code" in given else "mlp"} | given
    if str(given.get("path")).lower().endswith(SUFFIX):
        return {"kind": "twin"} | given
    return {"kind": "table" if "path" in given else "synthetic"} | given


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
