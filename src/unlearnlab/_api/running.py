"""Running a study."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from unlearnlab._api.given import Given, given
from unlearnlab._api.objects import Objects
from unlearnlab._api.outputs import CellName, Outputs
from unlearnlab._errors import InputError
from unlearnlab.deployments.embedded import connected, required, standing
from unlearnlab.models.lazy import Module, Tensor
from unlearnlab.report.publishing import publish_record
from unlearnlab.report.terminal import as_text
from unlearnlab.store import record
from unlearnlab.store.artifacts import DamagedError
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.plan import Plan
from unlearnlab.tasks.head_start import head_start
from unlearnlab.tasks.run import Run, started


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run. Its tables are the views of the same names, and printing it gives the comparison."""

    name: str
    report: Path
    metrics: pa.Table
    audits: pa.Table
    verdicts: pa.Table
    stages: pa.Table
    failures: pa.Table
    _record: record.Record = field(kw_only=True)
    _outputs: Outputs | None = field(default=None, kw_only=True, compare=False)

    @property
    def comparisons(self) -> pa.Table:
        return self._record.tables["comparisons"]

    @property
    def requests(self) -> pa.Table:
        return self._record.tables["requests"]

    def model(self, method: str, seed: int | None = None, *, cell: CellName = None) -> Module | Path:
        """One seed's model of `full`, `gold` or a method, on the CPU and in evaluation mode. It takes `inputs`.

        An external model is the path of a folder with a copy of its files, which lasts until Python exits.
        `seed` is by default the first. `cell` is a sweep's: its label, its place, or some swept keys and their values.
        """
        return self._stored.model(method, seed, cell)

    def split(self, seed: int | None = None, *, cell: CellName = None) -> pa.Table:
        """Each row of one seed's data: `row` (from 1), `identity`, `part`, `label`, and the label as a `target`."""
        return self._stored.split(seed, cell)

    def inputs(self, seed: int | None = None, *, cell: CellName = None) -> Tensor:
        """The rows of `split`, in its order, encoded as that seed's models take them."""
        return self._stored.inputs(seed, cell)

    def scores(self, method: str, *, cell: CellName = None) -> pa.Table:
        """How well each of the audit's models fits each candidate's rows, and whether it was first trained on them.

        The columns are `method`, `model`, `identity`, `row`, `member` and `score`. Without an audit, `model` is a seed
        and the rows are its forget and test sets.
        """
        return self._stored.scores(method, cell)

    @property
    def _stored(self) -> Outputs:
        if not self._outputs:
            raise InputError("this result has no models or scores; use one that unlearnlab.run gave")
        return self._outputs

    def __repr__(self) -> str:
        return f"{as_text(self._record)}\nReport: {self.report}"

    def _repr_html_(self) -> str:
        from unlearnlab.report.inline import as_html  # it imports matplotlib

        return as_html(self._record, self.report)


@dataclass
class _RunOfObjects(Run):
    """Its record names the objects that came from memory, where the plan has their temporary files."""

    objects: Objects

    def results(self) -> record.Record:
        results = super().results()
        named = self.objects.with_names
        cells = [replace(cell, **named({"settings": cell.settings, "methods": cell.methods})) for cell in results.cells]
        failures = pa.Table.from_pylist(named(results.rows("failures")), results.tables["failures"].schema)
        return replace(results, cells=cells, tables=results.tables | {"failures": failures})


def run(
    study: document.Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    home: str | os.PathLike[str] | None = None,
    pools: bool = False,
) -> Result:
    """Run a study file, a preset, or a mapping with a file's keys. `overrides` maps dotted keys to values.

    A table, a function or weights may stand where a file would have their path.
    With `pools`, models train and unlearn on the gpu pool of `unlearnlab serve` or of PREFECT_API_URL.
    """
    place = Home.at(home)
    with given(study, overrides, keep_models=True) as read:
        key, plan = (_on_pools if pools else _here)(read, place)
    stored = record.load(place.store, key)
    tables = {name: stored.tables[name] for name in ("metrics", "audits", "verdicts", "stages", "failures")}
    outputs = Outputs(plan, place.store, tables["failures"], read.objects)
    report = place.report_folder(stored.study) / "index.html"
    return Result(stored.study, report, **tables, _record=stored, _outputs=outputs)


def _here(study: Given, home: Home) -> tuple[str, Plan]:
    with started(study.document, study.folder, home) as begun, ExitStack() as until_connected:
        run = _RunOfObjects(**vars(begun), objects=study.objects)
        if not run.missing and not standing(home) and (key := _without_prefect(run)):
            return key, run.plan

        def meanwhile() -> None:
            """While Prefect's server starts, the workers begin and the flow is imported."""
            until_connected.enter_context(head_start(run))
            import_module("unlearnlab.flows.study")

        with connected(home, meanwhile):
            from unlearnlab.flows.study import study_here

            until_connected.close()
            return study_here(run, None), run.plan


def _without_prefect(run: Run) -> str | None:
    """With nothing to compute, a server would start only to stop. Returns None if a file turns out damaged."""
    try:
        results = run.results()
    except DamagedError:
        return None
    key = record.save(run.home.store, results)
    publish_record(run.home, results)
    return key


def _on_pools(study: Given, home: Home) -> tuple[str, Plan]:
    if keys := study.objects.needed_by_models:
        raise InputError(
            f"{keys[0]}: a pool's workers cannot reach what is in this process's memory; save it in a file that "
            "they can read and give its path, or run without pools"
        )
    required(home)
    with connected(home):
        from unlearnlab.flows.study import study_here
        from unlearnlab.tasks.pool import Pool

        pool = Pool.found()
        with started(study.document, study.folder, home, pool.machine) as begun:
            return study_here(_RunOfObjects(**vars(begun), objects=study.objects), pool), begun.plan
