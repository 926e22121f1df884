"""A redaction experiment in summary: what the terminal, the report and MLflow all show."""

from collections import defaultdict
from typing import Any

import numpy as np

from unlearnlab.store.ranges import ranges_of
from unlearnlab.store.record import Record
from unlearnlab.store.summary import Mean

_Rows = list[dict[str, Any]]


def redaction_means(record: Record) -> dict[str, dict[str, Mean]]:
    """Cell → measure → mean. Intervals are over seeds; with one seed, over points that were redacted one by one."""
    cells: dict[str, dict[int, _Rows]] = defaultdict(lambda: defaultdict(list))
    for row in record.rows("redactions"):
        cells[row["cell"]][row["seed"]].append(row)
    sequence = {cell.label: (cell.settings.get("redaction") or {}).get("sequence") for cell in record.cells}
    range_of = ranges_of(record)
    found = {}
    for cell, seeds in cells.items():
        samples = [(_sequence if sequence[cell] else _singles)(rows) for rows in seeds.values()]
        found[cell] = {
            f"redaction_{name}": Mean.of(
                values if len(samples) == 1 else [float(np.mean(each[name])) for each in samples]
            ).within(range_of(f"redaction_{name}"))
            for name, values in samples[0].items()
        }
    return found


def _singles(rows: _Rows) -> dict[str, list[float]]:
    return _shared(rows) | {
        "confidence": [row["confidence_after"] for row in rows],
        "epochs": [row["epochs"] for row in rows],
        "accuracy": [row["accuracy"] for row in rows],
        "accuracy_change": [row["accuracy"] - row["accuracy_before"] for row in rows],
        "seconds": [row["seconds"] for row in rows],
        "speedup": [rows[0]["training_seconds"] / float(np.mean([row["seconds"] for row in rows]))],
        "cost": [row["cost"] for row in rows],
    }


def _sequence(rows: _Rows) -> dict[str, list[float]]:
    turns = list({row["turn"]: row for row in rows}.values())
    summed = [name for name in ("epochs", "returned", "recovered", "seconds", "cost") if turns[0][name] is not None]
    totals = {name: [sum(turn[name] for turn in turns)] for name in summed}
    last = turns[-1]
    return (
        _shared(rows)
        | {"accuracy": [last["accuracy"]], "accuracy_change": [last["accuracy"] - last["accuracy_before"]]}
        | totals
    )


def _shared(rows: _Rows) -> dict[str, list[float]]:
    shares = {"redacted": [float(np.mean([row["redacted"] for row in rows]))]}
    for model in ("target", "remove", "redact"):
        if rows[0][f"{model}_in"] is not None:
            shares[f"{model}_in"] = [float(np.mean([row[f"{model}_in"] > 0.5 for row in rows]))]
    return shares
