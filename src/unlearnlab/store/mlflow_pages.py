"""How MLflow's UI shows a study: its addresses, a saved view of its runs, and the front page of `serve`.

Left to itself, the UI opens on traces, folds a study's runs under their parent, and charts only the first ten. None of
its settings has a public interface, so `tests/services/test_results_in_browsers.py` tries each on the real one.
"""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from unlearnlab.store.record import Record

_TRAINING = "machine_learning"  # the UI's mode for runs; its other is for traces
_VIEW = "mlflow.sharedViewState.unlearnlab-"  # an experiment's tag, which ends in the parent run's id
_LONGEST_NOTE = 5000  # characters, on any server
_NAME = "attributes.`Run Name`"
_NAME_WIDTH = 240  # pixels
_ASSISTANT_SEEN = "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"  # or its panel takes a quarter of the window
_FIGURE = re.compile(r"\]\((figures/[^()\s]+)\)")
_COLUMN_END = re.compile(r"(?<!---)(?<!---:) \| ")
_OPENING = """<script>
const [defaults, start] = %s;
if (!location.hash) history.replaceState(null, "", start);
for (const key in defaults) localStorage[key] ??= JSON.stringify(defaults[key]);
</script>"""


def runs_page(experiment: str, parent: str) -> str:
    """What follows the address of the UI: a row for the study, and one for each of its cells and methods."""
    return f"#/experiments/{experiment}/runs?workflowType={_TRAINING}&viewStateShareKey=unlearnlab-{parent}"


def file_page(experiment: str, parent: str, path: str) -> str:
    return f"#/experiments/{experiment}/runs/{parent}/artifacts/{path}?workflowType={_TRAINING}"


def view_tag(parent: str) -> str:
    return _VIEW + parent


def saved_view(record: Record, parent: str, condition: str) -> tuple[str, str]:
    """The experiment's tag that holds the view of those runs that meet `condition`, and its value."""
    swept = [f"params.`{key}`" for key in record.cells[0].values]
    metrics = _main_metrics(record)
    tags = ["tags.`verdict`", "tags.`utility`"] if len(record.tables["verdicts"]) else []
    columns = [*tags, *(f"metrics.`{name}`" for name in metrics), *swept]
    charts = [
        {"type": "BAR", "uuid": name, "metricKey": name, "metricSectionId": "main", "isGenerated": False}
        for name in metrics
    ]
    section: dict[str, object] = {"uuid": "main", "name": "Main results", "display": True, "isReordered": True}
    state = {
        "searchFilter": condition,
        "orderByKey": "attributes.`start_time`",  # without the quotes, the UI would fold the runs under their parent
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": columns,
        "columnOrder": [_NAME, *columns],
        "columnWidths": {_NAME: _NAME_WIDTH, **dict.fromkeys(columns, 130)},
        "compareRunCharts": charts,
        "compareRunSections": [section | {"columns": 1}],
        "isAccordionReordered": True,
    }
    finished = datetime.fromisoformat(record.finished)
    view = {"name": f"Results of {finished:%Y-%m-%d %H:%M} UTC", "createdAt": int(finished.timestamp() * 1000)}
    return view_tag(parent), json.dumps(view | {"state": json.dumps(state)})


def _main_metrics(record: Record) -> list[str]:
    """Leakage, utility and cost, by their names in MLflow."""
    audits = record.tables["audits"]["metric"].unique().to_pylist()
    seeds = record.tables["metrics"]["metric"].unique().to_pylist()
    leakage = ["audit/verdict_all_strongest_auc"] * ("strongest_auc" in audits)
    leakage = leakage or ["audit/remaining"] * bool(record.tables["verdicts"]["remaining"].drop_null())
    leakage = leakage or ["delta_forgetting_score"] * ("delta_forgetting_score" in seeds)
    return [*leakage, *(name for name in ("accuracy_test", "utility_test", "cost") if name in seeds)]


def description(parent: Any, summary: str) -> str:
    """A report's summary, with links to its files and as many of its paragraphs as fit. `parent` is a run's `info`."""
    place = parent.experiment_id, parent.run_id
    links = {"Report": "index.html", "Figures": "figures", "Tables": "tables"}
    if not _FIGURE.search(summary):
        del links["Figures"]
    text = " · ".join(f"[{title}]({file_page(*place, path)})" for title, path in links.items())
    text += f" · [Compare the runs]({runs_page(*place)})"
    summary = _COLUMN_END.sub("&emsp; | ", summary)  # MLflow leaves no room between a table's columns
    for paragraph in _FIGURE.sub(lambda link: f"]({file_page(*place, link[1])})", summary).split("\n\n"):
        if len(text) + 2 + len(paragraph) > _LONGEST_NOTE:
            break
        text += f"\n\n{paragraph}"
    return text


def opening_on_runs(page: str, experiments: Sequence[Any]) -> str:
    """The UI's `page`, made to open on the latest study's runs. `experiments` are MLflow's, the newest first.

    A browser also gets defaults, for what its user has not yet chosen: the mode for runs, and all runs in sight.
    """
    views = sorted(
        (json.loads(value)["createdAt"], each.experiment_id, key.removeprefix(_VIEW))
        for each in experiments
        for key, value in each.tags.items()
        if key.startswith(_VIEW)
    )
    numbers = [each.experiment_id for each in experiments if each.experiment_id != "0"]
    latest = {experiment: parent for _, experiment, parent in views}
    defaults: dict[str, object] = {"mlflow.workflowType_v1": _TRAINING, _ASSISTANT_SEEN: True}
    for number in numbers:
        expanded = {latest[number]: True} if number in latest else {}
        state = {"runsHiddenMode": "SHOW_ALL", "runsExpanded": expanded}
        state |= {"columnOrder": [_NAME], "columnWidths": {_NAME: _NAME_WIDTH}}
        defaults[f'MLflowLocalStorage-1.1-ExperimentPage-["{number}"]-ReactComponentState'] = state
    start = runs_page(*views[-1][1:]) if views else f"#/experiments/{numbers[0]}/runs" if numbers else "#/experiments"
    return page.replace("</head>", _OPENING % json.dumps([defaults, start]).replace("<", r"\u003c") + "</head>", 1)
