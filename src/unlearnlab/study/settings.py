"""The keys of a study file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from unlearnlab._settings import Settings
from unlearnlab.audit.settings import Attack, Audit, Lira, LossMia, Rmia, Shadow
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.split import Split
from unlearnlab.data.tables.settings import TableData
from unlearnlab.methods.catalog import AnyMethod
from unlearnlab.methods.finetune import Finetune
from unlearnlab.methods.neggrad import NegGrad
from unlearnlab.methods.neggrad_plus import NegGradPlus
from unlearnlab.models.settings import Mlp, Model
from unlearnlab.study.redaction import Redaction
from unlearnlab.synthesis.settings import SyntheticData

MAX_SEEDS = 10_000
FIRST_TUNING_SEED = 10**9  # evaluation seeds lie below it
TUNING_GOLDS = 4  # per tuning seed: their mean output is what a trial is compared with
CONTROLS = ("full", "gold")

Seed = Annotated[int, Field(ge=0, lt=FIRST_TUNING_SEED)]


class Tune(Settings):
    trials: int = Field(20, ge=1, le=10_000, description="Trials for every method that has ranges.")
    max_cost: float = Field(0.25, gt=0, description="The most rows that a method may process, over Gold's.")
    seeds: int = Field(4, ge=1, le=64, description="Forget sets on which each trial is scored.")


class Study(Settings):
    name: str = Field(min_length=1, max_length=200, description="Names the study in the record and in MLflow.")
    description: str = Field("", max_length=5_000, description="A sentence for the report.")
    data: Annotated[SyntheticData | TableData | ImageData, Field(discriminator="kind")]
    split: Split = Split()
    model: Model = Mlp()
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto takes CUDA where there is one.")
    methods: list[AnyMethod] = Field([Finetune(), NegGrad(), NegGradPlus()], max_length=200)
    attacks: list[Attack] = Field([LossMia()], max_length=50)
    audit: Audit | None = Field(None, description="Sizes the audit. Given without an audit's attack, it runs lira.")
    tune: Tune | None = Field(None, description="Search each method's ranges before it is evaluated.")
    redaction: Redaction | None = Field(None, description="Class Clown on chosen points of Full.")
    seeds: (
        Annotated[int, Field(ge=1, le=MAX_SEEDS)] | Annotated[list[Seed], Field(min_length=1, max_length=MAX_SEEDS)]
    ) = Field(3, description="How many seeds, counted from 0, or a list of them.")
    sweep: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] | None = Field(
        None, description="Dotted keys and their values. Every combination is a cell."
    )

    @property
    def seed_list(self) -> Sequence[int]:
        return range(self.seeds) if isinstance(self.seeds, int) else self.seeds

    @property
    def loss_mias(self) -> dict[str, LossMia]:
        """Each loss_mia by the suffix of its metrics' names. The first has none."""
        attacks = [attack for attack in self.attacks if isinstance(attack, LossMia)]
        return {_suffix(attack) if place else "": attack for place, attack in enumerate(attacks)}

    @property
    def audited(self) -> list[Attack]:
        attacks: list[Attack] = [attack for attack in self.attacks if not isinstance(attack, LossMia | Shadow)]
        return [Lira()] if self.audit and not attacks else attacks

    @property
    def shadows(self) -> int:
        return sum(attack.models for attack in self.attacks if isinstance(attack, Shadow))

    @property
    def deciding(self) -> list[Lira | Rmia]:
        return [attack for attack in self.audited if isinstance(attack, Lira | Rmia)]

    @field_validator("data", "model", mode="before")
    @classmethod
    def _kind_may_be_left_out(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        if info.field_name == "model":
            return {"kind": "custom" if "factory" in given else "mlp"} | given
        return {"kind": "table" if "path" in given else "synthetic"} | given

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

    @model_validator(mode="after")
    def _nothing_repeats(self) -> Self:
        starts = [f"{method.label}_full" for method in self.methods if method.kind == "sisa"]
        if name := _repeated([*CONTROLS, "redaction", *starts, *(method.label for method in self.methods)]):
            raise ValueError(f"methods: the name {name!r} is taken; give the method another with `name:`")
        later = [attack for attack in self.attacks if isinstance(attack, LossMia)][1:]
        if name := _repeated([_suffix(attack) for attack in later]):
            raise ValueError(f"attacks: two of loss_mia are both called {name[1:]!r}; give one a `name:`")
        if name := _repeated([attack.kind for attack in self.attacks if not isinstance(attack, LossMia)]):
            raise ValueError(f"attacks: {name} is listed twice; keep one")
        if isinstance(self.seeds, list) and (name := _repeated([str(seed) for seed in self.seeds])):
            raise ValueError(f"seeds: {name} is listed twice, which would narrow the intervals; keep one")
        return self


def _suffix(attack: LossMia) -> str:
    features = [] if attack.matched and attack.features == ["loss"] else attack.features
    return "_" + (attack.name or "_".join([*(["matched"] if attack.matched else []), *features]))


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
