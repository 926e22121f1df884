"""Whether the people of earlier requests stay forgotten: the view `requests`, and notes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.evidence import Grouping
from unlearnlab.audit.findings import ALPHA
from unlearnlab.audit.judging import CONTROLS
from unlearnlab.audit.utility import row_utilities
from unlearnlab.stages.keys import SplitKey
from unlearnlab.stages.split_data import load_split
from unlearnlab.store.artifacts import Store
from unlearnlab.store.summary import Mean
from unlearnlab.study.plan import CellPlan

Row = dict[str, Any]
_FITS = {"classifier": "accuracy", "regression": "utility", "external": "score"}


@dataclass(frozen=True)
class _People:
    """The rows of a split's forget set."""

    labels: Ints
    person: Ints
    request: Ints


class Steps:
    """`cells` are the steps so far, and `rows` the views of the last."""

    def __init__(self, store: Store, cells: Sequence[CellPlan], rows: dict[str, list[Row]]) -> None:
        self._store = store
        self._cells = cells
        self._rows = rows
        self._metric = _FITS[cells[-1].cell.study.model_kind]
        self._people = cache(self._read_people)
        self._fits = cache(self._read_fits)

    def rows(self, method: str) -> Iterator[Row]:
        aucs = self._aucs(method)
        for request in range(1, len(self._cells) + 1):
            measures = {self._metric: self._of(method, len(self._cells), request), "auc": aucs.get(request)}
            measures["rise"] = self._rise(method, request)
            for metric, values in measures.items():
                if values is not None and len(values):
                    yield {"method": method, "request": request, "metric": metric, **vars(Mean.of(list(values)))}

    def notes(self, method: str) -> Iterator[str]:
        """People have come back if they fit better than just after their own request, and better than under Gold."""
        step = len(self._cells)
        for request in range(1, step) if method not in CONTROLS else ():
            if (rise := self._rise(method, request)) is not None:
                lead = self._of(method, step, request) - self._of("gold", step, request)
                if all(_positive(each, ALPHA / (step - 1)) for each in (rise, lead)):
                    yield (
                        f"Under {method}, the people of request {request} have come back: their {self._metric} has "
                        f"risen by {rise.mean():.2g} since they were forgotten, and is {lead.mean():.2g} above Gold's."
                    )

    def _rise(self, method: str, request: int) -> Floats | None:
        """A one-run audit draws other members at each step, so its people cannot be followed."""
        study = self._cells[-1].cell.study
        if request == len(self._cells) or not study.trains_seeds:
            return None
        if any(self._store.manifest(seed.models[method].answers).failure for seed in self._cells[request - 1].seeds):
            return None
        return self._of(method, len(self._cells), request) - self._of(method, request, request)

    def _of(self, method: str, step: int, request: int) -> Floats:  # [the request's people]
        """Each person's mean over their rows. Seeds that share their data may forget one person, who counts once."""
        person, asked, fits = self._fits(method, step)
        grouping = Grouping.of(person[asked == request])
        return grouping.means(fits[asked == request][grouping.order]) if len(grouping.order) else np.zeros(0)

    def _read_fits(self, method: str, step: int) -> tuple[Ints, Ints, Floats]:
        """For the forget rows of all seeds: the person, their request, and how well the model fits the row."""
        tables: dict[str, int] = {}
        found = []
        for seed in self._cells[step - 1].seeds:
            people = self._people(seed.data.split)
            outputs = seed.models[method].answers.arrays(self._store)["forget"]
            fits = outputs if outputs.ndim == 1 else row_utilities(outputs, people.labels).astype(np.float64)
            found.append(
                (people.person + (tables.setdefault(seed.data.table, len(tables)) << 32), people.request, fits)
            )
        person, asked, fits = map(np.concatenate, zip(*found, strict=True))
        return person, asked, fits

    def _read_people(self, key: SplitKey) -> _People:
        split = load_split(self._store, key)
        rows = split.rows["forget"]
        return _People(split.encoded.label[rows], split.person[rows], split.request[rows])

    def _aucs(self, method: str) -> dict[int, Floats]:
        """By request, each candidate's own AUC under the attack that decided."""
        audit = self._cells[-1].audit
        attack = next((row["attack"] for row in self._rows["verdicts"] if row["method"] == method), None)
        own = [row for row in self._rows["exposures"] if (row["method"], row["attack"]) == (method, attack)]
        if not (audit and own):
            return {}
        split = load_split(self._store, audit.data.split)
        candidates = split.rows["candidates"]
        request = dict(zip(split.unit_names(candidates), split.request[candidates].tolist(), strict=True))
        found = defaultdict(list)
        for row in own:
            found[request[row["identity"]]].append(row["auc"])
        return {number: np.array(each) for number, each in found.items()}


def _positive(values: Floats, alpha: float) -> bool:
    """By Student's one-sided test."""
    if len(values) < 2:
        return False
    return bool(values.mean() > scipy.special.stdtrit(len(values) - 1, 1 - alpha) * scipy.stats.sem(values) + 1e-9)
