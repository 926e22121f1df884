"""The flows that users start from Prefect's UI, its API or a schedule. Their docstrings are shown there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow, get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run

from unlearnlab._errors import InputError
from unlearnlab.flows.study import study as study_flow
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.errors import validated
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study
from unlearnlab.synthesis import export
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.tasks.launched import fenced, launched
from unlearnlab.tasks.pool import Pool
from unlearnlab.tasks.refusals import NoResultError, log_refusals_plainly
from unlearnlab.tasks.run import started

log_refusals_plainly()


@flow(name="study")
def from_form(study: dict[str, Any] | None = None) -> None:
    """Run a study that you fill in here. Paths are relative to the folder of the cpu pool's worker."""
    folder = launched()
    form = Form(Study)
    given = document.plain(study or {})
    if (shown := form.shown(given)) != given:  # so that "Copy to new run" shows what came in a file's shape
        with get_client(sync_client=True) as client:
            client.update_flow_run(UUID(flow_run.id), parameters={"study": shown})
    run_study({"name": flow_run.name, "data": {}} | form.values(given), folder)


@flow(name="study", flow_run_name="{study}")
def by_name(study: str = "demo", settings: list[str] | None = None) -> None:
    """Run a preset or a study file.

    Args:
        study: A preset's name, or a file's path from the folder of the cpu pool's worker.
        settings: Changes to it, each as in data.kl=5.
    """
    folder = launched()
    source = folder / study if (folder / study).is_file() else study
    values, own = document.read(source, document.overrides_of(settings or ()))
    run_study(values, folder if source == study else own)


@flow(name="generate", flow_run_name="generate {file}")
def generate(data: dict[str, Any] | None = None, file: str = "data.parquet", seed: int = 0) -> None:
    """Write synthetic people, and their truth beside them, into `generated/` in the worker's home.

    Args:
        file: A new file's name, ending in .parquet or .csv.
        seed: A whole number from 0 up.
    """
    folder = launched()
    values = Form(SyntheticData).values(document.plain(data or {}))
    spec = validated(SyntheticData, values, folder, "data.")
    path = _new_file(file)
    if seed < 0:
        raise InputError(f"the seed is {seed}; give a whole number from 0 up")
    truth = fit(spec, seed)
    rows = export.write(spec, truth, seed, path)
    _show([f"Wrote {rows:,} rows to {path}.", f"Bayes accuracy: {truth.bayes_accuracy:.3f}.", *truth.notes])


def run_study(values: document.Document, folder: Path) -> None:
    home = Home.at(None)
    if isinstance(name := values.get("name"), str) and name:
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(UUID(flow_run.id), name[:200])
    pool = Pool.found()
    with started(values, folder, home, pool.machine) as run:
        key = study_flow(run, pool)
    if not len((stored := record.load(home.store, key)).tables["metrics"]):
        raise NoResultError(f"no cell has a result: {stored.rows('failures')[0]['reason']}")


def _new_file(name: str) -> Path:
    path = Home.at(None).folder("generated") / name
    if Path(name).name != name or path.exists() or export.truth_path(path).exists():
        raise InputError(f"file: {name!r} is taken, or names a folder; give a new file's name, such as people.csv")
    export.check_path(path)
    return path


def _show(lines: Sequence[str]) -> None:
    get_run_logger().info("\n".join(lines))
    create_markdown_artifact(fenced("\n".join(lines)), description="Generated data")
