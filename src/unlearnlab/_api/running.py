"""Running a study."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from unlearnlab.deployments.embedded import connected, required, standing
from unlearnlab.report.publishing import publish_record
from unlearnlab.report.terminal import as_text
from unlearnlab.store import record
from unlearnlab.store.artifacts import DamagedError
from unlearnlab.store.home import Home
from unlearnlab.study import document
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


def _here(values: document.Document, folder: Path, home: Home) -> str:
    with started(values, folder, home) as run, ExitStack() as until_connected:
        if not run.missing and not standing(home) and (key := _without_prefect(run)):
            return key

        def meanwhile() -> None:
            until_connected.enter_context(head_start(run))
            import_module("unlearnlab.flows.study")

        with connected(home, meanwhile):
            from unlearnlab.flows.study import study_here

            until_connected.close()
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
