"""MLflow's copy of a record, for browsing. Nothing reads it back, and it can be made again at any time."""

import json
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from unlearnlab.store import mlflow_pages
from unlearnlab.store.home import Home
from unlearnlab.store.keys import digest, slug
from unlearnlab.store.record import CellRecord, Record
from unlearnlab.store.redactions import redaction_means
from unlearnlab.store.report_files import SUMMARY, listed
from unlearnlab.store.summary import Mean, cell_titles, of_audits, of_requests, over_seeds, value_text
from unlearnlab.store.tracking import MlflowError, files_of, holds_a_file, lock, opened

_KEY = "unlearnlab.content"
_PARENT = "mlflow.parentRunId"
_NOTE = "mlflow.note.content"  # a run's description, in Markdown
_WHOLE = "unlearnlab.files"  # on a parent that has all of its report's files, and not only the page
_IN_SIGHT = 20  # characters of a run's name that MLflow's list shows before it is widened
_LONGEST = 250  # characters in the name of a run, a metric or a parameter
_VERDICT_TAGS = ("verdict", "attack", "with_labels", "with_outputs", "with_weights", "utility", "reason")
_Numbers = list[tuple[str, float | None, int]]  # name, value, step


def mirror(home: Home, record: Record, report: Path, drawn: Callable[[], object] = lambda: None) -> tuple[str, str]:
    """The ids of the record's experiment and parent run. Results that MLflow already shows are not logged again.

    `drawn` waits until the report is written.
    """
    with opened(home) as client, lock(home):
        experiment = experiment_of(client, home, record.study)
        same = f"tags.`{_KEY}` = '{record.content}'"
        earlier = _runs(client, experiment, same, ViewType.ACTIVE_ONLY)
        parent = next((run for run in earlier if _PARENT not in run.data.tags and run.info.status == "FINISHED"), None)
        if parent is None:
            for run in earlier:  # left by a process that died while it logged or removed them
                client.delete_run(run.info.run_id)
            parent = _log_runs(client, experiment, record)
        parent_id = str(parent.info.run_id)
        files = files_of(home, parent.info.artifact_uri)
        if _WHOLE not in parent.data.tags or report.name not in [each.path for each in files.list_artifacts()]:
            drawn()
            _log_files(files, record, report)
            _describe(client, parent, record, report.parent)
            client.set_experiment_tag(experiment, *mlflow_pages.saved_view(record, parent_id, same))
            client.set_tag(parent_id, _WHOLE, "all")
        if parent.info.status != "FINISHED":
            client.set_terminated(parent_id)
    return experiment, parent_id


def _log_files(files: Any, record: Record, report: Path) -> None:
    """The report's own figures and tables, and none of the user's that lie among them. The page comes last."""
    with TemporaryDirectory() as folder:
        study = Path(folder, "study.json")
        study.write_text(json.dumps({cell.label or record.study: cell.settings for cell in record.cells}, indent=2))
        files.log_artifact(str(study))
    for path in sorted(listed(report.parent)):
        if path.parent != report.parent:
            files.log_artifact(str(path), path.parent.name)
    files.log_artifact(str(report))


def _describe(client: MlflowClient, parent: Run, record: Record, folder: Path) -> None:
    """Show the report's summary on the parent's own page, unless the user has written something else there."""
    if folder / SUMMARY in listed(folder) and parent.data.tags.get(_NOTE, "") in ("", _text(record.description)):
        summary = (folder / SUMMARY).read_text(encoding="utf-8")
        client.set_tag(parent.info.run_id, _NOTE, mlflow_pages.description(parent.info, summary))


def unmirror(home: Home, study: str, contents: Collection[str]) -> int:
    """Delete a study's runs with their files, and its experiment unless that holds more. Returns their number.

    In an MLflow that others may share, a run is the study's only if it shows one of these records' `contents`.
    MLflow keeps the rows of what is deleted until its own `mlflow gc`.
    """
    with opened(home) as client, lock(home):
        if not (experiment := client.get_experiment_by_name(study)):
            return 0
        number = experiment.experiment_id
        is_active = experiment.lifecycle_stage == "active"
        runs = _runs(client, number, "", ViewType.ALL)
        mirrored = [run for run in runs if _KEY in run.data.tags]
        ours = [run for run in mirrored if home.has_own_mlflow or run.data.tags[_KEY] in contents]
        ours.sort(key=lambda run: _PARENT in run.data.tags)  # parents first: each vouches for its children
        for run in ours:
            if run.info.lifecycle_stage == "active":
                client.delete_run(run.info.run_id)
            if (view := mlflow_pages.view_tag(run.info.run_id)) in experiment.tags and is_active:
                client.delete_experiment_tag(number, view)
            if _PARENT not in run.data.tags and (files := files_of(home, run.info.artifact_uri)).list_artifacts():
                files.delete_artifacts()
                if holds_a_file(files):  # S3 can deny a delete without an error
                    raise MlflowError(
                        f"a report is still at {run.info.artifact_uri} after it was deleted; allow deletes there"
                    )
                for place in (run.info.run_id, f"{number}/{run.info.run_id}"):  # its emptied folder, if in this home
                    with suppress(OSError):
                        (home.mlflow_files / place).rmdir()
        deletable = is_active and number != "0"  # the default experiment always stays
        if deletable and ours and len(ours) == len(runs) and not _holds_more_than_runs(client, number):
            client.rename_experiment(number, f"removed {slug(study)} {number}")  # which frees the name
            client.delete_experiment(number)
    return sum(run.info.lifecycle_stage == "active" for run in ours)


def experiment_of(client: MlflowClient, home: Home, name: str) -> str:
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    place = home.mlflow_files.as_uri() if home.mlflow_database else None  # a server chooses the place itself
    return client.create_experiment(name, place, {"mlflow.experimentKind": "custom_model_development"})


def _runs(client: MlflowClient, experiment: str, condition: str, view: int) -> list[Run]:
    page = client.search_runs([experiment], condition, view)
    runs = list(page)
    while page.token:
        page = client.search_runs([experiment], condition, view, page_token=page.token)
        runs += page
    return runs


def _holds_more_than_runs(client: MlflowClient, experiment: str) -> bool:
    traces = client.search_traces(locations=[experiment], max_results=1, include_spans=False)
    return bool(traces or client.search_logged_models([experiment], max_results=1))


def _log_runs(client: MlflowClient, experiment: str, record: Record) -> Run:
    """Returns the parent run, which is not yet marked as finished."""
    tags = {_KEY: record.content, _NOTE: _text(record.description)}
    parent = client.create_run(experiment, tags=tags, run_name=_run_name(record.study))
    versions = {f"version.{name}": version for name, version in record.versions.items()}
    _log(client, parent.info.run_id, _shared(record) | versions, {}, [])
    links = {_KEY: record.content, _PARENT: parent.info.run_id}
    for name, params, own_tags, numbers in _children(record):
        child = client.create_run(experiment, tags=dict(links), run_name=_run_name(name)).info.run_id
        _log(client, child, params, own_tags, numbers)
        client.set_terminated(child, "FAILED" if "failure" in own_tags else "FINISHED")
    return parent


def _shared(record: Record) -> dict[str, Any]:
    """The settings on which all cells agree, and the sweep."""
    first, *others = (_flat(cell.settings) for cell in record.cells)
    agreed = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    return agreed | _flat(record.document.get("sweep") or {}, "sweep.")


def _children(record: Record) -> Iterator[tuple[str, dict[str, Any], dict[str, str], _Numbers]]:
    numbers = _numbers(record)
    tags: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row in record.rows("verdicts"):
        tags[row["cell"], row["method"]] |= {key: row[key] for key in _VERDICT_TAGS if row[key] is not None}
    for row in record.rows("failures"):
        tags[row["cell"], row["method"]]["failure"] = row["reason"]
    cells: dict[str, CellRecord] = {cell.label: cell for cell in record.cells}
    order = {label: place for place, label in enumerate(cells)}
    places = sorted(dict.fromkeys([*numbers, *tags]), key=lambda place: order[place[0]])
    names = _cell_names(record, _IN_SIGHT - max((len(f" | {method}") for _, method in places), default=0))
    for label, method in places:
        own = _flat(cells[label].methods.get(method, {}), "method.")
        params = {"method": method, "cell": label, **cells[label].values, **own}
        yield f"{names[label]} | {method}" if label else method, params, tags[label, method], numbers[label, method]


def _cell_names(record: Record, room: int) -> dict[str, str]:
    """MLflow cuts a run's name short, so the swept values lead, with their keys' last words only if those fit too."""
    keyed = {
        cell.label: ", ".join(f"{key.rpartition('.')[2]}={value_text(value)}" for key, value in cell.values.items())
        for cell in record.cells
    }
    fits = all(0 < len(name) <= room for name in keyed.values()) and len(set(keyed.values())) == len(keyed)
    return keyed if fits else cell_titles(record)


def _numbers(record: Record) -> dict[tuple[str, str], _Numbers]:
    """Means under the metrics' own names; intervals, single seeds and audits in sections of their own."""
    numbers: dict[tuple[str, str], _Numbers] = defaultdict(list)
    redactions = {(cell, "redaction"): means for cell, means in redaction_means(record).items()}
    for key, means in (over_seeds(record) | redactions).items():
        for name, mean in means.items():
            numbers[key] += _with_ends(name, mean)
    for row in record.rows("metrics"):
        numbers[row["cell"], row["method"]].append((f"by_seed/{row['metric']}", row["value"], row["seed"]))
    for key, means in of_audits(record).items():
        for name, mean in means.items():
            numbers[key] += _with_ends(name, mean, "audit/")
    for (cell, method, request, metric), mean in of_requests(record).items():
        numbers[cell, method] += _with_ends(f"request_{request}/{metric}", mean)
    for row in record.rows("verdicts"):
        numbers[row["cell"], row["method"]].append(("audit/remaining", row["remaining"], 0))
    return numbers


def _with_ends(name: str, mean: Mean, section: str = "") -> _Numbers:
    return [(section + name, mean.value, 0), (f"low/{name}", mean.low, 0), (f"high/{name}", mean.high, 0)]


def _log(client: MlflowClient, run: str, params: dict[str, Any], tags: dict[str, str], numbers: _Numbers) -> None:
    moment = int(time.time() * 1000)
    names = _distinct({name for name, _, _ in numbers})
    client.log_batch(
        run,
        # MLflow would store infinity as 1.8e308.
        [
            Metric(names[name], value, moment, step)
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
    return re.sub(r"[^\w ./-]|\.{2,}|/{2,}|(?<=/)\.(?=/)|[./]$", "_", text[:_LONGEST])


def _distinct(texts: Collection[str]) -> dict[str, str]:
    """Names that would meet, as those of the classes <5 and >5 do, each end in a digest of their own."""
    counts = Counter(map(_name, texts))
    return {
        text: name if counts[name] == 1 or name == text else f"{name[: _LONGEST - 9]}_{digest(text.encode())[:8]}"
        for text, name in zip(texts, map(_name, texts), strict=True)
    }


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:5000]


def _run_name(text: str) -> str:
    """A name that is too long keeps a digest of the whole, so that two cells are still told apart."""
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 12]}... {digest(text.encode())[:8]}"
