"""The entries of a study's `metrics`."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from unlearnlab._errors import InputError
from unlearnlab._settings import Settings, suggestion
from unlearnlab.audit.metrics import METRICS, Best, Need
from unlearnlab.audit.relearning import Relearning
from unlearnlab.models import code
from unlearnlab.models.files import OwnCode

CUSTOMARY = "customary"
_WORDS = (CUSTOMARY, *METRICS)
_KINDS = ("relearning", "fairness", "custom", "built_in")
_NAME = r"[^\W\d][\w-]{0,99}"

Entry = TypeVar("Entry")


class BuiltIn(Settings):
    """A built-in metric that has no settings. The metrics that need the same work come with it."""

    kind: Literal["built_in"] = "built_in"
    name: str = Field(
        CUSTOMARY, description=f"The metric, or `customary` for the usual set. One of `{'`, `'.join(_WORDS)}`."
    )

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in _WORDS:
            raise ValueError(f"there is no metric {name!r}; {suggestion(name, _WORDS)}")
        return name


class Fairness(Settings):
    """The gaps between the study's `groups`: statistical parity, equal opportunity and equalised odds."""

    kind: Literal["fairness"] = "fairness"
    positive: str | None = Field(
        None,
        description="The class whose rates are compared. Left out, it is the later of two classes in sorted order; "
        "of more, each gap is the largest over the classes.",
    )

    @field_validator("positive", mode="before")
    @classmethod
    def _a_boolean_is_a_class(cls, given: object) -> object:
        return str(given).lower() if isinstance(given, bool) else given


class CustomMetric(OwnCode):
    """Your own `metric(model, **params)`, which may also take `gold` and `full`."""

    kind: Literal["custom"] = "custom"
    function: code.Reference = Field(description="Your function, as `file.py:function` or `module:function`.")
    name: str = Field("", description="The metric's name in the `metrics` view. Left out, it is the function's.")
    definition: str = Field(
        "",
        max_length=2_000,
        description="What the report says that it measures. Left out, it is the first paragraph of the function's "
        "docstring.",
    )
    ideal: str = Field("", max_length=200, description="The ideal value in words, for the report.")
    best: Best = Field(
        "gold",
        description="Which value is best: the one closest to Gold's (`gold`), the highest (`high`) or the lowest "
        "(`low`).",
    )
    percent: bool = Field(False, description="Whether it is a share, which a table may show as a percentage.")

    def content(self) -> dict[str, Any]:
        """What its values depend on."""
        own = {"name": self.name, "function": code.fingerprint(self.function), "params": self.params}
        return own | self.by_bytes()

    @model_validator(mode="after")
    def _has_its_words(self, info: ValidationInfo) -> Self:
        name = self.name or self.function.rpartition(":")[2]
        if not re.fullmatch(_NAME, name):
            raise ValueError(f"{name!r} cannot name a metric; use up to 100 letters, digits, _ and -")
        definition = self.definition or (_summary(self.function) if info.context else "")
        return self.model_copy(update={"name": name, "definition": definition})


def _as_entry(given: Any) -> Any:
    """A word is a metric or a kind, and `file.py:name` a function."""
    if isinstance(given, str):
        given = {"kind": given}
    if not isinstance(given, dict):
        return given
    kind = given.get("kind", "custom" if "function" in given else None)
    if not isinstance(kind, str):
        return given
    if ":" in kind:
        return given | {"kind": "custom", "function": kind}
    if kind in METRICS and METRICS[kind].needs in ("relearning", "groups"):
        return given | {"kind": "relearning" if METRICS[kind].needs == "relearning" else "fairness"}
    if kind in _WORDS:
        return given | {"kind": "built_in", "name": kind}
    if kind not in _KINDS:
        known = suggestion(kind, [*_WORDS, *_KINDS[:2]])
        raise ValueError(f"there is no metric {kind!r} (write your own as file.py:function); {known}")
    return given | {"kind": kind}


AnyMetric = Annotated[
    BuiltIn | Relearning | Fairness | CustomMetric, Field(discriminator="kind"), BeforeValidator(_as_entry)
]


@dataclass(frozen=True)
class Asked:
    """What a study's `metrics` and `groups` come to."""

    built_in: tuple[str, ...]
    own: tuple[CustomMetric, ...]
    relearning: Relearning | None
    positive: str | None
    groups: tuple[str, ...]

    @classmethod
    def of(cls, entries: Sequence[Settings], groups: Sequence[str], classifier: bool) -> "Asked":
        names = [each.name for each in _of_kind(entries, BuiltIn)]
        relearning = _of_kind(entries, Relearning)
        needs: set[Need] = {"accuracies", *(METRICS[name].needs for name in names if name in METRICS)}
        needs |= {each.needs for each in METRICS.values() if CUSTOMARY in names} - {"groups"}
        needs |= {"relearning"} if relearning else set()
        needs |= {"groups"} if groups else set()
        return cls(
            tuple(name for name, each in METRICS.items() if each.needs in needs and each.classifiers == classifier),
            tuple(_of_kind(entries, CustomMetric)),
            next(iter(relearning), Relearning()) if "relearning" in needs else None,
            next((each.positive for each in _of_kind(entries, Fairness)), None),
            tuple(groups),
        )

    @property
    def reads_outputs(self) -> bool:
        return bool(self.own) or any(METRICS[name].needs != "accuracies" for name in self.built_in)

    @property
    def reads_retain(self) -> bool:
        return bool(self.own) or any(METRICS[name].needs == "retain" for name in self.built_in)


def _of_kind(entries: Sequence[Settings], kind: type[Entry]) -> list[Entry]:
    return [each for each in entries if isinstance(each, kind)]


def _summary(reference: str) -> str:
    """The first paragraph of a function's docstring, read without running its file. Planning reports any fault."""
    with suppress(InputError, OSError, ValueError):
        for source in list(code.local_files(reference).values())[:1]:
            for node in ast.parse(source).body:
                if isinstance(node, ast.FunctionDef) and node.name == reference.rpartition(":")[2]:
                    return " ".join((ast.get_docstring(node) or "").partition("\n\n")[0].split())[:2_000]
    return ""
