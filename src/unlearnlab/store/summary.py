"""Means over seeds with their intervals: what the terminal, the report and MLflow all show."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from unlearnlab.audit.arrays import Floats
from unlearnlab.store.ranges import Range, ranges_of
from unlearnlab.store.record import Record

# Metrics of one class or one group. There may be a thousand, so methods are neither tested nor ranked on them.
BREAKDOWNS = ("accuracy_class:", "accuracy_group:", "utility_group:")


@dataclass(frozen=True)
class Mean:
    """A mean and Student's 95% interval, which one value does not have."""

    value: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Mean":
        mean = float(np.mean(values))
        count = len(values)
        if count < 2 or not math.isfinite(mean):
            return cls(mean, None, None)
        half_width = float(scipy.special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1)) / math.sqrt(count)
        return cls(mean, mean - half_width, mean + half_width)

    def within(self, limits: Range) -> "Mean":
        """With its interval cut to what the measure can be. A mean that lies outside shows the limits to be wrong."""
        if self.low is None or self.high is None or not limits.least <= self.value <= limits.most:
            return self
        return Mean(self.value, max(self.low, limits.least), min(self.high, limits.most))


def over_seeds(record: Record) -> dict[tuple[str, str], dict[str, Mean]]:
    """(cell, method) → metric → mean, in the record's order."""
    values: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in record.rows("metrics"):
        values[row["cell"], row["method"]][row["metric"]].append(row["value"])
    range_of = ranges_of(record)
    return {
        place: {metric: Mean.of(each).within(range_of(metric)) for metric, each in own.items()}
        for place, own in values.items()
    }


def of_audits(record: Record) -> dict[tuple[str, str], dict[str, Mean]]:
    """(cell, method) → attack_level_metric → estimate."""
    range_of = ranges_of(record)
    found: dict[tuple[str, str], dict[str, Mean]] = defaultdict(dict)
    for row in record.rows("audits"):
        key = "{attack}_{level}_{metric}".format(**row)
        found[row["cell"], row["method"]][key] = Mean(row["value"], row["low"], row["high"]).within(range_of(key))
    return dict(found)


def of_requests(record: Record) -> dict[tuple[str, str, int, str], Mean]:
    """By cell, method, request and metric."""
    range_of = ranges_of(record)
    found = {}
    first: dict[str, str] = {}  # each cell's first metric, of which `rise` is a difference
    for row in record.rows("requests"):
        fit = first.setdefault(row["cell"], row["metric"])
        limits = range_of(fit).of_differences if row["metric"] == "rise" else range_of(row["metric"])
        mean = Mean(row["value"], row["low"], row["high"])
        found[row["cell"], row["method"], row["request"], row["metric"]] = mean.within(limits)
    return found


def cell_titles(record: Record) -> dict[str, str]:
    """By each cell's label: its swept values without their keys, unless those alone do not tell the cells apart."""
    titles = {cell.label: ", ".join(map(value_text, cell.values.values())) for cell in record.cells}
    return titles if len(set(titles.values())) == len(titles) else {label: label for label in titles}


def value_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def by_seed(rows: Sequence[Mapping[str, Any]], metrics: Sequence[str]) -> tuple[list[str], Floats]:
    """The methods in one cell's rows of `metrics`, and their values [metrics, methods, seeds], with NaN for a gap."""

    def places(column: str) -> dict[Any, int]:
        return {name: place for place, name in enumerate(dict.fromkeys(row[column] for row in rows))}

    methods = places("method")
    seeds = places("seed")
    wanted = {name: place for place, name in enumerate(metrics)}
    values = np.full((len(metrics), len(methods), len(seeds)), np.nan)
    for row in rows:
        if row["metric"] in wanted:
            values[wanted[row["metric"]], methods[row["method"]], seeds[row["seed"]]] = row["value"]
    return list(methods), values
