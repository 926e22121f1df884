"""The tables that lead a report: one row for each method, and then its attacks."""

from dataclasses import replace
from typing import Any

from unlearnlab.audit import whole_class
from unlearnlab.audit.attack import ACCESS
from unlearnlab.audit.catalog import BATTERY, two_sided
from unlearnlab.audit.findings import ALPHA
from unlearnlab.audit.reason import listed
from unlearnlab.report.measures import EPSILON, EXCESS, STRONGEST
from unlearnlab.report.numbers import Numbers, auc_of, excess_of, p_value_of
from unlearnlab.report.table import LEAK_MARK, Bound, Entry, Floor, Leak, Table, Whole, Word
from unlearnlab.report.tables import by_cell, caveats
from unlearnlab.store.summary import Mean

MISSING = "n/a"
_SEES = {kind: each.sees for kind, each in BATTERY.items()} | {each.kind: each.sees for each in whole_class.ATTACKS}
_DETAILS = {  # the columns of `attacks`, and how their measures' keys end
    "Identity AUC": "identity_auc",
    "Identity TPR at 1%": "identity_tpr_at_1pct_fpr",
    "Row AUC": "row_auc",
    "Row TPR at 1%": "row_tpr_at_1pct_fpr",
    "Recall": "row_recall",
    "Excess": "row_excess",
}


def verdicts(numbers: Numbers) -> Table:
    entries = {place: _verdict(numbers, *place) for place in numbers.verdicts}
    header = _filled(list(entries.values()))
    rows = [[*place, *map(own.get, header)] for place, own in entries.items()]
    caption = ["The verdicts, with 95% intervals.", *about_strongest(numbers)]
    if "Remains" in header:
        caption += [
            "“Remains” bounds the share of Full's leak that is left.",
            *["The bound on ε is from below, and 0 proves nothing."] * bool(numbers.present(EPSILON)),
            "The last three columns give the verdict for an attacker who has no more than that.",
        ]
    caption += caveats(numbers, numbers.present(STRONGEST, "utility_row_cost"))
    return by_cell(numbers, "verdicts", " ".join(caption), ["Method", *header], rows)


def _verdict(numbers: Numbers, cell: str, method: str) -> dict[str, Entry]:
    def word(column: str) -> Word | None:
        return Word(row[column]) if row[column] else None

    def estimates(*keys: str) -> dict[str, Entry]:
        return {numbers.measure(key).title: numbers.get(cell, method, key) for key in keys}

    row = numbers.verdicts[cell, method]
    return {
        "Verdict": word("verdict"),
        "Attack": row["attack"],
        **estimates(STRONGEST, EXCESS),
        "Remains": remaining(row),
        numbers.measure(EPSILON).title: epsilon(numbers, cell, method),
        "Utility": word("utility"),
        **estimates("utility_row_accuracy_difference", "utility_row_difference", "utility_row_cost"),
        **{f"With {access}": word(f"with_{access}") for access in ACCESS},
    }


def remaining(verdict: dict[str, Any]) -> Bound | Whole | None:
    if verdict["remaining"] is None:
        return None
    return (Whole if verdict["method"] == verdict["reference"] else Bound)(verdict["remaining"])


def epsilon(numbers: Numbers, cell: str, method: str) -> Floor | None:
    found = numbers.get(cell, method, EPSILON)
    return Floor(found.value) if found else None


def about_strongest(numbers: Numbers) -> list[str]:
    recall = (
        "Recall is the share of the forgotten class's rows that an attack picks out. Utility leaves that class out."
    )
    return [_about_auc(numbers)] * bool(numbers.attacks) + [recall] * bool(numbers.class_attacks)


def tried(numbers: Numbers) -> list[str]:
    """The attacks that decide verdicts, on people or on a class."""
    return [*numbers.attacks, *numbers.class_attacks]


def _about_auc(numbers: Numbers) -> str:
    whose = "Gold's" if "gold" in numbers.methods else "even a sound method's"
    if len(numbers.attacks) == 1:
        best = f" As the best of several rankings, {whose} tends to lie a little above it."
        return "An AUC of 0.5 is chance." + best * any(numbers.wording.one_run)
    return (
        f"The AUC is the deciding attack's. Chance is 0.5, but as the largest of {len(numbers.attacks)}, "
        f"{whose} tends to lie a little above it."
    )


def grid(numbers: Numbers) -> Table:
    rows = [
        [*place, *(auc(numbers, *place, kind) for kind in tried(numbers)), _p_value(numbers, *place, "verdict")]
        for place in numbers.verdicts
    ]
    header = ["Method", *tried(numbers), numbers.measure(p_value_of("verdict")).title]
    return by_cell(numbers, "grid", f"{about_grid(numbers)} {about_attacks(numbers)}", header, rows, MISSING)


def auc(numbers: Numbers, cell: str, method: str, attack: str) -> Mean | None:
    """The attack's identity AUC, or its excess on a class, as a `Leak` if it found one."""
    found = numbers.get(cell, method, auc_of(attack)) or numbers.get(cell, method, excess_of(attack))
    p_value = _p_value(numbers, cell, method, attack)
    return Leak(found.value, found.low, found.high) if found and p_value is not None and p_value <= ALPHA else found


def about_grid(numbers: Numbers) -> str:
    measures = ["identity AUC"] * bool(numbers.attacks) + ["recall less Gold's"] * bool(numbers.class_attacks)
    where = ", on average or in one person" * bool(numbers.attacks)
    marked = f" {LEAK_MARK} marks a leak{where} (p ≤ {ALPHA}, allowing for all attacks)."
    return f"Each attack's {' or '.join(measures)}." + marked * bool(numbers.present(*map(p_value_of, tried(numbers))))


def about_attacks(numbers: Numbers) -> str:
    seeing = {access: [kind for kind in tried(numbers) if _SEES.get(kind) == access] for access in ACCESS}
    seen = (f"{listed(kinds)} see{'s' * (len(kinds) == 1)} {access}" for access, kinds in seeing.items() if kinds)
    turning = list(filter(two_sided, numbers.attacks))
    return f"{'; '.join(seen)}." + (f" For {listed(turning)}, 0.4 counts as 0.6." if turning else "")


def attacks(numbers: Numbers) -> Table:
    entries = {
        (*place, kind): _details(numbers, *place, kind)
        for place in numbers.verdicts
        for kind in tried(numbers)
        if auc(numbers, *place, kind)
    }
    header = _filled(list(entries.values()))
    rows = [[*place, *map(own.get, header)] for place, own in entries.items()]
    covered = "people" if all(numbers.wording.one_run) else "people and of models"
    caption = f"Every attack's numbers. Intervals cover the choice of {covered if numbers.attacks else 'models'}."
    repeated = [title for title, end in _DETAILS.items() if numbers.repeats(f"attack_{end}")]
    caption += " Each person has one row, so the numbers by row are the same." * bool(set(repeated) & set(header))
    return replace(by_cell(numbers, "attacks", caption, ["Method", "Attack", *header], rows), repeated=repeated)


def _details(numbers: Numbers, cell: str, method: str, attack: str) -> dict[str, Entry]:
    found = {title: numbers.get(cell, method, f"{attack}_{end}") for title, end in _DETAILS.items()}
    return {"Sees": _SEES.get(attack), **found, "Attack's p": _p_value(numbers, cell, method, attack)}


def _p_value(numbers: Numbers, cell: str, method: str, attack: str) -> float | None:
    found = numbers.get(cell, method, p_value_of(attack))
    return found.value if found else None


def _filled(rows: list[dict[str, Entry]]) -> list[str]:
    """The columns that hold anything. A record of format 1 lacks some."""
    return [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
