"""Running a study."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from unlearnlab.deployments.embedded import connected, required, standing
from unlearnlab.report.publishing import publish_record
from unlearnlab.report.terminal import as_text
from unlearnlab.stages import NAMES
from unlearnlab.store import record
from unlearnlab.store.artifacts import DamagedError
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.tasks.run import Run, checked_plan, started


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
    place = Home.at(home)
    values, folder = document.read(study, overrides)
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
    place = Home.at(home)
    plan = checked_plan(*document.read(study, overrides), place)
    missing = plan.missing(place.store)
    counts = Counter((job.name, key in missing) for key, job in plan.jobs.items())
    names = [name for name in NAMES if counts[name, True] or counts[name, False]]
    rows = [{"stage": name, "to_compute": counts[name, True], "cached": counts[name, False]} for name in names]
    return pa.Table.from_pylist(rows)


def _here(values: document.Document, folder: Path, home: Home) -> str:
    with started(values, folder, home) as run:
        if not run.missing and not standing(home) and (key := _without_prefect(run)):
            return key

        def meanwhile() -> None:
            if run.missing:
                run.workers.warm()
            import_module("unlearnlab.flows.study")

        with connected(home, meanwhile):
            from unlearnlab.flows.study import study_here

            return study_here(run, None)


def _without_prefect(run: Run) -> str | None:
    """With nothing to compute, a server would start only to stop. Returns None if a file turns out damaged."""
    try:
        results = run.results()
    except DamagedError:
        return None
    key = record.save(run.home.store, results)
    publish_record(run.home, results)
    return key


def _on_pools(values: document.Document, folder: Path, home: Home) -> str:
    required(home)
    with connected(home):
        from unlearnlab.flows.study import study_here
        from unlearnlab.tasks.pool import Pool

        pool = Pool.found()
        with started(values, folder, home, pool.machine) as run:
            return study_here(run, pool)
