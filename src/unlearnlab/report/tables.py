"""The tables of results."""

import json
from collections.abc import Sequence
from dataclasses import replace

import scipy

from unlearnlab.audit.attack import Comparison, SeedAttack
from unlearnlab.audit.catalog import ATTACKS
from unlearnlab.report.marks import RELEARNING
from unlearnlab.report.measures import ENTANGLEMENT, TIMES
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Baseline, Entry, Table

_FEW_SEEDS = 5
_POPULATION = ("accuracy_population", "utility_population")
MARKS = "Bold is the best method, and underlined are those not shown to be worse."


def by_cell(
    numbers: Numbers, name: str, caption: str, header: Sequence[str], rows: Sequence[Sequence[Entry]], missing: str = ""
) -> Table:
    """Each row begins with its cell, which a study with no sweep leaves out."""
    if "Method" in header[:1]:
        rows = [[row[0], Baseline(row[1]), *row[2:]] if tuple(row[:2]) in numbers.baselines else row for row in rows]
    start = 0 if numbers.cells[0] else 1
    return Table(name, caption, ["Cell", *header][start:], [row[start:] for row in rows], missing)


def caveats(numbers: Numbers, keys: Sequence[str], marks: str = MARKS) -> list[str]:
    """What a reader of these measures must know."""
    censored = [method for cell, method in numbers.of if numbers.censored(cell, method)]
    timed = "external" in numbers.wording.kinds and not {"cost", "utility_row_cost"}.isdisjoint(keys)
    marked = numbers.marked.intersection(keys) if marks else ()
    few = min(numbers.over()[0], default=0) < _FEW_SEEDS
    said = {
        marks: bool(marked),
        "Where Gold's value is the ideal, the best is the nearest to it.": "gold" in map(numbers.best, marked),
        "With so few seeds, even a large gap may not be shown.": few and not numbers.of_seeds.isdisjoint(marked),
        "≥ marks a lower bound: some model had not relearnt when its steps ran out.": bool(
            censored and set(RELEARNING) & set(keys)
        ),
        "Gold's steps ran out too, so AIN says little: give relearning more.": "gold" in censored and "ain" in keys,
        "Cost is a ratio of seconds here, which varies with the machine and its load, so it is not ranked.": timed,
        "Test accuracy counts the forgotten classes' rows, which TA leaves out.": (
            "accuracy_test" in keys and "classes" in numbers.wording.forgotten
        ),
        ENTANGLEMENT: any(key.endswith("entanglement") for key in keys),
        f"Seconds rank nothing. {TIMES}": "seconds" in keys,
    }
    return [sentence for sentence, needed in said.items() if needed]


def about_width(numbers: Numbers) -> str:
    """Why the intervals over few seeds are wide, with a space before it. It is empty if they are not."""
    counts, unit = numbers.over()
    count = min((each for each in counts if each > 1), default=_FEW_SEEDS)
    if count >= _FEW_SEEDS:
        return ""
    return (
        f" With only {count} {unit}s the intervals are wide: {scipy.special.stdtrit(count - 1, 0.975):.1f} "
        f"standard errors each way, where many {unit}s would need 2. They are cut to what each measure can be."
    )


def about_two_qualities(numbers: Numbers) -> str:
    """Why a model has one accuracy in the audit and another in the comparison, with a space before it."""
    if not (numbers.present("utility_row_accuracy", "utility_row_mean") and numbers.of_seeds):
        return ""
    causes = {
        "is over models of its own, each trained with a random half of the candidates": numbers.over()[1] == "seed",
        "is measured on fresh synthetic people, and not on the test people": bool(numbers.present(*_POPULATION)),
        "leaves the forgotten classes out": "classes" in numbers.wording.forgotten,
    }
    found = "; and it ".join(cause for cause, holds in causes.items() if holds)
    name = numbers.wording.quality
    return f" Audit {name} and test {name} differ, even for Full. The audit's {found}." * bool(found)


def comparison(numbers: Numbers) -> Table:
    attacked = [key for key in numbers.of_attacks(SeedAttack) if not numbers.measure(key).further]
    qualities = [f"{name}_{part}" for name in ("accuracy", "utility") for part in ("test", "retain", "forget")]
    keys = numbers.present(*qualities, *attacked, "out_before", "redacted", "epsilon", "cost")
    counts, unit = numbers.over()
    caption = f"Means over {' or '.join(map(str, counts))} {unit}s, with Student's 95% intervals.{about_width(numbers)}"
    if unit == "model":
        caption += " The intervals cover the differences between those models, and not the data."
    elif any(cell.settings.get("data", {}).get("fixed_dataset", True) for cell in numbers.record.cells):
        caption += " The seeds share one data set, so the intervals cover splits and training, and not the data."
    caption = f"One {unit}, so there are no intervals." if counts == [1] else caption
    return estimates(numbers, "comparison", caption + about_two_qualities(numbers), keys)


def further(numbers: Numbers) -> Table:
    attacked = [key for key in numbers.keys if key in numbers.of_seeds and numbers.measure(key).further]
    keys = numbers.present(*_POPULATION, "tow", "entanglement", "seconds", *attacked, "cost_of_attack")
    return estimates(numbers, "further", f"Further measures over the same {numbers.over()[1]}s.", keys)


def utility(numbers: Numbers) -> Table:
    caption = "Utility and cost, over the audit's models." + about_two_qualities(numbers)
    return estimates(numbers, "utility", caption, numbers.starting("utility_row_", "zhao_"))


def comparisons(numbers: Numbers) -> list[Table]:
    kinds = [attack for attack in ATTACKS.values() if issubclass(attack, Comparison)]
    return [estimates(numbers, kind.table, kind.caption, numbers.of_attacks(kind)) for kind in kinds]


def settings(numbers: Numbers) -> Table:
    trials = numbers.grouped("trials", "cell", "method")
    rows: list[list[Entry]] = []
    for cell in numbers.record.cells:
        for method, ran in cell.methods.items():
            own = trials.get((cell.label, method), [])
            chosen = [_listed(json.loads(each["settings"])) for each in own if each["outcome"].startswith("chosen")]
            tuning: list[Entry] = [len(own), "".join(chosen)] if trials else []
            rows.append([cell.label, method, _listed(ran), *tuning])
    header = ["Method", "Settings", *(["Trials", "Chosen by tuning"] if trials else [])]
    return by_cell(numbers, "settings", "The settings that each method ran with.", header, rows)


def trials(numbers: Numbers) -> Table:
    columns = ("cell", "method", "trial", "distance", "cost", "outcome")
    rows = [[*map(row.get, columns), _listed(json.loads(row["settings"]))] for row in numbers.record.rows("trials")]
    caption = f"Tuning's trials. Distance is {numbers.wording.distance}, on other seeds."
    return by_cell(numbers, "trials", caption, ["Method", "Trial", "Distance", "Cost", "Outcome", "Settings"], rows)


def stages(numbers: Numbers) -> Table:
    columns = ("cell", "stage", "computed", "cached", "seconds")
    rows = [list(map(row.get, columns)) for row in numbers.record.rows("stages")]
    caption = "Artifacts that this run computed or found. One that several cells share counts in the first."
    caption += " The seconds depend on the machine and its load, and compare no methods."
    return by_cell(numbers, "stages", caption, ["Stage", "Computed", "Cached", "Seconds"], rows)


def estimates(numbers: Numbers, name: str, caption: str, keys: Sequence[str]) -> Table:
    rows = [[*place, *map(own.get, keys)] for place, own in numbers.of.items() if any(key in own for key in keys)]
    caption = " ".join([caption, *caveats(numbers, keys)])
    table = by_cell(numbers, name, caption, ["Method", *(numbers.measure(key).title for key in keys)], rows)
    return replace(table, repeated=[numbers.measure(key).title for key in keys if numbers.repeats(key)])


def basis(numbers: Numbers) -> str:
    """What the means of the view `metrics` are over."""
    counts, unit = numbers.over()
    if counts == [1]:
        return f"One {unit}, so there are no intervals."
    return f"Means over {unit}s, with 95% intervals.{about_width(numbers)}"


def _listed(values: dict[str, object]) -> str:
    return ", ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value)}" for key, value in values.items()
    )
