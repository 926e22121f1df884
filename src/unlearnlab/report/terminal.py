"""The comparison that `run` prints."""

from unlearnlab.audit.attack import Attack, Comparison, MembershipAttack, SeedAttack
from unlearnlab.report.measures import measure, measures_of
from unlearnlab.report.text import aligned, printable
from unlearnlab.store.record import Record
from unlearnlab.store.redactions import redaction_means
from unlearnlab.store.summary import Mean, over_seeds


def _columns(kind: type[Attack]) -> dict[str, str]:
    return {each.key: each.column for each in measures_of(kind) if each.column}


_METRICS = {"accuracy_test": "test acc", "accuracy_retain": "retain acc", "accuracy_forget": "forget acc"}
_METRICS |= _columns(SeedAttack)
_AUDITS = _columns(MembershipAttack) | {"utility_row_accuracy_difference": "accuracy less Gold's"}
_UNDECIDING = _columns(Comparison)


def as_text(record: Record) -> str:
    swept = ["cell"] if record.cells[0].label else []
    parts = [_comparison(record, swept), *_audits(record, swept), _redactions(record, swept), _remarks(record)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _comparison(record: Record, swept: list[str]) -> str:
    means = over_seeds(record)
    shown = [metric for metric in _METRICS if any(metric in own for own in means.values())]
    rows = {
        key: [*(_spread(own.get(metric)) for metric in shown), f"{own['cost'].value:.3f}"] for key, own in means.items()
    }
    rows |= {(row["cell"], row["method"]): ["failed", *[""] * len(shown)] for row in record.rows("failures")}
    order = {cell.label: place for place, cell in enumerate(record.cells)}
    lines = [[*key[not swept :], *rows[key]] for key in sorted(rows, key=lambda key: order[key[0]])]
    seeds = len(record.tables["datasets"]["seed"].unique())
    basis = f"means over {seeds} seeds ± their 95% intervals" if seeds > 1 else "one seed, so no intervals"
    return f"{printable(record.study)}: {basis}\n" + aligned(
        [*swept, "method", *map(_METRICS.__getitem__, shown), "cost"], lines
    )


def _audits(record: Record, swept: list[str]) -> list[str]:
    found: dict[tuple[str, str], dict[str, str]] = {}
    for row in record.rows("audits"):
        interval = "" if row["low"] is None else f" [{row['low']:.3f}, {row['high']:.3f}]"
        own = found.setdefault((row["cell"], row["method"]), {})
        own["{attack}_{level}_{metric}".format(**row)] = f"{row['value']:.3f}{interval}"
    verdicts = {(row["cell"], row["method"]): [row["verdict"], row["utility"]] for row in record.rows("verdicts")}
    titles = (
        "Audit, with 95% intervals. An AUC of 0.5 is chance.",
        "Measures that decide no verdict. Gold's row is what true retraining scores.",
    )
    tables = []
    for title, columns, words in zip(
        titles, (_AUDITS, _UNDECIDING), (["verdict", "utility"] * bool(verdicts), []), strict=True
    ):
        if shown := [column for column in columns if any(column in own for own in found.values())]:
            lines = [
                [
                    *key[not swept :],
                    *verdicts.get(key, ["", ""])[: len(words)],
                    *(own.get(each, "") for each in shown),
                ]
                for key, own in found.items()
            ]
            tables.append(f"{title}\n" + aligned([*swept, "method", *words, *map(columns.__getitem__, shown)], lines))
    return tables


def _redactions(record: Record, swept: list[str]) -> str:
    cells = redaction_means(record)
    keys = [key for key in dict.fromkeys(key for own in cells.values() for key in own) if key != "redaction_cost"]
    lines = [[*[cell] * len(swept), *(_spread(own.get(key)) for key in keys)] for cell, own in cells.items()]
    header = [*swept, *(measure(key).title.lower() for key in keys)]
    title = "Redaction: means for one point, or totals for a sequence; ± 95% over seeds, or one seed's points.\n"
    return title + aligned(header, lines) if cells else ""


def _remarks(record: Record) -> str:
    def where(cell: str) -> str:
        return f" in {cell}" if cell else ""

    lines = [f"Note{where(cell.label)}: {note}" for cell in record.cells for note in cell.notes]
    for row in record.rows("verdicts"):
        if (row["method"], row["verdict"]) in (("full", "inconclusive"), ("gold", "leaks")):
            lines.append(f"{row['method']}{where(row['cell'])}: {row['reason']}")
    for row in record.rows("failures"):
        lines += f"{row['method']} failed{where(row['cell'])}: {row['reason']}".splitlines()
    return "\n".join(map(printable, lines))


def _spread(mean: Mean | None) -> str:
    if mean is None:
        return ""
    return f"{mean.value:.3f}" + ("" if mean.high is None else f" ± {mean.high - mean.value:.3f}")
