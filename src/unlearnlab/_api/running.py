"""Running a study."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.deployments.embedded import connected, required
from unlearnlab.report.terminal import as_text
from unlearnlab.store import claims, record
from unlearnlab.store.artifacts import Store
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.cells import in_cell
from unlearnlab.study.machine import Machine
from unlearnlab.study.plan import Plan
from unlearnlab.study.planner import make_plan
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.tasks.workers import workers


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

    def __repr__(self) -> str:
        return f"{as_text(self._record)}\nReport: {self.report}"


def run(
    study: document.Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    home: str | os.PathLike[str] | None = None,
    pools: bool = False,
) -> Result:
    """Run a study file, a preset, or a mapping with a file's keys. `overrides` maps dotted keys to values.

    With `pools`, models train and unlearn on the gpu pool of `unlearnlab serve` or of PREFECT_API_URL.
    """
    place, (values, folder) = Home.at(home), document.read(study, overrides)
    key = (_on_pools if pools else _here)(values, folder, place)
    stored = record.load(place.store, key)
    tables = {name: stored.tables[name] for name in ("metrics", "audits", "verdicts", "stages", "failures")}
    return Result(stored.study, place.report_folder(stored.study) / "index.html", **tables, _record=stored)


def dry_run(
    study: document.Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    home: str | os.PathLike[str] | None = None,
) -> pa.Table:
    """Check a study, and count each stage's artifacts: `stage`, `to_compute`, `cached`. Nothing is written."""
    store = Home.at(home).store
    plan = _checked(*document.read(study, overrides), store)
    counts = Counter((recipe.stage, store.has(key)) for key, recipe in plan.recipes.items())
    stages = [stage for stage in _STAGES if counts[stage, True] or counts[stage, False]]
    return pa.Table.from_pylist(
        [{"stage": stage, "to_compute": counts[stage, False], "cached": counts[stage, True]} for stage in stages]
    )


_STAGES = ("fit", "sample", "load", "split", "train", "tune", "unlearn", "attack")


def _checked(values: document.Document, folder: Path, store: Store, machine: Machine | None = None) -> Plan:
    """Only a fit can tell whether its target is reachable, so each cell's first is tried before anything starts."""
    plan = make_plan(values, folder, machine)
    for key in dict.fromkeys(cell.repeats[0].data.fit for cell in plan.cells):
        if key and not store.has(key):
            recipe = plan.recipes[key]
            try:
                fit(SyntheticData.model_validate(recipe.given["data"]), recipe.settings["seed"])
            except InputError as error:
                raise in_cell(error, plan.owner[key]) from None
    return plan


def _here(values: document.Document, folder: Path, home: Home) -> str:
    plan = _checked(values, folder, home.store)
    with workers(plan.loads) as processes, claims.running(home.store):
        missing = plan.missing(home.store)

        def meanwhile() -> None:
            if missing:
                processes.warm()
            import_module("unlearnlab.flows.study")

        with connected(home, meanwhile):
            from unlearnlab.flows.study import run_here

            return run_here(plan, missing, home, None)


def _on_pools(values: document.Document, folder: Path, home: Home) -> str:
    required(home)
    with connected(home):
        from unlearnlab.flows.study import run_here
        from unlearnlab.tasks.pool import Pool

        pool = Pool.found()
        plan = _checked(values, folder, home.store, pool.machine)
        with workers(plan.loads), claims.running(home.store):
            return run_here(plan, plan.missing(home.store), home, pool)
