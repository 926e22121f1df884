"""What `run` prints: the verdicts, the attacks behind them, and the comparison over seeds."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from unlearnlab.audit.attack import ACCESS, Attack, Comparison, SeedAttack
from unlearnlab.report import field, reasons, requests, tables, verdicts
from unlearnlab.report.baselines import about_baselines
from unlearnlab.report.measures import EPSILON, EXCESS, STRONGEST, measures_of
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Ranked, mark_of, shown
from unlearnlab.report.text import aligned, printable
from unlearnlab.store.record import Record
from unlearnlab.store.summary import BREAKDOWNS, Mean


def _columns(kind: type[Attack]) -> dict[str, str]:
    return {each.key: each.column for each in measures_of(kind) if each.column}


_Rows = Mapping[tuple[str, str], Sequence[str]]  # by cell and method
_WIDTH = 120
_METRICS = 30
_PARTS = ("test", "retain", "forget")
_UNDECIDING = _columns(Comparison)
_MARKS = {"best": " ●", "tied": " ○", "": ""}
_ABOUT_MARKS = "● is the best method, and ○ are those not shown to be worse."
_SHORT = {"leaks": "leaks", "no_leak_found": "none", "inconclusive": "unsure", "not_tried": "untried"}


def as_text(record: Record) -> str:
    numbers = Numbers(record)
    parts = [
        _verdicts(numbers),
        _grid(numbers),
        _wrapped([*reasons.limits(numbers), *reasons.doubts(numbers)], indent="  "),
        _comparison(numbers),
        _metrics(numbers),
        _requests(numbers),
        _undeciding(numbers),
        _redactions(numbers),
        _remarks(record),
        _wrapped([numbers.wording.twin_warning]),
    ]
    return f"{printable(record.study)}: " + "\n\n".join(filter(None, parts)) + "\n"


def _verdicts(numbers: Numbers) -> str:
    if not numbers.verdicts:
        return ""
    entries = {place: _verdict(numbers, *place) for place in numbers.verdicts}
    header = [name for name in next(iter(entries.values())) if any(own[name] for own in entries.values())]
    rows = {place: [own[name] for name in header] for place, own in entries.items()}
    audited = {cell for cell, _ in rows}
    failed = _failed(numbers, len(header))
    rows |= {place: row for place, row in failed.items() if place[0] in audited and place[1] != "redaction"}
    key = verdicts.about_strongest(numbers)
    if "remains" in header:
        meanings = {
            "remains": "a 95% upper bound on the share of Full's leak",
            numbers.measure(EPSILON).column: "a 95% lower bound; 0 proves nothing",
            **{name: "less Gold's" for name in header if name.startswith("Δ")},
            "cost": "over retraining's",
        }
        key += [
            " ".join(f"{name}: {meaning}." for name, meaning in meanings.items() if name in header),
            "labels, outputs, weights: the leak found by an attacker who has no more than that.",
        ]
    key.append(_caveats(numbers, numbers.present(STRONGEST, "utility_row_cost")))
    return "\n".join(["verdicts, with 95% intervals", _table(numbers, header, rows), _wrapped(key)]).rstrip()


def _verdict(numbers: Numbers, cell: str, method: str) -> dict[str, str]:
    row = numbers.verdicts[cell, method]
    gaps = {
        "Δ acc": numbers.get(cell, method, "utility_row_accuracy_difference"),
        f"Δ {numbers.wording.utility[:4]}": numbers.get(cell, method, "utility_row_difference"),
    }
    return {
        "verdict": row["verdict"],
        "attack": row["attack"] or "",
        "AUC": _interval(numbers.get(cell, method, STRONGEST), digits=2),
        "Δ recall": _interval(numbers.get(cell, method, EXCESS), digits=2),
        "remains": shown(verdicts.remaining(row))[0],
        numbers.measure(EPSILON).column: shown(verdicts.epsilon(numbers, cell, method))[0],
        "utility": row["utility"] or "",
        **{name: f"{gap.value:+z.3f}" if gap else "" for name, gap in gaps.items()},
        "cost": _value(numbers.get(cell, method, "utility_row_cost")),
        **{access: _SHORT.get(row[f"with_{access}"], "") for access in ACCESS},
    }


def _grid(numbers: Numbers) -> str:
    if not (attacks := verdicts.tried(numbers)):
        return ""
    rows = {
        place: [shown(verdicts.auc(numbers, *place, kind), verdicts.MISSING)[0] for kind in attacks]
        for place in numbers.verdicts
    }
    table = _table(numbers, attacks, rows)
    return "\n".join([verdicts.about_grid(numbers), table, _wrapped([verdicts.about_attacks(numbers)])])


def _comparison(numbers: Numbers) -> str:
    if numbers.verdicts and not len(numbers.record.tables["metrics"]):  # scores come with no models to compare
        return ""
    columns = {f"accuracy_{part}": f"{part} acc" for part in _PARTS}
    columns |= {f"utility_{part}": f"{part} {numbers.wording.utility}" for part in _PARTS} | _columns(SeedAttack)
    metrics = numbers.present(*columns)
    rows = {
        place: [*(_spread(own.get(metric)) for metric in metrics), _value(own.get("cost")) + _mark(own.get("cost"))]
        for place, own in numbers.of.items()
    }
    header = [*map(columns.__getitem__, metrics), "cost"]
    counts, unit = numbers.over()
    means = f"means over {' or '.join(map(str, counts))} {unit}s ± their 95% intervals"
    basis = means if max(counts, default=1) > 1 else f"one {unit}, so no intervals"
    title = f"The study's own models: {basis}" if numbers.verdicts else basis
    width = tables.about_width(numbers).strip()
    notes = _wrapped([width, _caveats(numbers, [*metrics, "cost"]), about_baselines(numbers)])
    return f"{title}\n{_table(numbers, header, rows | _failed(numbers, len(header)))}\n{notes}".rstrip()


def _metrics(numbers: Numbers) -> str:
    """Those that the study asked for, in as many tables as their width needs. The report has classes and groups."""
    keys = [key for key in field.keys(numbers) if not key.startswith(BREAKDOWNS)]
    if not field.asked_for(numbers):
        return ""
    blocks: list[str] = []
    start = 0
    for end in range(1, min(len(keys), _METRICS) + 1):
        if blocks and max(map(len, (table := _of_keys(numbers, keys[start:end])).splitlines())) <= _WIDTH:
            blocks[-1] = table
        else:
            start = end - 1
            blocks.append(_of_keys(numbers, keys[start:end]))
    more = f" The report has {len(keys) - _METRICS:,} more." * (len(keys) > _METRICS)
    notes = _wrapped([_caveats(numbers, keys)])
    return f"The field's metrics, as fractions. The report defines them.{more}\n" + "\n".join([*blocks, notes]).rstrip()


def _of_keys(numbers: Numbers, keys: Sequence[str]) -> str:
    rows = {place: [_spread(own.get(key)) for key in keys] for place, own in numbers.of.items()}
    return _table(numbers, [numbers.measure(key).title for key in keys], rows)


def _requests(numbers: Numbers) -> str:
    if not (table := requests.table(numbers)).rows:
        return ""
    start = 0 if len({row[0] for row in table.rows}) > 1 else 1  # with no other sweep, the cell is the last step's
    rows = [[shown(entry)[0] for entry in row[start:]] for row in table.rows]
    title = "Each request's people, right after their own request and after the last one. Compare them with Gold's."
    return f"{title}\n{aligned([name.lower() for name in table.header[start:]], rows)}"


def _caveats(numbers: Numbers, keys: Sequence[str]) -> str:
    baseline = ["† is the baseline: retraining at a limited cost."] * bool(numbers.baselines)
    return " ".join([*tables.caveats(numbers, keys, _ABOUT_MARKS), *baseline])


def _undeciding(numbers: Numbers) -> str:
    if not (keys := numbers.present(*_UNDECIDING)):
        return ""
    rows = {
        place: [_interval(own.get(key)) for key in keys]
        for place, own in numbers.of.items()
        if any(key in own for key in keys)
    }
    title = "Measures that decide no verdict. Gold's row is what true retraining scores."
    return f"{title}\n{_table(numbers, [_UNDECIDING[key] for key in keys], rows)}"


def _failed(numbers: Numbers, columns: int) -> dict[tuple[str, str], list[str]]:
    return {(row["cell"], row["method"]): ["failed", *[""] * (columns - 1)] for row in numbers.record.rows("failures")}


def _table(numbers: Numbers, header: Sequence[str], rows: _Rows) -> str:
    """A sweep's cell is the first column where there is room, and otherwise a heading over its rows."""
    order = {cell: place for place, cell in enumerate(numbers.cells)}
    places = sorted(rows, key=lambda place: order[place[0]])
    lines = [[place[1] + " †" * (place in numbers.baselines), *rows[place]] for place in places]
    table = aligned(["method", *header], lines)
    if not numbers.cells[0]:
        return table
    with_cells = aligned(
        ["cell", "method", *header], [[cell, *line] for (cell, _), line in zip(places, lines, strict=True)]
    )
    if max(map(len, with_cells.splitlines())) <= _WIDTH:
        return with_cells
    return "\n".join(_under_headings(table.splitlines(), [cell for cell, _ in places]))


def _under_headings(lines: Sequence[str], cells: Sequence[str]) -> Iterator[str]:
    yield from lines[:2]
    for line, cell, before in zip(lines[2:], cells, ["", *cells], strict=False):
        if cell != before:
            yield f"[{printable(cell)}]"
        yield line


def _redactions(numbers: Numbers) -> str:
    swept = ["cell"] if numbers.cells[0] else []
    cells = numbers.redactions
    keys = [key for key in dict.fromkeys(key for own in cells.values() for key in own) if key != "redaction_cost"]
    lines = [[*[cell] * len(swept), *(_spread(own.get(key)) for key in keys)] for cell, own in cells.items()]
    header = [*swept, *(numbers.measure(key).title.lower() for key in keys)]
    title = "Redaction: means for one point, or totals for a sequence; ± 95% over seeds, or one seed's points.\n"
    return title + aligned(header, lines) if cells else ""


def _remarks(record: Record) -> str:
    def where(cell: str) -> str:
        return f" in {cell}" if cell else ""

    lines = [f"Note{where(cell.label)}: {note}" for cell in record.cells for note in cell.notes]
    for row in record.rows("failures"):
        lines += f"{row['method']} failed{where(row['cell'])}: {row['reason']}".splitlines()
    return "\n".join(map(printable, lines))


def _wrapped(paragraphs: Sequence[str], indent: str = "") -> str:
    return "\n".join(
        textwrap.fill(printable(each), _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        for each in paragraphs
        if each
    )


def _value(mean: Mean | None) -> str:
    if mean is None:
        return ""
    return verdicts.MISSING if math.isnan(mean.value) else f"{mean.value:.3f}"


def _spread(mean: Mean | None) -> str:
    least = "≥ " * (isinstance(mean, Ranked) and mean.at_least)
    if mean is None or mean.low is None or mean.high is None:
        return least + _value(mean) + _mark(mean)
    reach = f"{mean.high - mean.value:.3f}"
    if reach != f"{mean.value - mean.low:.3f}" and not math.isclose(mean.high - mean.value, mean.value - mean.low):
        digits = 2 if mean.high - mean.low > 0.1 else 3  # it was cut to what the measure can be, which is a round end
        return f"{_value(mean)} [{round(mean.low, digits):zg}, {round(mean.high, digits):zg}]{_mark(mean)}"
    return f"{_value(mean)} ± {reach}{_mark(mean)}"


def _mark(mean: Mean | None) -> str:
    return _MARKS[mark_of(mean)]


def _interval(mean: Mean | None, digits: int = 3) -> str:
    if mean is None or mean.low is None:
        return _value(mean)
    return f"{_value(mean)} [{mean.low:.{digits}f}, {mean.high:.{digits}f}]{_mark(mean)}"
