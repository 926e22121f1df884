"""The tables that describe a study's data."""

from typing import Any

from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Entry, Table
from unlearnlab.report.tables import by_cell
from unlearnlab.store.ranges import SHARE
from unlearnlab.store.summary import Mean

_MOST_CLASSES = 20  # past which the matrices are left to `unlearnlab generate`
_HARDER = "; identities and binning make the real task harder."


def datasets(numbers: Numbers) -> Table:
    rows: list[list[Entry]] = []
    for (cell,), seeds in numbers.grouped("datasets", "cell").items():
        errors = [each["kl_error"] for each in seeds if each["kl_error"] is not None]
        sizes = [seeds[0][key] for key in ("rows", "identities", "classes")]
        rows.append([cell, *sizes, bayes_accuracy(seeds), f"{max(errors):.2g}" if errors else None])
    header = ["Rows", "Identities", "Classes", "Bayes accuracy", "Worst relative miss of KL"]
    caption = "The twin." if numbers.wording.twin else "The data."
    if not _truths(numbers):
        width = 3 if any(row[3] for row in rows) else 2  # not every model has classes
        return by_cell(numbers, "data", caption, header[:width], [row[: width + 1] for row in rows])
    caption += " Bayes accuracy is the best possible on independent rows of the fitted Gaussians"
    caption += ". It and KL describe the twin, and not the real table." if numbers.wording.twin else _HARDER
    width = 5 if any(row[-1] for row in rows) or not numbers.wording.twin else 4  # a twin may have no target for KL
    return by_cell(numbers, "data", caption, header[:width], [row[: width + 1] for row in rows])


def bayes_accuracy(seeds: list[dict[str, Any]]) -> Mean | None:
    values = [each["bayes_accuracy"] for each in seeds if each["bayes_accuracy"] is not None]
    return Mean.of(values if len(set(values)) > 1 else values[:1]).within(SHARE) if values else None


def divergences(numbers: Numbers) -> Table:
    rows = [
        [cell, _class(truth, p), _class(truth, q), float(wanted[p][q]) if wanted else None, reached]
        for cell, truth in _truths(numbers)
        for wanted in [truth.get("kl_target")]
        for p, row in enumerate(truth.get("kl") or ())
        for q, reached in enumerate(row)
        if p != q and len(row) <= _MOST_CLASSES
    ]
    return by_cell(
        numbers,
        "kl",
        "KL(p‖q), from class p to class q, in the first seed's data.",
        ["p", "q", "Target", "Reached"],
        rows,
    )


def means(numbers: Numbers) -> Table:
    small = [(cell, truth) for cell, truth in _truths(numbers) if 0 < len(truth.get("means") or ()) <= _MOST_CLASSES]
    classes = max((len(truth["means"]) for _, truth in small), default=0)
    rows = [
        [cell, column, *values, *[None] * (classes - len(values))]
        for cell, truth in small
        for column, *values in zip(truth["columns"], *truth["means"], strict=True)
    ]
    header = ["Latent column", *(f"Class {_class(small[0][1], label)}" for label in range(classes))]
    return by_cell(numbers, "means", "The classes' means in the first seed's data.", header, rows)


def constraints(numbers: Numbers) -> Table:
    rows = [
        [
            cell,
            _subject(each["columns"]),
            each["label"],
            each["wanted"],
            each["reached"],
            "yes" if each["met"] else "no",
        ]
        for cell, truth in _truths(numbers)
        for each in truth.get("constraints") or ()
    ]
    header = ["Constraint", "Class", "Wanted", "Reached", "Met"]
    return by_cell(numbers, "constraints", "How far each constraint was met.", header, rows)


def roles(numbers: Numbers) -> Table:
    rows = [
        [cell, each["column"], each["role"], each["intraclass"]]
        for cell, truth in _truths(numbers)
        for each in truth.get("roles") or ()
    ]
    caption = (
        "Each column's role in the twin. Its intraclass correlation is that of one person's rows, besides what their "
        "classes explain."
    )
    return by_cell(numbers, "roles", caption, ["Column", "Role", "Intraclass correlation"], rows)


def temperatures(numbers: Numbers) -> Table:
    rows = [
        [cell, f"{each['temperature']:.3g}", each["count"]]
        for cell, truth in _truths(numbers)
        for each in truth.get("temperatures") or ()
    ]
    caption = "How many people have each temperature. One who has a single row has none."
    return by_cell(numbers, "temperatures", caption, ["Temperature", "People"], rows)


def _class(truth: dict[str, Any], place: int) -> str | int:
    """A twin's classes have names."""
    names = truth.get("classes") or ()
    return str(names[place]) if place < len(names) else place


def _subject(columns: list[str]) -> str:
    return f"{'mean' if len(columns) == 1 else 'covariance'} of {' and '.join(columns)}"


def _truths(numbers: Numbers) -> list[tuple[str, dict[str, Any]]]:
    return [(cell.label, cell.truth) for cell in numbers.record.cells if cell.truth]
