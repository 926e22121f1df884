"""The words that depend on what a record's models are: classifiers, regressions, the user's own, or scores alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from unlearnlab.audit.attack import AS_GOLD, Measure
from unlearnlab.audit.settings import ONE_RUN_MODELS
from unlearnlab.store.record import CellRecord

Kind = Literal["classifier", "regression", "external", "scores"]

_UTILITY: dict[Kind, str] = {
    "regression": "R²: 1 less the mean squared error over the label's variance",
    "external": "The mean of the study's own `utility` function, or of `score` if it has none",
}
_COST: dict[Kind, str] = {
    "classifier": "Rows passed through a network, as a share of those that training Gold takes.",
    "external": "The seconds that the study's own code took, as a share of those of training Gold.",
}
_DISTANCE: dict[Kind, str] = {
    "classifier": "the total variation from Gold's mean probabilities",
    "regression": "a bounded distance from Gold's mean prediction",
    "external": "a bounded distance from Gold's mean score",
}
_OF_REGRESSIONS = {
    "one_run": "Each person's error, against that of a model that saw no candidate. For audits of 1, 2 or 4 models.",
    "outputs": "The prediction's error, with its sign and without.",
    "nearby": "The error at small perturbations of each row.",
    "relearn": "The error after brief fine-tuning, with Adam, on retained rows only.",
    "probe": "The error of a linear head that is fitted, on retained rows, at each hidden layer.",
}
_OF_SCORES = {
    "one_run": "Each person's score, against that of a model that saw no candidate. For audits of 1, 2 or 4 models.",
    "outputs": "The ranks of each person's scores, whichever way membership moves them.",
    "nearby": "The score on the rows that the study's own `nearby` function makes.",
    "relearn": "The score after the study's own `relearn` function has trained on retained rows only.",
}
_TWIN = (
    "The data is a synthetic twin of real people, and it is not private. It can give them away, so share this report "
    "only as you would their table."
)
_PARTS = {
    "test": "on the test identities, which no model trained on.",
    "population": "on fresh synthetic people, a row each.",
    "retain": "on the training rows that stay.",
    "forget": "on the rows to forget. Far below Gold's is a leak too.",
}


@dataclass(frozen=True)
class Wording:
    kinds: Sequence[Kind]  # a sweep may have several
    one_run: Sequence[bool]  # for each cell
    forgotten: str  # what is to be forgotten, in the plural
    twin: bool  # whether any cell's data is a twin of a real table

    @classmethod
    def of(cls, cells: Sequence[CellRecord]) -> "Wording":
        one_run = [(cell.settings.get("audit") or {}).get("models") in ONE_RUN_MODELS for cell in cells]
        forgotten = " or ".join(dict.fromkeys(_forgotten(cell.settings.get("split") or {}) for cell in cells))
        twin = any((cell.settings.get("data") or {}).get("kind") == "twin" for cell in cells)
        return cls(list(dict.fromkeys(_kind(cell.settings) for cell in cells)), one_run, forgotten, twin)

    @property
    def twin_warning(self) -> str:
        """It is empty unless the data is a twin."""
        return _TWIN if self.twin else ""

    @property
    def utility(self) -> str:
        """What stands in for accuracy, where there is none."""
        return "utility" if "external" in self.kinds else "R²"

    @property
    def quality(self) -> str:
        """Accuracy, or what stands in for it."""
        return " or ".join(dict.fromkeys("accuracy" if kind == "classifier" else self.utility for kind in self.kinds))

    @property
    def distance(self) -> str:
        return " or ".join(_DISTANCE[kind] for kind in self.kinds if kind in _DISTANCE)

    @property
    def cost(self) -> str:
        if "external" not in self.kinds:
            return _COST["classifier"]
        return _COST["external"] + f" For a built-in model: {_COST['classifier']}" * (len(self.kinds) > 1)

    def attack(self, kind: str) -> str | None:
        """What an attack reads, where its own description speaks of classes that these models lack."""
        if "classifier" in self.kinds:
            return None
        return (_OF_REGRESSIONS if self.kinds == ["regression"] else _OF_SCORES).get(kind)

    def measures(self) -> Iterator[Measure]:
        """Those whose words depend on the kind."""
        name = self.utility
        meaning = ", or ".join(_UTILITY[kind] for kind in self.kinds if kind in _UTILITY)
        for part, where in _PARTS.items():
            yield Measure(f"utility_{part}", f"{part.title()} {name}", f"{meaning}, {where}", AS_GOLD)
        yield Measure("utility_row_mean", f"Audit {name}", f"The audit's models' {name} on unseen people.", AS_GOLD)
        title = f"{name[0].upper()}{name[1:]} less Gold's"
        less = f"The audit's models' {name} on unseen people, less Gold's."
        yield Measure("utility_row_difference", title, less, "0 or more", 0)
        yield Measure("cost", "Cost", self.cost, "far below 1")
        yield Measure("utility_row_cost", "Audit cost", self.cost, "far below 1")
        if self.kinds == ["external"]:
            yield Measure("seconds", "Seconds", "The time that one model took, when it was computed.", "none")


def _forgotten(split: dict[str, Any]) -> str:
    return "classes" if split.get("forget_classes") else "rows" if split.get("unit") == "row" else "people"


def _kind(settings: dict[str, Any]) -> Kind:
    """A record of `judge` names its model `scores`, and has no data."""
    model = (settings.get("model") or {}).get("kind")
    if model in ("external", "scores"):
        return "external" if model == "external" else "scores"
    return "regression" if (settings.get("data") or {}).get("task") == "regression" else "classifier"
