"""MLflow's copy of a record, for browsing. Nothing reads it back, and it can be made again at any time."""

import json
import logging
import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from unlearnlab.store.home import Home
from unlearnlab.store.keys import slug
from unlearnlab.store.record import CellRecord, Record
from unlearnlab.store.redactions import redaction_means
from unlearnlab.store.summary import over_seeds
from unlearnlab.store.tracking import files_of

_KEY = "unlearnlab.content"
_Numbers = list[tuple[str, float | None, int]]  # name, value, step


def mirror(home: Home, record: Record, report: Path, drawn: Callable[[], object] = lambda: None) -> tuple[str, str]:
    """The ids of the record's experiment and parent run. Results that MLflow already shows are not logged again.

    `drawn` waits until the report is written.
    """
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with FileLock(home.folder("mlflow") / "mirror.lock"):  # creating the database, or a run, races
        client = MlflowClient(home.tracking_uri)
        experiment = experiment_of(client, home, record.study)
        for earlier in client.search_runs([experiment], f"tags.`{_KEY}` = '{record.content}'", max_results=50_000):
            if "mlflow.parentRunId" not in earlier.data.tags and earlier.info.status == "FINISHED":
                return experiment, str(earlier.info.run_id)
            if (
                client.get_run(earlier.data.tags.get("mlflow.parentRunId", earlier.info.run_id)).info.status
                == "RUNNING"
            ):
                client.delete_run(earlier.info.run_id)  # left by a process that died while it logged
        tags = {_KEY: record.content, "mlflow.note.content": record.description}
        created = client.create_run(experiment, tags=tags, run_name=record.study).info
        parent, files = created.run_id, files_of(home, created.artifact_uri)
        versions = {f"version.{name}": version for name, version in record.versions.items()}
        _log(client, parent, _shared(record) | versions, {}, [])
        for name, params, own_tags, numbers in _children(record):
            links = {_KEY: record.content, "mlflow.parentRunId": parent}
            child = client.create_run(experiment, tags=links, run_name=name).info.run_id
            _log(client, child, params, own_tags, numbers)
            client.set_terminated(child, "FAILED" if "failure" in own_tags else "FINISHED")
        drawn()
        with TemporaryDirectory() as folder:
            settings = {cell.label or record.study: cell.settings for cell in record.cells}
            (study := Path(folder, "study.json")).write_text(json.dumps(settings, indent=2))
            for path in (study, report):
                files.log_artifact(str(path))
        client.set_terminated(parent)
    return experiment, str(parent)


def experiment_of(client: MlflowClient, home: Home, name: str) -> str:
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    local = home.tracking_uri.startswith("sqlite:")  # a server chooses the place itself
    place = (home.folder("mlflow") / "artifacts").as_uri() if local else None
    return client.create_experiment(name, place, {"mlflow.experimentKind": "custom_model_development"})


def _shared(record: Record) -> dict[str, Any]:
    """The settings on which all cells agree, and the sweep."""
    first, *others = (_flat(cell.settings) for cell in record.cells)
    agreed = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    return agreed | _flat(record.document.get("sweep") or {}, "sweep.")


def _children(record: Record) -> Iterator[tuple[str, dict[str, Any], dict[str, str], _Numbers]]:
    numbers, tags = _numbers(record), defaultdict[tuple[str, str], dict[str, str]](dict)
    for row in record.rows("verdicts"):
        tags[row["cell"], row["method"]] |= {key: row[key] for key in ("verdict", "utility", "reason")}
    for row in record.rows("failures"):
        tags[row["cell"], row["method"]]["failure"] = row["reason"]
    cells: dict[str, CellRecord] = {cell.label: cell for cell in record.cells}
    for label, method in dict.fromkeys([*numbers, *tags]):
        own = _flat(cells[label].methods.get(method, {}), "method.")
        params = {"method": method, "cell": label, **cells[label].values, **own}
        yield f"{method} | {label}" if label else method, params, tags[label, method], numbers[label, method]


def _numbers(record: Record) -> dict[tuple[str, str], _Numbers]:
    """Means under the metrics' own names; intervals, single seeds and audits in sections of their own."""
    numbers: dict[tuple[str, str], _Numbers] = defaultdict(list)
    redactions = {(cell, "redaction"): means for cell, means in redaction_means(record).items()}
    for key, means in (over_seeds(record) | redactions).items():
        for name, mean in means.items():
            numbers[key] += [
                (name, mean.value, 0),
                (f"low/{name}", mean.low, 0),
                (f"high/{name}", mean.high, 0),
            ]
    for row in record.rows("metrics"):
        numbers[row["cell"], row["method"]].append((f"by_seed/{row['metric']}", row["value"], row["seed"]))
    for row in record.rows("audits"):
        name = "{attack}_{level}_{metric}".format(**row)
        ends = [(f"{section}/{name}", row[column], 0) for section, column in _AUDIT_SECTIONS]
        numbers[row["cell"], row["method"]] += ends
    return numbers


_AUDIT_SECTIONS = (("audit", "value"), ("low", "low"), ("high", "high"))


def _log(client: MlflowClient, run: str, params: dict[str, Any], tags: dict[str, str], numbers: _Numbers) -> None:
    moment = int(time.time() * 1000)
    client.log_batch(
        run,
        # MLflow would store infinity as 1.8e308.
        [
            Metric(_name(name), value, moment, step)
            for name, value, step in numbers
            if value is not None and math.isfinite(value)
        ],
        [Param(_name(key), _text(value)) for key, value in params.items() if value is not None],
        [RunTag(key, _text(value)) for key, value in tags.items()],
    )


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _name(text: str) -> str:
    """One name that MLflow dislikes would reject the whole batch."""
    return re.sub(r"[^\w ./-]|\.{2,}|/{2,}|[./]$", "_", text)[:250]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:5000]


def unmirror(home: Home, study: str) -> int:
    """Delete a study's runs with their files, and its experiment unless that holds other runs. Returns their number."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with FileLock(home.folder("mlflow") / "mirror.lock"):
        client, retired, count = MlflowClient(home.tracking_uri), f"removed {slug(study)} ", 0
        backend = client._tracking_client.store  # as `mlflow gc` uses it, which would empty all of the user's trash
        for experiment in client.search_experiments(ViewType.ALL, max_results=50_000):
            number = experiment.experiment_id
            if experiment.name not in (study, retired + number):
                continue
            runs = list(page := client.search_runs([number], run_view_type=ViewType.ALL))
            while page.token:
                runs += (page := client.search_runs([number], run_view_type=ViewType.ALL, page_token=page.token))
            ours = [run.info for run in runs if _KEY in run.data.tags]
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(number)
            whole = len(ours) == len(runs) and number != "0"  # MLflow's default experiment cannot be deleted
            if whole:  # renamed first, so that a new run never meets half of the old
                client.rename_experiment(number, retired + number)
            for run in ours:
                client.delete_run(run.run_id)
                if (files := files_of(home, run.artifact_uri)).list_artifacts():
                    files.delete_artifacts()
                for place in (run.run_id, f"{number}/{run.run_id}"):  # its emptied folder, if that is in this home
                    with suppress(OSError):
                        (home.path / "mlflow" / "artifacts" / place).rmdir()
                if hasattr(backend, "_hard_delete_run"):  # a server keeps the rows until its own `mlflow gc`
                    backend._hard_delete_run(run.run_id)
            if whole:
                client.delete_experiment(number)
            if whole and hasattr(backend, "_hard_delete_experiment"):
                backend._hard_delete_experiment(number)
            count += len(ours)
    return count
