"""Whether the people of earlier requests stay forgotten while later requests are met."""

from unlearnlab.report import drawing
from unlearnlab.report.drawing import Picture, label
from unlearnlab.report.numbers import Numbers, spread
from unlearnlab.report.sweeps import line
from unlearnlab.report.table import Entry, Table
from unlearnlab.report.tables import by_cell
from unlearnlab.store.record import CellRecord
from unlearnlab.store.summary import Mean, of_requests

_STEP = "request"  # among a cell's values
_PANELS = 4
_SEQUENCES = 2
_Found = dict[tuple[str, str, int, str], Mean]  # by cell, method, request and metric


def table(numbers: Numbers) -> Table:
    found = of_requests(numbers.record)
    metrics = _titles(found)
    columns = {f"{title} {when}": (name, when) for name, title in metrics.items() for when in ("then", "at the end")}
    if any(key[3] == "rise" for key in found):  # of the first metric, paired by person
        columns |= {"Rise": ("rise", "at the end")}
    rows: list[list[Entry]] = []
    for steps in _sequences(numbers).values() if found else ():
        last = steps[max(steps)]
        for method in numbers.methods:
            for request, own in steps.items():
                cells = {"then": own, "at the end": last}
                means = [found.get((cells[when], method, request, name)) for name, when in columns.values()]
                rows += [[last, method, request, *means]] * any(means)
    caption = (
        "Each request's people, right after their own request and after the last one, with 95% intervals. "
        "They stay forgotten if the method's numbers stay with Gold's. A rise is that of the first measure."
    )
    return by_cell(numbers, "requests", caption, ["Method", "Request", *columns], rows)


def figure(numbers: Numbers) -> Picture | None:
    if not (found := of_requests(numbers.record)):
        return None
    metrics = _titles(found)
    sequences = _sequences(numbers)
    titles, left_out = spread(list(sequences), _SEQUENCES)
    earlier = max(max(sequences[title]) for title in titles) - 1  # the last request has no later step
    requests, fewer = spread([str(each + 1) for each in range(max(earlier, 1))], _PANELS)
    drawn, panels = drawing.grid(len(titles) * len(metrics), len(requests), 2.1, sharey="row", sharex=True)
    looks = drawing.looks(numbers.methods)
    for row, (title, name) in zip(panels, ((title, name) for title in titles for name in metrics), strict=True):
        steps = sequences[title]
        for axes, request in zip(row, map(int, requests), strict=True):
            for method, look in looks.items():
                line(axes, list(steps), [found.get((cell, method, request, name)) for cell in steps.values()], look)
            drawing.reference(axes, 0.5 if name == "auc" else None)
            axes.locator_params("x", integer=True)
            axes.set_title(f"{label(title, 32, 2)}\nThe people of request {request}".strip())
        drawing.keep_within(row, y=numbers.range_of(name))
        row[0].set_ylabel(metrics[name])
    for axes in panels[-1]:
        axes.set_xlabel("Requests met")
    drawing.legend(drawn, looks)
    caption = "Earlier people as later requests are met. They stay forgotten if a method's line stays with Gold's."
    return Picture.of("requests", caption + (fewer or left_out), drawn)


def _titles(found: _Found) -> dict[str, str]:
    titles = {"accuracy": "Accuracy", "utility": "R²", "score": "Score", "auc": "AUC"}
    measured = {key[3] for key in found}
    return {name: title for name, title in titles.items() if name in measured}


def _sequences(numbers: Numbers) -> dict[str, dict[int, str]]:
    """Each step's cell, by the values of the other swept settings."""
    sequences: dict[str, dict[int, str]] = {}
    for cell in numbers.record.cells:
        if _STEP in cell.values:
            sequences.setdefault(_others(cell), {})[cell.values[_STEP]] = cell.label
    return sequences


def _others(cell: CellRecord) -> str:
    return ", ".join(f"{key}={value}" for key, value in cell.values.items() if key != _STEP)
