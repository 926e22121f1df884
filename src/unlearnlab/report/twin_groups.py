"""The groups between which a twin's page measures fairness. They are named as a study names them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._words import quoted
from unlearnlab.audit.arrays import Ints
from unlearnlab.audit.fairness import usual_positive
from unlearnlab.data.dataset import levels_of
from unlearnlab.data.tables.cells import fold
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.report.twin_models import Interval, Transfer
from unlearnlab.stages.data import digest_of_files
from unlearnlab.stages.groups import groups_in_file
from unlearnlab.twin.fidelity import Trial


@dataclass(frozen=True)
class Groups:
    columns: dict[str, Ints] = field(default_factory=dict)  # each row's group
    positive: str | None = None  # without one, each class is set against the rest


@dataclass(frozen=True)
class Fairness:
    """The gaps between one column's groups, for the tests of a `Transfer`. Too few rows give None."""

    column: str
    real_on_real: list[Interval] | None
    twin_on_real: list[Interval] | None
    twin_on_twin: list[Interval] | None  # None too if the twin lacks the column

    @property
    def differing(self) -> list[int]:
        """Places among the gaps."""
        twins = [each for each in (self.twin_on_real, self.twin_on_twin) if each]
        return [gap for gap, real in enumerate(self.real_on_real or ()) if any(real.apart(each[gap]) for each in twins)]


def read_groups(data: TableData, real: CleanTable, columns: Sequence[str], positive: str | None = None) -> Groups:
    """`real` is the table of `data`. A column is read from the file, so it may be one that `data` drops."""
    classes = levels_of(real.label)
    if positive is not None and not columns:
        raise InputError("--positive is for the fairness gaps; name a column of groups with --group, or leave it out")
    if positive is not None and positive not in classes:
        raise InputError(f"--positive: there is no class {positive!r}; the classes are {quoted(classes, 20)}")
    if positive is None and (place := usual_positive(classes)) is not None:
        positive = classes[place]
    found = groups_in_file(data, digest_of_files(data), tuple(columns)) if columns else {}
    return Groups({name: np.unique(each, return_inverse=True)[1] for name, each in found.items()}, positive)


def fairness(trial: Trial, transfer: Transfer, groups: Groups, rng: np.random.Generator) -> list[Fairness]:
    classes = trial.columns[0].levels
    positive = None if groups.positive is None else [*classes, groups.positive].index(groups.positive)
    names = [column.name for column in trial.columns]
    places = {fold(name): place for place, name in enumerate(names)} | {name: place for place, name in enumerate(names)}
    found = []
    for name, of_rows in groups.columns.items():
        group = of_rows[trial.places[~trial.seen]]
        on_twin = None
        if (place := places.get(name, places.get(fold(name)))) is not None:
            own = np.unique(transfer.twin_on_twin.rows.values[:, place], return_inverse=True)[1]
            on_twin = transfer.twin_on_twin.fairness(own, positive, rng)
        on_real = [test.fairness(group, positive, rng) for test in (transfer.real_on_real, transfer.twin_on_real)]
        found.append(Fairness(name, on_real[0], on_real[1], on_twin))
    return found
