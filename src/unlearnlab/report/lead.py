"""What a reader sees first: the finding, one grid of verdicts, and what they must know to read it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from unlearnlab.audit.reason import listed
from unlearnlab.report import reasons
from unlearnlab.report.finding import WORST_FIRST, advice, finding, outcomes
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Baseline, Control, Entry, Table, Word, remarked
from unlearnlab.report.verdicts import remaining
from unlearnlab.store.summary import cell_titles

_COLUMNS = 8  # cells, past which the grid counts them


@dataclass(frozen=True)
class Lead:
    finding: str
    advice: str  # how to get a verdict, where there is none
    twin: str
    grid: Table
    key: dict[str, str]  # the grid's words, and their meanings
    limits: list[str]
    warnings: list[tuple[str, str]]  # each with any traceback

    @classmethod
    def of(cls, numbers: Numbers) -> "Lead":
        table = grid(numbers)
        twin = numbers.wording.twin_warning
        limits = reasons.limits(numbers)
        return cls(finding(numbers), advice(numbers), twin, table, _key(numbers, table), limits, _warnings(numbers))


def grid(numbers: Numbers) -> Table:
    """The methods, and then the controls."""
    methods, controls = outcomes(numbers)
    baselines = {name for _, name in numbers.baselines}
    named: list[tuple[str, Mapping[str, str]]] = [
        *((Baseline(name) if name in baselines else name, own) for name, own in methods.items()),
        *((Control(name), own) for name, own in controls.items()),
    ]
    cells = numbers.record.cells
    swept = listed(list(cells[0].values) or ["the sweep"])
    if len(cells) == 1:
        caption = f"Verdicts at {cells[0].label}" if cells[0].label else "Verdicts"
        entries = [_alone(numbers, cells[0].label, name, own) for name, own in named]
    elif len(cells) <= _COLUMNS:
        caption = f"Verdicts by {swept}"
        titles = cell_titles(numbers.record).items()
        entries = [{title: _judged(numbers, cell, name, own) for cell, title in titles} for name, own in named]
    else:
        caption = f"How often each verdict came, over {len(cells):,} settings of {swept}"
        entries = [_counted(numbers, name, own) for name, own in named]
    header = [title for title in (entries[0] if entries else ()) if any(own[title] is not None for own in entries)]
    rows = [[name, *map(own.get, header)] for (name, _), own in zip(named, entries, strict=True)]
    return Table("overview", caption, ["Method", *header], rows if numbers.verdicts else [])


def _alone(numbers: Numbers, cell: str, method: str, own: Mapping[str, str]) -> dict[str, Entry]:
    row = numbers.verdicts.get((cell, method))
    cost = numbers.get(cell, method, "utility_row_cost")
    return {
        "Verdict": Word(own[cell]),
        "Remains": remaining(row) if row else None,
        "Utility": Word(row["utility"]) if row and row["utility"] else None,
        "Cost": cost.value if cost else None,
    }


def _judged(numbers: Numbers, cell: str, method: str, own: Mapping[str, str]) -> Word | None:
    utility = numbers.verdicts.get((cell, method), {}).get("utility")
    remark = f"utility {utility}" if utility in ("damaged", "unclear") else ""
    return remarked(own[cell], remark) if cell in own else None


def _counted(numbers: Numbers, method: str, own: Mapping[str, str]) -> dict[str, Entry]:
    counts = Counter(own.values())
    counts["damaged"] = sum(numbers.verdicts.get((cell, method), {}).get("utility") == "damaged" for cell in own)
    return {word.replace("_", " ").capitalize(): counts[word] or None for word in (*WORST_FIRST, "damaged")}


def _key(numbers: Numbers, table: Table) -> dict[str, str]:
    forgotten = numbers.wording.forgotten
    quality = numbers.wording.quality
    methods, controls = outcomes(numbers)
    meanings = {
        "leaks": f"An attack still found traces of the {forgotten} to forget. "
        "One sound method in twenty is called leaky by chance.",
        "failed": "It gave no model to judge.",
        "inconclusive": "No attack succeeded, but the audit could not rule a leak out. This is not a pass.",
        "not_audited": "No audit ran in that setting.",
        "no_leak_found": f"This speaks for these attacks on these {forgotten}, and proves no forgetting.",
    }
    found = {outcome for own in (*methods.values(), *controls.values()) for outcome in own.values()}
    key = {word.replace("_", " "): meaning for word, meaning in meanings.items() if word in found and table.rows}
    if "Remains" in table.header:
        key["remains"] = "At most this share of Full's leak is left, with 95% confidence. A bound can pass 100%."
    if {row["utility"] for row in numbers.verdicts.values()} - {None}:
        key["utility"] = f"Whether {quality} stays near Gold's: it is kept, damaged, or unclear from so few rows."
    if "Cost" in table.header:
        key["cost"] = numbers.wording.cost
    if numbers.baselines:
        key["baseline"] = "Retraining at a limited cost, which a method must beat to be worth its risk."
    return key | {name: _about_control(numbers, name) for name in controls}


def _about_control(numbers: Numbers, name: str) -> str:
    if name == "gold":
        return f"A control that never saw the {numbers.wording.forgotten} to forget. Each method tries to match it."
    own = "A control: the model" if name == "full" else "A control: its method's own model"
    return f"{own} before unlearning, trained with the {numbers.wording.forgotten} to forget. It should leak."


def _warnings(numbers: Numbers) -> list[tuple[str, str]]:
    """Failures and notes, each once for all the cells that share it."""
    failures: dict[str, dict[str, list[str]]] = {}  # by first line and method: the cells
    traces: dict[str, str] = {}
    for row in numbers.record.rows("failures"):
        first, _, trace = row["reason"].partition("\n")
        failures.setdefault(first, {}).setdefault(row["method"], []).append(row["cell"])
        traces.setdefault(first, trace)
    notes: dict[str, list[str]] = {}
    for cell in numbers.record.cells:
        for note in cell.notes:
            notes.setdefault(note, []).append(cell.label)

    def where(cells: list[str]) -> str:
        return "" if len(cells) == len(numbers.cells) else reasons.some_cells(cells, len(numbers.cells))

    found = []
    for first, methods in failures.items():
        places: dict[str, list[str]] = {}
        for method, cells in methods.items():
            places.setdefault(where(cells), []).append(method)
        who = "; ".join(f"{listed(names)} failed{f' in {place}' * bool(place)}" for place, names in places.items())
        found.append((f"{who}: {first}", traces[first]))
    return found + [(f"In {where(cells)}: {note}" if where(cells) else note, "") for note, cells in notes.items()]
