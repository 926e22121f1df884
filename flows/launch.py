"""The flows that users start from Prefect's UI, its API or a schedule. Their docstrings are shown there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from unlearnlab._errors import InputError
from unlearnlab.flows.study import stages
from unlearnlab.store import claims, record
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.errors import validated
from unlearnlab.study.form import Form
from unlearnlab.study.planner import make_plan
from unlearnlab.study.settings import Study
from unlearnlab.synthesis import export
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.tasks.launched import fenced, launched
from unlearnlab.tasks.pool import Pool
from unlearnlab.tasks.workers import workers


@flow(name="study")
def from_form(study: dict[str, Any]) -> None:
    """Run a study that you fill in here. Paths are relative to the folder of the cpu pool's worker."""
    folder = launched()
    _run(Form(Study).values(document.plain(study)), folder)


@flow(name="study")
def by_name(study: str = "demo", settings: list[str] | None = None) -> None:
    """Run a preset or a study file.

    Args:
        study: A preset's name, or a file's path from the folder of the cpu pool's worker.
        settings: Changes to it, each as in data.kl=5.
    """
    folder = launched()
    source = folder / study if (folder / study).is_file() else study
    values, own = document.read(source, document.overrides_of(settings or ()))
    _run(values, folder if source == study else own)


@flow(name="generate")
def generate(data: dict[str, Any], file: str = "data.parquet", seed: int = 0) -> None:
    """Write synthetic people, and their truth beside them, into `generated/` in the worker's home.

    Args:
        file: A new file's name, ending in .parquet or .csv.
        seed: A whole number from 0 up.
    """
    folder = launched()
    values = Form(SyntheticData).values(document.plain(data))
    spec, path = validated(SyntheticData, values, folder, "data."), _new_file(file)
    if seed < 0:
        raise InputError(f"the seed is {seed}; give a whole number from 0 up")
    truth = fit(spec, seed)
    rows = export.write(spec, truth, seed, path)
    _show([f"Wrote {rows:,} rows to {path}.", f"Bayes accuracy: {truth.bayes_accuracy:.3f}.", *truth.notes])


def _run(values: document.Document, folder: Path) -> None:
    home, pool = Home.at(None), Pool.found()
    plan = make_plan(values, folder, pool.machine)
    with workers(plan.loads), claims.running(home.store):
        key = stages(plan, plan.missing(home.store), home, pool)
    if not len((stored := record.load(home.store, key)).tables["metrics"]):
        raise RuntimeError(f"no cell has a result: {stored.rows('failures')[0]['reason']}")


def _new_file(name: str) -> Path:
    path = Home.at(None).folder("generated") / name
    if Path(name).name != name or path.exists() or export.truth_path(path).exists():
        raise InputError(f"file: {name!r} is taken, or names a folder; give a new file's name, such as people.csv")
    export.check_path(path)
    return path


def _show(lines: Sequence[str]) -> None:
    get_run_logger().info("\n".join(lines))
    create_markdown_artifact(fenced("\n".join(lines)), description="Generated data")
