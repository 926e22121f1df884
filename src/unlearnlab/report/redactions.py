"""The figures and tables of the shadow attack's ranking, and of a redaction experiment."""

from typing import Any

import numpy as np

from unlearnlab.report import drawing
from unlearnlab.report.drawing import Picture, label
from unlearnlab.report.measures import measure
from unlearnlab.report.numbers import Numbers, spread
from unlearnlab.report.sweeps import line, places_of
from unlearnlab.report.table import Entry, Table
from unlearnlab.report.tables import by_cell

_TOP = 10
_CELLS = 3
_LINES = 12
_MODELS = ("target", "remove", "redact")


def summary(numbers: Numbers) -> Table:
    keys = list(dict.fromkeys(key for own in numbers.redactions.values() for key in own))
    rows = [[cell, *map(own.get, keys)] for cell, own in numbers.redactions.items()]
    caption = (
        "Means for one redaction, or totals for a sequence. The 95% intervals are over seeds, "
        "or with one seed over its points. Times depend on the machine and its load; the cost does not."
    )
    return by_cell(numbers, "redaction", caption, [measure(key).title for key in keys], rows)


def by_setting(numbers: Numbers) -> Picture | None:
    cells = [cell for cell in numbers.record.cells if "redaction_confidence" in numbers.redactions.get(cell.label, {})]
    if len(cells) < 2:
        return None
    key, *others = cells[0].values
    figure, (row,) = drawing.grid(1, 3)
    for axes, name in zip(row, ("confidence", "accuracy_change", "epochs"), strict=True):
        places = places_of(axes, [cell.label if others else cell.values[key] for cell in cells], 3)
        means = [numbers.redactions[cell.label].get(f"redaction_{name}") for cell in cells]
        line(axes, places, means, {"color": drawing.COLOURS[0], "marker": "o"})
        drawing.reference(axes, measure(f"redaction_{name}").chance)
        drawing.keep_within([axes], y=numbers.range_of(f"redaction_{name}"))
        axes.set(xlabel="" if others else label(key, 32), ylabel=measure(f"redaction_{name}").title)
    return Picture.of("redaction_settings", "Single redactions across the sweep, with 95% intervals.", figure)


def judged(numbers: Numbers) -> Picture | None:
    groups = {
        cell: rows for (cell,), rows in numbers.grouped("redactions", "cell").items() if rows[0]["target"] is not None
    }
    if not groups:
        return None
    cells, left_out = spread(list(groups), _CELLS)
    figure, (row,) = drawing.grid(1, len(cells), sharey=True)
    for cell, axes in zip(cells, row, strict=True):
        names = [name for name in _MODELS if groups[cell][0][name] is not None]
        boxes = [[point[name] for point in groups[cell]] for name in names]
        axes.boxplot(boxes, tick_labels=[name.title() for name in names], widths=0.5, flierprops={"markersize": 3})
        axes.set_title(label(cell, 32, 3))
        drawing.reference(axes, 0)
    row[0].set_ylabel("Confidence that the point is in")
    caption = "Each point's mean confidence under independent attacks, none of which stopped the redaction."
    return Picture.of("redaction_judged", caption + left_out, figure)


def sequence(numbers: Numbers) -> Picture | None:
    cells, left_out = spread([cell for cell, own in numbers.redactions.items() if "redaction_recovered" in own], _LINES)
    if not cells:
        return None
    figure, ((axes,),) = drawing.grid(1, 1, 3.2)
    groups = numbers.grouped("redactions", "cell", "seed")
    looks = drawing.looks(cells)
    for cell in cells:
        rows = next(rows for key, rows in groups.items() if key[0] == cell)
        turns = {row["turn"]: (done, row) for done, row in enumerate(rows, start=1)}.values()
        accuracies = [rows[0]["accuracy_before"], *(row["accuracy"] for _, row in turns)]
        axes.plot([0, *(done for done, _ in turns)], accuracies, **{**looks[cell], "markersize": 3})
        recovered = np.reshape([(done, row["accuracy"]) for done, row in turns if row["recovered"]], (-1, 2))
        axes.scatter(recovered[:, 0], recovered[:, 1], 70, facecolors="none", edgecolors=looks[cell]["color"])
    drawing.keep_within([axes], y=numbers.range_of("accuracy_test"))
    axes.set(xlabel="Points redacted", ylabel="Test accuracy")
    axes.locator_params("x", integer=True)
    if cells[0]:
        drawing.legend(figure, {cell.replace("redaction.method.", ""): look for cell, look in looks.items()}, 44)
    caption = "Accuracy after each redaction of the first seed's queue. A ring marks a recovery."
    return Picture.of("redaction_sequence", caption + left_out, figure)


def points(numbers: Numbers) -> Table:
    rows = [
        [cell, *(point[key] for key in ("row", "identity", "label", "part", "confidence"))]
        for cell, own in _rankings(numbers).items()
        for point in sorted(own, key=lambda point: -point["confidence"])[:_TOP]
    ]
    caption = "The training points of the first seed's Full that the shadow attack is surest of. Above 0 means in."
    return by_cell(numbers, "vulnerable_points", caption, ["Row", "Identity", "Class", "Part", "Confidence"], rows)


def people(numbers: Numbers) -> Table:
    rows: list[list[Entry]] = []
    for cell, own in _rankings(numbers).items():
        each: dict[str, list[float]] = {}
        for point in own:
            each.setdefault(point["identity"], []).append(point["confidence"])
        if len(each) < len(own):  # otherwise the people are the points
            ranked = sorted(each, key=lambda name: -np.mean(each[name]))[:_TOP]
            rows += [[cell, name, len(each[name]), float(np.mean(each[name]))] for name in ranked]
    header = ["Identity", "Rows", "Mean confidence"]
    return by_cell(numbers, "vulnerable_people", "The people that it is surest of.", header, rows)


def _rankings(numbers: Numbers) -> dict[str, list[dict[str, Any]]]:
    """Cells that share their Full share their ranking, and the first stands for them."""
    distinct: dict[tuple[float, ...], tuple[str, list[dict[str, Any]]]] = {}
    for (cell,), rows in numbers.grouped("vulnerable", "cell").items():
        distinct.setdefault(tuple(row["confidence"] for row in rows), (cell, rows))
    return dict(distinct.values())
