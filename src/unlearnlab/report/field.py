"""The field's metrics and a study's own: their values, their definitions, and their parts by class and by group."""

import math
from collections.abc import Iterator

from unlearnlab.report import tables
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Entry, Table, shown
from unlearnlab.store.summary import BREAKDOWNS

_FROM_ACCURACIES = ("ua", "ra", "ta", "aus")
_PARTS = {  # a table's name: its caption, and its metrics. Any other metric with parts is the study's own.
    "classes": ("Accuracy on the test rows of each class.", ("accuracy_class",)),
    "groups": (
        "The test rows by group, and the largest gaps between groups.",
        ("accuracy_group", "utility_group", "statistical_parity", "equal_opportunity", "equalised_odds"),
    ),
}


def keys(numbers: Numbers) -> list[str]:
    return [key for key in numbers.keys if numbers.described(key)]


def asked_for(numbers: Numbers) -> bool:
    """Whether there is more to show at a glance than every classifier's study has."""
    return any(key not in _FROM_ACCURACIES and not key.startswith(BREAKDOWNS) for key in keys(numbers))


def metrics(numbers: Numbers) -> Table:
    whole = [key for key in keys(numbers) if ":" not in key]
    return tables.estimates(numbers, "metrics", f"{tables.basis(numbers)} Shares are fractions.", whole)


def parts(numbers: Numbers) -> Iterator[Table]:
    """There may be a thousand classes, so here the methods are the columns."""
    left = [key for key in keys(numbers) if ":" in key]
    for name, (caption, bases) in [*_PARTS.items(), ("parts", ("The parts of the study's own metrics.", ()))]:
        own = [key for key in left if not bases or key.partition(":")[0] in bases]
        left = [key for key in left if key.partition(":")[0] not in bases]
        rows: list[list[Entry]] = [
            [cell, numbers.measure(key).title, *means]
            for cell in numbers.cells
            for key in own
            if any(means := [numbers.get(cell, method, key) for method in numbers.methods])
        ]
        caption = " ".join([caption, tables.basis(numbers), *tables.caveats(numbers, own)])
        yield tables.by_cell(numbers, name, caption, ["Measure", *numbers.methods], rows)


def definitions(numbers: Numbers) -> Table:
    rows: list[list[Entry]] = []
    of_base: dict[str, list[str]] = {}
    for key in keys(numbers):
        of_base.setdefault(key.partition(":")[0], []).append(key)
    for base, own in of_base.items():
        measure = numbers.measure(base)
        rows.append([measure.title, base, measure.meaning, measure.ideal, _golds(numbers, own)])
    caption = "What each is. Where Gold has several values, by cell, class or group, the table gives their range."
    return Table("definitions", caption, ["Metric", "Name", "Definition", "Ideal value", "Gold's value"], rows)


def _golds(numbers: Numbers, own: list[str]) -> str:
    means = (numbers.get(cell, "gold", key) for cell in numbers.cells for key in own)
    known = sorted((mean for mean in means if mean and math.isfinite(mean.value)), key=lambda mean: mean.value)
    return " to ".join(dict.fromkeys(shown(mean)[0] for mean in (*known[:1], *known[-1:])))
