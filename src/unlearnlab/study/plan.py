"""Every artifact that a study needs, and where each belongs in the results."""

from dataclasses import dataclass, field

from unlearnlab.store.artifacts import Store
from unlearnlab.study.cells import Cell
from unlearnlab.study.document import Document
from unlearnlab.study.machine import Machine
from unlearnlab.study.memory import Load
from unlearnlab.study.recipe import Recipe


@dataclass(frozen=True)
class Data:
    """The keys of one seed's data."""

    fit: str | None
    table: str
    split: str


@dataclass(frozen=True)
class Repeat:
    """One seed of the ordinary run. `models` and `mias` are by method, with Full and Gold among them."""

    seed: int
    data: Data
    models: dict[str, str]
    mias: dict[str, dict[str, str]]  # method → metric suffix → key
    shadow_mias: dict[str, str]  # method → key
    redaction: str | None


@dataclass(frozen=True)
class AuditPlan:
    data: Data
    models: int
    references: dict[str, str]  # method → the model that it started from
    results: dict[str, dict[str, str]]  # method → step → key


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    repeats: list[Repeat]
    audit: AuditPlan | None
    tuned: dict[str, str]  # method → key
    vulnerability: str | None  # of the first seed's Full


@dataclass
class Plan:
    document: Document
    machine: Machine
    loads: list[Load] = field(default_factory=list)  # one for each cell
    cells: list[CellPlan] = field(default_factory=list)
    recipes: dict[str, Recipe] = field(default_factory=dict)  # each after those that it needs
    owner: dict[str, str] = field(default_factory=dict)  # key → the first cell that needs it

    @property
    def name(self) -> str:
        return self.cells[0].cell.study.name

    def missing(self, store: Store) -> set[str]:
        return {key for key in self.recipes if not store.has(key)}
